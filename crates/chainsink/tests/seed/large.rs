//! Records that are large beside `--memory`.

use chainsink_testkit::bitcoin::forge::output;
use chainsink_testkit::postgres::TestDatabase;

use crate::support::gate::{Gate, Moment};
use crate::support::{Export, record};

/// The longest on mainnet.
const SCRIPT_BYTES: usize = 7_621_094;

#[test]
fn huge_scripts_and_a_million_outputs_load_within_the_least_memory() {
    let huge = |number| record(number, [(0, output(1, vec![number; SCRIPT_BYTES]))]);
    let wide = record(1, (0..1_000_000).map(|index| (index, output(2, [0x51; 25]))));
    let (export, database) =
        (Export::of_records([wide, huge(2), huge(3), huge(4), huge(5)]), TestDatabase::new());
    let seed = export.seed_into(&database).option("--memory", "64MB");
    let (gate, running) = Gate::hold(seed, &database, Moment::Defining("blocks SET SCHEMA", "pg_class"));
    let peak = running.peak_rss();
    gate.open();
    running.wait().success();
    assert!(peak.is_none_or(|peak| peak <= 64_000_000), "{peak:?}");
    let totals = "SELECT count(DISTINCT transaction_id), count(*), sum(satoshis), sum(length(locking_script)) FROM outputs";
    assert_eq!(database.query(totals), format!("5|1000004|2000004|{}", 25_000_000 + 4 * SCRIPT_BYTES));
}

#[test]
fn a_script_beyond_the_memory_is_refused_until_there_is_more() {
    let export = Export::of_records([record(1, [(0, output(1, vec![7; 9_000_000]))])]);
    let database = TestDatabase::new();
    export.seed_into(&database).option("--memory", "64MB").is_refused("script of 9.0 MB", "--memory");
    export.seed_into(&database).option("--memory", "72MB").succeeds();
    export.assert_seeded(&database);
}
