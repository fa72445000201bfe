//! What sound files become.

use std::fs;

use bitcoin::hashes::{Hash, sha256};
use chainsink_testkit::bitcoin::forge::{self, output};
use chainsink_testkit::bitcoin::{Framing, Record, SeedFormat};
use chainsink_testkit::postgres::TestDatabase;

use super::support::{Export, TERANODE_TABLES, chain, compress, record, structure};

#[test]
fn both_header_versions_and_both_framings_give_teranodes_rows() {
    let chain = chain(120);
    for (framing, with_coinbases, with_genesis) in [
        (Framing::Current, true, true),
        (Framing::Current, false, false),
        (Framing::Old, true, false),
        (Framing::Old, false, true),
    ] {
        let export = Export::of_chain(&chain, SeedFormat { framing, with_coinbases, with_genesis });
        let database = TestDatabase::new();
        assert!(export.seed_into(&database).succeeds().stderr.contains("of regtest"));
        export.assert_seeded(&database);
        assert_eq!(database.query("SELECT count(*) > 0 FROM inputs") == "t", with_coinbases);
    }
}

#[test]
fn the_tables_are_defined_as_teranodes_and_their_sequences_go_on() {
    let (export, seeded, declared) = (Export::small(), TestDatabase::new(), TestDatabase::new());
    export.seed_into(&seeded).succeeds();
    declared.query(TERANODE_TABLES);
    assert_eq!(structure(&seeded), structure(&declared));
    let next_ids = seeded.query("SELECT nextval('blocks_id_seq'), nextval('transactions_id_seq')");
    assert_eq!(next_ids, format!("121|{}", export.records.len() + 1));
}

#[test]
fn the_marker_file_has_the_height_and_a_sidecar() {
    let export = Export::small();
    export.seed_into(&TestDatabase::new()).succeeds();
    assert_eq!(fs::read(export.marker()).unwrap(), b"DAT-1.0 120\n");
    let sidecar = fs::read_to_string(export.marker().with_added_extension("sha256")).unwrap();
    assert_eq!(sidecar, format!("{}  lastProcessed.dat\n", sha256::Hash::hash(b"DAT-1.0 120\n")));
    assert_eq!(fs::read_dir(export.path("blockstore")).unwrap().count(), 2);
}

#[test]
fn the_median_time_begins_at_the_networks_csv_height() {
    let mut blocks = vec![forge::genesis()];
    for height in 1..=600 {
        let coinbase = forge::coinbase(height, b"", vec![output(1, [0x51])]);
        let mut block = forge::block(&blocks[blocks.len() - 1].header, vec![coinbase]);
        block.header.time -= height * 7919 % 1100;
        forge::seal(&mut block);
        blocks.push(block);
    }
    let (export, database) = (Export::new(blocks, Vec::new(), SeedFormat::default()), TestDatabase::new());
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
    assert_eq!(database.query("SELECT min(height) FROM blocks WHERE median_time_past > 0"), "576");
}

#[test]
fn a_coinbase_is_recovered_only_with_all_its_outputs_as_they_were() {
    let (mut blocks, mut records) = (vec![forge::genesis()], Vec::new());
    for (height, count) in (1..).zip([2, 2, 2, 2, 5000]) {
        let coinbase =
            forge::coinbase(height, b"/miner/", (0..count).map(|n| output(n + 1, [0x51])).collect());
        let outputs = (0..).zip(coinbase.output.clone()).collect();
        records.push(Record { txid: coinbase.compute_txid(), height, coinbase: true, outputs });
        blocks.push(forge::block(&blocks[blocks.len() - 1].header, vec![coinbase]));
    }
    records[1].outputs.pop();
    records[2].outputs[1].1 = output(9, [0x51]);
    records[3].coinbase = false;
    let (export, database) = (Export::new(blocks, records, SeedFormat::default()), TestDatabase::new());
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
    let recovered = "SELECT block_height FROM inputs JOIN block_ids USING (transaction_id) ORDER BY 1";
    assert_eq!(database.query(recovered), "1\n5");
}

#[test]
fn odd_outputs_load_and_a_record_of_only_data_is_due_for_deletion() {
    let export = Export::of_records([
        record(1, [(0, output(0, [])), (300, output(1 << 40, [0x6a])), (111_111_110, output(253, [0x51]))]),
        record(2, [(0, output(0, [0x6a])), (1, output(0, [0, 0x6a, 1]))]),
    ]);
    let (by_default, adjusted) = (TestDatabase::new(), TestDatabase::new());
    export.seed_into(&by_default).succeeds();
    export.assert_seeded(&by_default);
    export.seed().database(&adjusted).env("global_blockHeightRetention", "10").succeeds();
    assert_eq!(
        adjusted.query("SELECT get_byte(hash, 0), delete_at_height FROM transactions ORDER BY 1"),
        "1|\n2|17"
    );
}

#[test]
fn of_a_repeated_txid_the_first_record_is_kept() {
    let records = [(1, 10), (2, 20), (1, 30), (3, 40), (1, 50)]
        .map(|(txid, value)| record(txid, [(0, output(value, [0x51]))]));
    let (mut export, database) = (Export::of_records(records), TestDatabase::new());
    assert!(export.seed_into(&database).succeeds().stderr.contains("repeats a txid"));
    export.records.retain(|record| ![30, 50].contains(&record.outputs[0].1.value.to_sat()));
    export.assert_seeded(&database);
}

#[test]
fn a_publication_of_all_tables_stops_neither_the_load_nor_the_deleting_of_a_repeat() {
    let records = [1, 2, 1].map(|txid| record(txid, [(0, output(10, [0x51]))]));
    let (mut export, database) = (Export::of_records(records), TestDatabase::new());
    database.query("CREATE PUBLICATION everything FOR ALL TABLES");
    export.seed_into(&database).succeeds();
    export.records.pop();
    export.assert_seeded(&database);
    let identities = "SELECT DISTINCT relreplident FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'";
    assert_eq!(database.query(identities), "d");
}

#[test]
fn a_set_may_be_a_zstd_file_or_a_folder_of_parts_but_not_also_plain() {
    let export = Export::small();
    let plain = fs::read(&export.files.set).unwrap();
    let packed = compress(&export.files.set);
    let is_seeded = || {
        let database = TestDatabase::new();
        assert!(!export.seed().database(&database).succeeds().stderr.contains("not verified"));
        export.assert_seeded(&database);
    };
    is_seeded();
    fs::remove_file(&packed).unwrap();
    fs::create_dir(&packed).unwrap();
    fs::write(packed.join("README"), "not a part").unwrap();
    for (number, part) in plain.chunks(999).enumerate().rev() {
        fs::write(packed.join(format!("{number:04}.zst")), zstd::encode_all(part, 1).unwrap()).unwrap();
    }
    is_seeded();
    fs::write(&export.files.set, plain).unwrap();
    export.seed_into(&TestDatabase::new()).is_refused("both", "move one");
}

#[test]
fn a_custom_network_is_told_from_its_genesis_record() {
    let mut genesis = forge::genesis();
    genesis.header.time += 1;
    forge::seal(&mut genesis);
    let next = forge::block(&genesis.header, vec![forge::coinbase(1, b"", vec![output(1, [0x51])])]);
    let (blocks, database) = (vec![genesis, next], TestDatabase::new());
    let without_genesis = SeedFormat { with_genesis: false, ..SeedFormat::default() };
    Export::new(blocks.clone(), Vec::new(), without_genesis)
        .seed_into(&database)
        .is_refused("no known network", "genesis");
    let export = Export::new(blocks, Vec::new(), SeedFormat::default());
    export.seed_into(&database).env("network", "regtest").is_refused("a custom network", "correct network");
    export.seed_into(&database).env("network", "tstn").succeeds();
    export.assert_seeded(&database);
}
