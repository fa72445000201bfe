//! A later release adds a table by declaring it, without a migration.

use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::postgres::TestDatabase;

use crate::support::{ToyProgram, lines};

const WITH_TOTALS: &[&str] = &["--with-totals"];
const INDEXES: &str = "SELECT indexname FROM pg_indexes WHERE tablename = 'total' ORDER BY 1";

/// The earlier release, the later one, and a database that the earlier one has loaded up to block 40.
fn before_the_upgrade() -> (ToyProgram, ToyProgram, TestDatabase) {
    let (earlier, database) = (ToyProgram::example(), TestDatabase::new());
    earlier.sync(&lines("a", 1..=40), &database).succeeds();
    (earlier, ToyProgram::next_release(), database)
}

#[track_caller]
fn assert_totals_are_right(database: &TestDatabase) {
    let expected = database.query("SELECT block_id, sum(amount) FROM payment GROUP BY 1 ORDER BY 1");
    assert!(expected.lines().count() > 10, "{expected}");
    assert_eq!(database.query("SELECT block_id, amount FROM total ORDER BY id"), expected);
}

#[test]
fn a_table_in_a_new_group_is_created_back_filled_and_rolled_back() {
    let (_, later, database) = before_the_upgrade();
    let blocks = lines("a", 1..=37) + &lines("b", 38..=45);
    let log = later.sync(&blocks, &database).args(WITH_TOTALS).succeeds().stderr;
    assert!(log.contains("back-filled totals"), "{log}");
    assert_totals_are_right(&database);
    assert_eq!(database.query(INDEXES), "total_block_id\ntotal_pkey");
    assert_same(&digests(&database), &later.straight_load(&blocks, WITH_TOTALS));
    later.command(&["verify"], &database).succeeds();

    // The earlier release wrote this block.
    later.command(&["rollback", "--to-height", "20"], &database).succeeds();
    assert_same(&digests(&database), &later.straight_load(&lines("a", 1..=20), WITH_TOTALS));
    later.command(&["verify"], &database).succeeds();
}

#[test]
fn the_other_commands_need_no_sync_first() {
    let (earlier, later, database) = before_the_upgrade();
    let verified = |program: &ToyProgram| program.command(&["verify"], &database).succeeds().stdout;
    assert_eq!(verified(&later), verified(&earlier));
    assert!(later.command(&["status"], &database).succeeds().stdout.contains("block 40"));
    later.command(&["rollback", "--to-height", "20"], &database).succeeds();
    assert_same(&digests(&database), &later.straight_load(&lines("a", 1..=20), &[]));
}

#[test]
fn the_table_stays_empty_until_its_group_is_switched_on() {
    let (_, later, database) = before_the_upgrade();
    later.sync(&lines("a", 1..=60), &database).succeeds();
    assert_eq!(database.query("SELECT count(*) FROM total"), "0");
    assert_eq!(database.query(INDEXES), "total_block_id\ntotal_pkey");
    later.command(&["verify"], &database).succeeds();

    // The journal has no counter for the table at block 20, and one that began late at block 30.
    later.command(&["rollback", "--to-height", "20"], &database).succeeds();
    later.command(&["verify"], &database).succeeds();
    later.sync(&lines("a", 1..=30), &database).succeeds();

    let blocks = lines("a", 1..=70);
    later.sync(&blocks, &database).args(WITH_TOTALS).succeeds();
    assert_totals_are_right(&database);
    assert_eq!(database.query("SELECT reloptions FROM pg_class WHERE relname = 'total'"), "");
    assert_same(&digests(&database), &later.straight_load(&blocks, WITH_TOTALS));
    later.command(&["verify"], &database).succeeds();
}

#[test]
fn a_new_table_in_a_group_that_is_held_is_refused_with_a_way_out() {
    let (_, later, database) = before_the_upgrade();
    let (blocks, before) = (lines("a", 1..=45), digests(&database));
    let sync = || later.sync(&blocks, &database).env("TOTALS_IN_CORE", "1");
    let cause = "the table total is new in the group core";
    sync().is_refused(cause, "a group of its own");
    later
        .command(&["status"], &database)
        .env("TOTALS_IN_CORE", "1")
        .is_refused(cause, "--resync-from-genesis");
    assert_same(&digests(&database), &before);

    sync().arg("--resync-from-genesis").succeeds();
    assert_totals_are_right(&database);
}

#[test]
fn a_table_that_a_user_has_dropped_is_not_taken_for_a_new_one() {
    let (earlier, _, database) = before_the_upgrade();
    database.query("DROP TABLE payment");
    earlier
        .sync(&lines("a", 1..=45), &database)
        .is_refused("the table payment is missing", "restore a backup");
}

#[test]
fn the_earlier_release_does_not_move_on_without_the_new_group() {
    let (earlier, later, database) = before_the_upgrade();
    later.sync(&lines("a", 1..=40), &database).args(WITH_TOTALS).succeeds();
    let before = digests(&database);
    earlier.sync(&lines("a", 1..=45), &database).is_refused("the group totals", "upgrade chainsink");
    earlier
        .command(&["rollback", "--to-height", "20"], &database)
        .is_refused("the group totals", "upgrade chainsink");
    assert_same(&digests(&database), &before);
}

#[test]
fn parquet_files_go_on_without_the_new_group() {
    let (earlier, later) = (ToyProgram::example(), ToyProgram::next_release());
    let folder = earlier.0.home().join("files");
    let sync = |program: &ToyProgram, height| {
        program.follow(&lines("a", 1..=height)).args(["--once", "--parquet"]).arg(&folder)
    };
    sync(&earlier, 30).succeeds();
    sync(&later, 50).args(WITH_TOTALS).is_refused("the groups core", "new folder");
    let log = sync(&later, 50).succeeds().stderr;
    assert!(log.contains("the files are at block 40"), "{log}");
}
