//! Files that Teranode wrote, and mainnet's headers.

use std::fs;

use bitcoin::Block;
use bitcoin::consensus::deserialize;
use chainsink_testkit::bitcoin::SeedFormat;
use chainsink_testkit::outside::shared;
use chainsink_testkit::postgres::TestDatabase;

use super::support::Export;
use crate::support::chainsink;

#[test]
fn teranodes_own_export_gives_its_recorded_totals() {
    const HASH: &str = "6d0e693024653c9dde15b731f09bf31aa3174302890ec751500250c2a4ea0984";
    let Some(folder) = shared("data/bitcoin/teranode-seed-regtest") else { return };
    let (chainsink, database) = (chainsink(), TestDatabase::new());
    let seed =
        chainsink.command(["seed", "-hash", HASH]).option("-inputDir", folder.display()).database(&database);
    assert!(!seed.succeeds().stderr.contains("not verified"));
    let totals = "SELECT count(*), sum(satoshis), count(*) FILTER (WHERE coinbase AND t.hash = merkle_root)
                  FROM outputs JOIN block_ids USING (transaction_id) JOIN transactions t ON t.id = transaction_id
                  JOIN blocks ON height = block_height";
    assert_eq!(database.query(totals), "101|505000000000|101");
    assert_eq!(database.query("SELECT count(*), max(height) FROM blocks"), "102|101");
}

#[test]
fn mainnet_is_told_from_its_headers_and_gets_its_chain_work() {
    let Some(path) = shared("data/bitcoin/headers/mainnet-from-0.headers") else { return };
    let bytes = fs::read(path).unwrap();
    let blocks =
        bytes.chunks(80).map(|header| Block { header: deserialize(header).unwrap(), txdata: Vec::new() });
    let format = SeedFormat { with_coinbases: false, with_genesis: false, ..SeedFormat::default() };
    let (export, database) = (Export::new(blocks.collect(), Vec::new(), format), TestDatabase::new());
    export.seed_into(&database).env("network", "testnet").is_refused("headers are of mainnet", "network");
    export.seed_into(&database).env("network", "mainnet").succeeds();
    let sql = "SELECT encode(chain_work, 'hex'), size_in_bytes FROM blocks WHERE height IN (0, 10000) ORDER BY height";
    assert_eq!(database.query(sql), format!("{:0>64}|285\n{:0>64}|0", "100010001", "271127112711"));
}
