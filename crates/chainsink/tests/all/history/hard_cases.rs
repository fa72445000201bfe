//! Nothing that a chain accepts may stop a sync: the reference's hard cases, and others of their kinds.

use chainsink_engine::schema::MAX_JSON_DEPTH;
use chainsink_testkit::cardano::{
    Block, BlockPlan, Cbor, Era, Network, TxParts, byron_address, genesis_tx_id,
};
use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::outside::shared;
use chainsink_testkit::postgres::TestDatabase;

use super::support::forge::Forge;
use super::support::node::Node;
use super::support::{passes, raw};
use crate::support::cardano::height;
use crate::support::chainsink;

const POOL_DEPOSIT: u64 = 500_000_000;

/// Loads the chain at once, and again with a run for each block, which must give the same rows.
#[track_caller]
fn load_both_ways(forge: &Forge) -> TestDatabase {
    let (node, in_steps) = (forge.node(), TestDatabase::new());
    for block in &forge.blocks {
        node.sync_into(&in_steps).option("--stop-at-height", block.height).succeeds();
    }
    assert_same(&digests(&in_steps), &node.digests());
    in_steps
}

#[test]
fn the_references_cases_pass_their_check_also_when_loaded_in_steps() {
    let Some(cases) = shared("cardano/hard-cases") else { return };
    let chainsink = chainsink();
    let sync = |database| chainsink.sync(&cases.join("config.json"), &cases.join("db")).database(database);
    let (at_once, in_steps) = (TestDatabase::new(), TestDatabase::new());
    sync(&at_once).succeeds();
    passes(&cases.join("check"), &at_once);
    for stop in (1..height(&at_once).unwrap() + 7).step_by(7) {
        sync(&in_steps).option("--stop-at-height", stop).succeeds();
    }
    assert_same(&digests(&in_steps), &digests(&at_once));
}

#[test]
fn values_nested_past_the_limit_keep_their_bytes_and_those_under_it_their_json() {
    let mut forge = Forge::new(Era::Babbage);
    let nested = |opening: &[u8], levels: usize, leaf: &[u8]| [&opening.repeat(levels), leaf].concat();
    let (mut datums, mut metadata) = (Vec::new(), Vec::new());
    for depth in [MAX_JSON_DEPTH - 2, MAX_JSON_DEPTH + 2, 4 * MAX_JSON_DEPTH] {
        // A list in a datum and an `all` in a script are each two levels of JSON.
        let (datum, script) =
            (nested(b"\x81", depth / 2, b"\x00"), nested(b"\x82\x01\x81", depth / 2, b"\x82\x04\x00"));
        let labels = [nested(b"\x81", depth, b"\x00"), nested(b"\xa1\x00", depth, b"\x00")];
        let witnesses =
            Cbor::encode(|c| c.map(2).label(1).array(1).raw(&script).label(4).array(1).raw(&datum));
        let auxiliary_data =
            Some(Cbor::encode(|c| c.map(2).each(0..2, |c, n| c.label(n).raw(&labels[n as usize]))));
        let tx = TxParts { witnesses, auxiliary_data, ..forge.tx(0, &[]) };
        forge.block_in(0, &[tx]);
        datums.push(hex::encode(datum));
        metadata.extend((0..).zip(labels).map(|(label, value)| format!("a10{label}{}", hex::encode(value))));
    }
    let database = forge.node().load();
    let opened = |column: &str, table: &str| {
        let brackets = format!("length({column}::text) - length(translate({column}::text, '[{{', ''))");
        database.query(&format!(
            "SELECT string_agg(coalesce(({brackets})::text, 'NULL'), ' ' ORDER BY id) FROM {table}"
        ))
    };
    assert_eq!(opened("value", "datum"), format!("{} NULL NULL", MAX_JSON_DEPTH - 1));
    assert_eq!(opened("json", "script"), format!("{} NULL NULL", MAX_JSON_DEPTH - 1));
    assert_eq!(opened("json", "tx_metadata"), format!("{0} {0} NULL NULL NULL NULL", MAX_JSON_DEPTH - 2));
    let bytes =
        |table: &str| database.query(&format!("SELECT encode(bytes, 'hex') FROM {table} ORDER BY id"));
    assert!(bytes("datum") == datums.join("\n"));
    assert!(bytes("tx_metadata") == metadata.join("\n"));
}

#[test]
fn the_deepest_datum_and_script_that_every_server_takes_keep_their_json() {
    const LEVELS: usize = 6_500;
    let datum = [&b"\xd8\x79\x81".repeat(LEVELS)[..], b"\x00"].concat();
    let script = [&b"\x82\x01\x81".repeat(LEVELS)[..], b"\x82\x04\x00"].concat();
    let witnesses = Cbor::encode(|c| c.map(2).label(1).array(1).raw(&script).label(4).array(1).raw(&datum));
    let mut forge = Forge::new(Era::Babbage);
    let tx = TxParts { witnesses, ..forge.tx(0, &[]) };
    forge.block_in(0, &[tx]);
    let database = forge.node().load();
    assert_eq!(database.query("SELECT value::text FROM datum").matches("fields").count(), LEVELS);
    assert_eq!(database.query("SELECT json::text FROM script").matches("scripts").count(), LEVELS);
}

#[test]
fn an_input_that_a_byron_transaction_repeats_is_spent_once() {
    let address = |root: u8| byron_address([root; 28]);
    let network = Network {
        first_epochs: Era::ALL.map(|era| u64::from(era != Era::Byron)),
        byron_balances: vec![(address(1), 700), (address(2), 300)],
        ..Network::devnet(Vec::new())
    };
    let [first, second] = [1, 2].map(|root| genesis_tx_id(&address(root)));
    let body = Cbor::encode(|c| {
        c.array(3).begin_array().each([first, second, first], |c, tx| {
            c.array(2).label(0).embedded(&Cbor::encode(|c| c.array(2).bytes(&tx).uint(0u8)))
        });
        c.end().begin_array().array(2).raw(&address(3)).uint(990u32).end().map(0)
    });
    let tx = TxParts { witnesses: Cbor::encode(|c| c.array(0)), ..TxParts::unsigned(body) };
    let hash = hex::encode(tx.id());
    let mut blocks = vec![Block::boundary(&network, None, 0)];
    for (era, slot, txs) in [
        (Era::Byron, 1, vec![]),
        (Era::Byron, 2, vec![tx]),
        (Era::Conway, network.first_slot(1), vec![]),
        (Era::Conway, network.first_slot(2), vec![]),
    ] {
        blocks.push(BlockPlan::new(era, blocks.last().map(Block::tip), slot).forge(&network, &txs));
    }

    let node = Node::new(&network, &blocks);
    let database = node.load();
    assert_eq!(
        database.query("SELECT encode(hash, 'hex'), fee FROM tx WHERE size > 0"),
        format!("{hash}|10")
    );
    assert_eq!(database.query("SELECT count(*) FROM tx_in"), "2");
    assert_eq!(database.query("SELECT utxo FROM ada_pots"), "990");
    node.chainsink.command(["verify"]).database(&database).succeeds();

    // Once the tables have indexes, outputs are marked as spent without the look-ahead.
    let in_steps = TestDatabase::new();
    node.sync_into(&in_steps).option("--stop-at-height", 1).succeeds();
    node.sync_into(&in_steps).succeeds();
    assert_same(&digests(&in_steps), &digests(&database));

    let without_outputs = TestDatabase::new();
    node.sync_into(&without_outputs).args(["--preset", "minimal", "--with", "ledger"]).succeeds();
    assert_eq!(without_outputs.query("SELECT utxo FROM ada_pots"), "990");
}

#[test]
fn a_protocol_minor_version_too_large_for_its_column_is_stored_as_the_largest_that_fits() {
    let mut forge = Forge::new(Era::Babbage);
    let past_64_bits = Cbor::encode(|c| c.tag(2).bytes(&[1; 9]));
    for minor in
        [Cbor::encode(|c| c.uint(u32::MAX)), Cbor::encode(|c| c.uint(u64::MAX)), past_64_bits, vec![3]]
    {
        forge.block_in(0, &[]);
        let block = forge.blocks.last_mut().unwrap();
        // Only the signature follows it in the header: 448 bytes, after a head of 3.
        let place = raw::parts(&block.bytes)[0].end - 448 - 3 - 1;
        block.bytes.splice(place..=place, minor);
        block.hash = raw::hash(&block.bytes);
    }
    let versions = forge
        .node()
        .load()
        .query("SELECT proto_major, proto_minor FROM block WHERE block_no >= 0 ORDER BY id");
    assert_eq!(versions, "7|2147483647\n7|2147483647\n7|2147483647\n7|3");
}

#[test]
fn where_a_map_repeats_a_key_the_last_value_counts_and_stored_bytes_keep_all() {
    let mut forge = Forge::new(Era::Babbage);
    let assets = Cbor::encode(|c| {
        c.map(2).bytes(&[1; 28]).map(1).bytes(b"lost").uint(1u8);
        c.bytes(&[1; 28]).map(2).bytes(b"kept").uint(2u8).bytes(b"kept").uint(3u8)
    });
    let withdrawals = Cbor::encode(|c| c.map(2).bytes(&[0xe0; 29]).uint(9u8).bytes(&[0xe0; 29]).uint(0u8));
    let repeating = Cbor::encode(|c| c.map(2).uint(1u8).uint(4u8).uint(1u8).uint(5u8));
    let tx = TxParts {
        witnesses: Cbor::encode(|c| c.map(1).label(4).array(1).raw(&repeating)),
        auxiliary_data: Some(Cbor::encode(|c| c.map(2).label(7).text("lost").label(7).raw(&repeating))),
        ..forge.tx_with_assets(0, Some(&assets), &[(5, withdrawals), (9, assets.clone())])
    };
    forge.block_in(0, &[tx]);
    let database = forge.node().load();
    for table in ["ma_tx_out", "ma_tx_mint"] {
        let rows = format!(
            "SELECT encode(name, 'escape'), quantity FROM {table} JOIN multi_asset a ON a.id = ident"
        );
        assert_eq!(database.query(&rows), "kept|3", "{table}");
    }
    assert_eq!(database.query("SELECT amount FROM withdrawal"), "0");
    assert_eq!(database.query("SELECT key, json, bytes FROM tx_metadata"), r#"7|{"1": 5}|\xa107a201040105"#);
    assert_eq!(
        database.query("SELECT value FROM datum"),
        r#"{"map": [{"k": {"int": 1}, "v": {"int": 4}}, {"k": {"int": 1}, "v": {"int": 5}}]}"#
    );
}

#[test]
fn a_pool_that_registers_in_the_first_block_of_its_retirement_epoch_is_a_new_pool() {
    let register = |pool: u8| {
        Cbor::encode(|c| {
            c.array(10).label(3).bytes(&[pool; 28]).bytes(&[pool; 32]).uint(0u8).uint(340_000_000u32);
            c.ratio(1, 100).bytes(&[0xe0; 29]).array(0).array(0).null()
        })
    };
    let retire = |pool: u8| Cbor::encode(|c| c.array(3).label(4).bytes(&[pool; 28]).uint(2u8));
    let mut forge = Forge::new(Era::Babbage);
    for (epoch, deposit, certificates) in [
        (0, 2 * POOL_DEPOSIT, vec![register(1), register(2), retire(1), retire(2)]),
        (1, 0, vec![register(2)]),
        (2, POOL_DEPOSIT, vec![register(1), register(2)]),
    ] {
        let tx = forge
            .tx(deposit, &[(4, Cbor::encode(|c| c.array(certificates.len()).raw(&certificates.concat())))]);
        forge.block_in(epoch, &[tx]);
    }
    let updates =
        load_both_ways(&forge).query("SELECT hash_id, active_epoch_no, deposit FROM pool_update ORDER BY id");
    // The second pool calls its retirement off in time.
    assert_eq!(updates, "1|2|500000000\n2|2|500000000\n2|4|\n1|4|500000000\n2|5|");
}

#[test]
fn a_proposal_to_change_prices_leaves_redeemer_fees_to_the_ledger_from_two_epochs_later() {
    let propose = |change: Vec<u8>| {
        Cbor::encode(|c| {
            c.array(1).array(4).uint(1_000_000_000u32).bytes(&[0xe0; 29]);
            c.array(4).label(0).null().raw(&change).null().array(2).text("why").bytes(&[0; 32])
        })
    };
    let block_size = propose(Cbor::encode(|c| c.map(1).label(2).uint(2_000_000u32)));
    let prices = propose(Cbor::encode(|c| c.map(1).label(19).array(2).ratio(1, 10).ratio(1, 10_000)));
    let redeemer = Cbor::encode(|c| {
        c.map(1)
            .label(5)
            .array(1)
            .array(4)
            .label(0)
            .uint(0u8)
            .uint(42u8)
            .array(2)
            .uint(1_000u32)
            .uint(1_000_000u32)
    });
    let mut forge = Forge::new(Era::Conway);
    for (epoch, proposal) in [(0, Some(block_size)), (2, Some(prices)), (3, None), (4, None), (9, None)] {
        let fields = Vec::from_iter(proposal.map(|proposal| (20, proposal)));
        let tx =
            TxParts { witnesses: redeemer.clone(), ..forge.tx(1_000_000_000 * fields.len() as u64, &fields) };
        forge.block_in(epoch, &[tx]);
    }
    // 1,000 × 0.0577 + 1,000,000 × 0.0000721, rounded up.
    const FEES: &str = "SELECT array_agg(fee ORDER BY id) FROM redeemer";
    let (node, database) = (forge.node(), load_both_ways(&forge));
    assert_eq!(database.query(FEES), "{130,130,130,130,130}", "the ledger knows that it failed");
    node.chainsink.command(["drop", "ledger"]).database(&database).succeeds();
    assert_eq!(database.query(FEES), "{130,130,130,NULL,NULL}");
    let without = TestDatabase::new();
    node.sync_into(&without).args(["--without", "ledger"]).succeeds();
    assert_eq!(without.query(FEES), "{130,130,130,NULL,NULL}");
    node.sync_into(&without).args(["--with", "ledger"]).succeeds();
    assert_eq!(without.query(FEES), "{130,130,130,130,130}");
}
