//! The database is a function of the chain: generated chains give the same rows however they are loaded.

use chainsink_cardano::Cardano;
use chainsink_cardano::config::Genesis;
use chainsink_cardano::source::ImmutableDb;
use chainsink_engine::Budget;
use chainsink_testkit::cardano::{ChainSpec, Shape, Start, Totals};
use chainsink_testkit::command::digests;
use chainsink_testkit::postgres::TestDatabase;

use super::support::forge::PAYMENTS;
use super::support::library;
use super::support::node::Node;
use super::support::sample::{SAMPLE, Sample, assert_holds_the_sample, assert_holds_the_sample_up_to};
use crate::support::cardano::height;

#[track_caller]
fn assert_loads_to_its_totals(sample: &Sample) {
    let database = sample.node().load();
    let (tables, expected) = (digests(&database), &sample.totals);
    let sums = database.query(
        "SELECT sum(fee), sum(deposit), sum(treasury_donation), (SELECT coalesce(sum(fee), 0) FROM redeemer),
             (SELECT sum(value) || '|' || count(*) FROM tx_out WHERE consumed_by_tx_id IS NULL),
             (SELECT coalesce(sum(amount), 0) FROM withdrawal) FROM tx",
    );
    let sums: Vec<u64> = sums.split('|').map(|sum| sum.parse().unwrap()).collect();
    let found = Totals {
        rows: expected.rows.keys().map(|&table| (table, tables[table].0)).collect(),
        fees: sums[0],
        net_deposits: sums[1].cast_signed(),
        donations: sums[2],
        redeemer_fees: sums[3],
        unspent_lovelace: sums[4],
        unspent_outputs: sums[5],
        withdrawn: sums[6],
    };
    assert_eq!(&found, expected);
    assert_eq!(tables["tx_cbor"].0, 0);
    assert_eq!(database.query("SELECT DISTINCT reason FROM chainsink.ledger_doubt"), "");
    let marks_unlike_inputs = database.query(
        "SELECT count(*) FROM tx_out o FULL JOIN tx_in i ON i.tx_out_id = o.tx_id AND i.tx_out_index = o.index
         WHERE o.consumed_by_tx_id IS DISTINCT FROM i.tx_in_id",
    );
    assert_eq!(marks_unlike_inputs, "0");
    assert_eq!(
        database.query("SELECT no, blk_count, tx_count, out_sum, fees, start_time, end_time FROM epoch ORDER BY 1"),
        database.query(
            "SELECT epoch_no, count(DISTINCT b.id), count(tx.id), coalesce(sum(out_sum), 0), coalesce(sum(fee), 0),
                 min(time), max(time)
             FROM block b LEFT JOIN tx ON block_id = b.id WHERE epoch_no IS NOT NULL GROUP BY 1 ORDER BY 1"
        )
    );
}

#[test]
fn a_chain_through_all_eras_loads_to_its_totals() {
    assert_loads_to_its_totals(&SAMPLE);
}

#[test]
fn a_devnet_loads_to_its_totals() {
    assert_loads_to_its_totals(&Sample::new(&ChainSpec { start: Start::Devnet, ..ChainSpec::new(2, 2_000) }));
}

#[test]
fn a_chain_of_many_keys_loads_to_its_totals() {
    assert_loads_to_its_totals(&Sample::new(&ChainSpec {
        shape: Shape::ManyKeys,
        ..ChainSpec::new(3, 1_000)
    }));
}

#[test]
fn a_chain_with_a_busy_address_pays_it_one_output_in_twenty() {
    let sample = Sample::new(&ChainSpec { busy_address: true, ..ChainSpec::new(4, 3_000) });
    assert_loads_to_its_totals(&sample);
    let percent = sample.node().load().query(
        "SELECT round(100 * max(outputs) / sum(outputs)) FROM (SELECT count(*) AS outputs FROM tx_out GROUP BY address) AS each",
    );
    assert_eq!(percent, "5");
}

#[test]
fn jobs_connections_and_memory_change_no_row() {
    let node = SAMPLE.node();
    for (jobs, connections, memory) in [(1, 1, "64MB"), (7, 5, "80MB")] {
        let database = TestDatabase::new();
        let sync = node.sync_into(&database).option("--jobs", jobs).option("--connections", connections);
        sync.option("--memory", memory).succeeds();
        assert_holds_the_sample(&database);
    }
}

#[test]
fn keys_and_marks_that_spill_to_disk_change_no_row() {
    let node = SAMPLE.node();
    let genesis = Genesis::read(&node.config).unwrap();
    let history = ImmutableDb::open(&node.db, &genesis).unwrap();
    let chain = Cardano::new(genesis);
    // The second run of a pair has the indexes behind its keys.
    for (run, stops) in [&[None][..], &[Some(SAMPLE.height_at(50)), None]].into_iter().enumerate() {
        let (database, spill) = (TestDatabase::new(), node.chainsink.data_dir().join(run.to_string()));
        let (read_bytes, batch_bytes, key_bytes, mark_bytes) = (32 << 10, 256 << 10, 128 << 10, 4 << 10);
        let budget = Budget { read_bytes, batch_bytes, key_bytes, mark_bytes, ..library::budget(&spill) };
        stops.iter().for_each(|&stop| library::sync(&chain, &history, &database, &budget, stop));
        assert_eq!(spill.read_dir().expect("something has spilled").count(), 0, "and left no file");
        assert_holds_the_sample(&database);
    }
}

#[test]
fn loading_in_steps_changes_no_row() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    let last_of_byron = SAMPLE.blocks.iter().rfind(|block| block.bytes[1] == 1).unwrap().height;
    let middle = SAMPLE.height_at(50);
    for stop in [1, last_of_byron, SAMPLE.height_at(20), middle, middle + 1, SAMPLE.height_at(90)] {
        node.sync_into(&database).option("--stop-at-height", stop).succeeds();
        assert_eq!(height(&database), Some(stop));
        if stop == middle {
            assert_holds_the_sample_up_to(&database, middle);
        }
    }
    node.sync_into(&database).option("--stop-at-height", u64::MAX).succeeds();
    assert_holds_the_sample(&database);
}

#[test]
fn files_that_grow_between_runs_change_no_row() {
    let (node, database) = (Node::new(&SAMPLE.network, &[]), TestDatabase::new());
    let second_boundary = SAMPLE.blocks.iter().rposition(|block| block.is_boundary).unwrap();
    for blocks in [0, 1, second_boundary, second_boundary + 1, SAMPLE.blocks.len() / 3, SAMPLE.blocks.len()] {
        node.hold(&SAMPLE.blocks[..blocks]);
        node.sync_into(&database).succeeds();
        assert_eq!(
            database.query("SELECT count(*) FROM block WHERE epoch_no IS NOT NULL"),
            blocks.to_string()
        );
    }
    assert_holds_the_sample(&database);
}

#[test]
fn a_run_with_nothing_new_writes_nothing() {
    let (node, database) = (PAYMENTS.node(), PAYMENTS.node().load());
    // A row that is written again gets another `xmin`; so does an altered table's row in the catalog.
    let versions = || {
        database.query(
            r"SELECT format('SELECT %L, sum(xmin::text::bigint), count(*) FROM %1$s', oid::regclass) FROM pg_class
              WHERE relkind = 'r' AND (relnamespace::regnamespace::text IN ('public', 'chainsink') OR relname = 'pg_class')
              ORDER BY oid \gexec",
        )
    };
    let before = versions();
    node.sync_into(&database).succeeds();
    node.sync_into(&database).option("--stop-at-height", 5).succeeds();
    node.hold(&PAYMENTS.blocks[..15]);
    node.sync_into(&database).succeeds();
    assert_eq!(versions(), before);
}

#[test]
fn cbor_is_kept_on_request_from_then_on_and_changes_no_other_table() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    node.sync_into(&database)
        .args(["--with", "cbor"])
        .option("--stop-at-height", SAMPLE.height_at(50))
        .succeeds();
    node.sync_into(&database).succeeds();
    assert_eq!(database.query("SELECT count(DISTINCT tx_id) FROM tx_cbor; TRUNCATE tx_cbor"), "3000");
    assert_holds_the_sample(&database);
}
