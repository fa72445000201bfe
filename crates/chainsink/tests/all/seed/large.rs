//! Records that are large beside `--memory`.

use chainsink_testkit::bitcoin::Record;
use chainsink_testkit::bitcoin::forge::output;
use chainsink_testkit::postgres::TestDatabase;

use super::support::gate::{Gate, Moment};
use super::support::{Export, record};

/// The longest on mainnet.
const SCRIPT_BYTES: usize = 7_621_094;

fn huge(number: u8) -> Record {
    record(number, [(0, output(1, vec![number; SCRIPT_BYTES]))])
}

/// Returns the counts of transactions and outputs, and the sums of their values and scripts' lengths.
#[track_caller]
fn load_within_the_least_memory(records: impl IntoIterator<Item = Record>) -> String {
    let (export, database) = (Export::of_records(records), TestDatabase::new());
    let seed = export.seed_into(&database).option("--memory", "64MB");
    let (gate, running) = Gate::hold(seed, &database, Moment::Defining("blocks SET SCHEMA", "pg_class"));
    let peak = running.peak_rss();
    gate.open();
    running.wait().success();
    assert!(peak.is_none_or(|peak| peak <= 64_000_000), "{peak:?}");
    database.query(
        "SELECT count(DISTINCT transaction_id), count(*), sum(satoshis), sum(length(locking_script)) FROM outputs",
    )
}

#[test]
fn a_huge_script_and_a_million_outputs_load_within_the_least_memory() {
    let wide = record(1, (0..1_000_000).map(|index| (index, output(2, [0x51; 25]))));
    let totals = load_within_the_least_memory([wide, huge(2)]);
    assert_eq!(totals, format!("2|1000001|2000001|{}", 25_000_000 + SCRIPT_BYTES));
}

#[test]
fn a_run_of_huge_scripts_loads_within_the_least_memory() {
    assert_eq!(load_within_the_least_memory((1..=12).map(huge)), format!("12|12|12|{}", 12 * SCRIPT_BYTES));
}

#[test]
fn a_script_beyond_the_memory_is_refused_until_there_is_more() {
    let export = Export::of_records([record(1, [(0, output(1, vec![7; 9_000_000]))])]);
    let database = TestDatabase::new();
    export.seed_into(&database).option("--memory", "64MB").is_refused("script of 9.0 MB", "--memory");
    export.seed_into(&database).option("--memory", "72MB").succeeds();
    export.assert_seeded(&database);
}
