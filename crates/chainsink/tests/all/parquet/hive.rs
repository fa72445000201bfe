//! Hive, from a block log and then its node.

use chainsink_testkit::hive::node::{MockNode, Trouble};
use chainsink_testkit::hive::{BlockLog, Chain};

use super::support::{Lake, database_of};
use crate::support::http;

#[test]
fn only_irreversible_blocks_are_written_and_a_killed_run_goes_on() {
    let (lake, chain) = (Lake::new(), Chain::new(1, 100, 8));
    let node = MockNode::new(chain.up_to(70));
    node.hold_irreversible_at(50);
    let logs = tempfile::tempdir_in(lake.chainsink.home()).unwrap();
    let log = BlockLog::default().write(logs.path(), chain.up_to(30).iter().cloned()).unwrap();
    let sync = || lake.command(&["sync", "hive", "--api", &node.url()]).arg("--block-log").arg(&log);
    let mut running = lake.fill(sync()).args(["--publish-minutes=0", "--partition-blocks=40"]).spawn();
    lake.await_height(&mut running, 50);

    node.switch_to(chain.fork_at(60, 1).grown(15, 8).up_to(75));
    node.hold_irreversible_at(60);
    lake.await_height(&mut running, 60);
    running.kill();
    assert_eq!(lake.height(), Some(60));

    node.switch_to(chain.up_to(100));
    node.hold_irreversible_at(90);
    lake.fill(sync()).env("CHAINSINK_ONCE", "1").succeeds();
    lake.fill(sync()).args(["--once", "--first-block=9"]).is_refused("without --first-block", "a new folder");
    let rows = lake.assert_equals(&database_of(sync().args(["--once", "--stop-at-height=90"])));
    assert!(rows["blocks"] == 90 && rows["account_operations"] > rows["transactions"], "{rows:?}");
}

#[test]
fn an_irreversible_block_that_has_not_arrived_makes_none_final() {
    let (lake, chain) = (Lake::new(), Chain::new(1, 100, 2));
    let node = MockNode::new(chain.up_to(100));
    node.hold_irreversible_at(90);
    // The blocks come from a stale node behind the same proxy, which ends on a branch that lost.
    let stale = chain.fork_at(40, 1).grown(10, 2);
    node.trouble("block_api.get_block_range", Trouble::OnBranch(stale.up_to(50).to_vec()), 1000);
    let sync = ["sync", "hive", "--api", &node.url(), "--listen=0"];
    let mut running = lake.fill(lake.command(&sync)).spawn();
    http::await_trouble(&mut running, "does not give");
    running.interrupt().success();
    assert_eq!(lake.height(), None);
}
