//! A load that is killed or stopped at any moment resumes, and ends with the rows of an undisturbed one.

use chainsink_testkit::command::Invocation;
use chainsink_testkit::postgres::TestDatabase;

use super::support::forge::PAYMENTS;
use super::support::node::Node;
use super::support::sample::{SAMPLE, assert_holds_the_sample, assert_holds_the_sample_up_to};
use crate::support::cardano::height;
use crate::support::gate::{Gate, Moment};

/// Little memory makes small batches, so that some have committed at most heights.
fn sync(node: &Node, database: &TestDatabase) -> Invocation {
    node.sync_into(database).args(["--memory", "64MB", "--jobs", "2", "--connections", "4"])
}

#[track_caller]
fn kill_at(moment: Moment, sync: Invocation, database: &TestDatabase) {
    let (gate, running) = Gate::hold(sync, database, moment);
    assert!(!running.kill().status.success());
    gate.remove();
}

/// Returns the height that stays. Marks from the future are in place.
#[track_caller]
fn kill_half_way(node: &Node, database: &TestDatabase) -> u64 {
    kill_at(Moment::Committing(SAMPLE.height_at(50)), sync(node, database), database);
    assert_eq!(database.query("SELECT max(consumed_by_tx_id) > (SELECT max(id) FROM tx) FROM tx_out"), "t");
    height(database).unwrap()
}

#[track_caller]
fn assert_blocks_are_whole(database: &TestDatabase) {
    let broken = database.query(
        "SELECT count(*) FROM block b WHERE tx_count <> (SELECT count(*) FROM tx WHERE block_id = b.id)
             OR (id > 1 AND previous_id NOT IN (SELECT id FROM block));
         SELECT count(*) FROM tx FULL JOIN (SELECT tx_id, sum(value) FROM tx_out GROUP BY 1) outputs ON tx_id = id
         WHERE out_sum IS DISTINCT FROM coalesce(sum, 0)",
    );
    assert_eq!(broken, "0\n0");
}

#[test]
fn a_load_killed_again_and_again_ends_as_an_undisturbed_one() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    kill_at(
        Moment::Defining { command: "CREATE TABLE", object: "tx_out" },
        sync(&node, &database),
        &database,
    );
    for moment in [
        Moment::Copying(1),
        Moment::Committing(SAMPLE.height_at(40)),
        Moment::Copying(SAMPLE.height_at(75)),
        Moment::Committing(SAMPLE.height_at(100)),
        Moment::Defining { command: "CREATE INDEX", object: "idx_tx_out_address" },
        Moment::Defining { command: "ALTER TABLE", object: "tx_out" },
    ] {
        kill_at(moment, sync(&node, &database), &database);
        assert_blocks_are_whole(&database);
    }
    sync(&node, &database).succeeds();
    assert_holds_the_sample(&database);
}

#[test]
fn a_commit_that_outlives_its_killed_writer_is_not_made_twice() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    let (gate, running) =
        Gate::hold(sync(&node, &database), &database, Moment::Committing(SAMPLE.height_at(50)));
    running.kill();
    let resumed = sync(&node, &database).spawn();
    gate.open();
    resumed.wait().success();
    gate.remove();
    assert_holds_the_sample(&database);
}

#[test]
fn a_killed_load_resumed_with_a_lower_stop_keeps_no_mark_from_beyond_it() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    kill_half_way(&node, &database);
    let stop = SAMPLE.height_at(60);
    sync(&node, &database).option("--stop-at-height", stop).succeeds();
    assert_holds_the_sample_up_to(&database, stop);
    sync(&node, &database).succeeds();
    assert_holds_the_sample(&database);
}

#[test]
fn a_killed_load_resumed_with_a_stop_that_it_has_passed_ends_where_it_is() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    let reached = kill_half_way(&node, &database);
    sync(&node, &database).option("--stop-at-height", 1).succeeds();
    assert_holds_the_sample_up_to(&database, reached);
}

#[test]
fn a_killed_load_resumed_with_more_blocks_takes_them_too() {
    let (node, database) =
        (Node::new(&SAMPLE.network, SAMPLE.up_to(SAMPLE.height_at(70))), TestDatabase::new());
    kill_half_way(&node, &database);
    node.hold(&SAMPLE.blocks);
    sync(&node, &database).succeeds();
    assert_holds_the_sample(&database);
}

#[test]
fn a_load_killed_while_indexing_takes_the_blocks_that_came_since() {
    let (node, database) =
        (Node::new(&SAMPLE.network, SAMPLE.up_to(SAMPLE.height_at(70))), TestDatabase::new());
    kill_at(Moment::Defining { command: "ALTER TABLE", object: "tx" }, sync(&node, &database), &database);
    node.hold(&SAMPLE.blocks);
    sync(&node, &database).succeeds();
    assert_holds_the_sample(&database);
}

#[test]
fn a_killed_load_resumed_with_fewer_blocks_keeps_no_mark_from_beyond_them() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    kill_half_way(&node, &database);
    node.hold(SAMPLE.up_to(SAMPLE.height_at(60)));
    sync(&node, &database).succeeds();
    assert_holds_the_sample_up_to(&database, SAMPLE.height_at(60));
}

#[test]
fn ctrl_c_ends_a_load_that_waits_for_the_server_and_the_same_command_goes_on() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    let (gate, running) =
        Gate::hold(sync(&node, &database), &database, Moment::Copying(SAMPLE.height_at(50)));
    assert!(running.interrupt().success().stderr.contains("stopped"));
    gate.remove();
    sync(&node, &database).succeeds();
    assert_holds_the_sample(&database);
}

#[test]
fn without_a_terminal_progress_comes_as_plain_lines_while_loading_and_indexing() {
    let indexing = Moment::Defining { command: "CREATE INDEX", object: "unique_tx" };
    for (moment, line) in [(Moment::Copying(1), "loading: "), (indexing, "indexing: ")] {
        let (node, database) = (PAYMENTS.node(), TestDatabase::new());
        let (_gate, mut running) = Gate::hold(node.sync_into(&database), &database, moment);
        running.wait_until("it showed its progress", |running| running.stderr().contains(line));
        assert!(!running.stderr().contains(['\x1b', '\r']), "{}", running.stderr());
    }
}
