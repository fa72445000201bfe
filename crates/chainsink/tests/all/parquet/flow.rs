//! Flow, from its node.

use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, Spec};

use super::support::{Lake, database_of};
use crate::support::http;

#[test]
fn only_sealed_blocks_are_written_and_a_killed_run_goes_on() {
    let (lake, chain) = (Lake::new(), Chain::new(Spec::new(1)).grown(20));
    let node = MockNode::new(&chain);
    let sync = || lake.command(&["sync", "flow", "--access", &node.url()]);
    let mut running = lake.fill(sync()).args(["--publish-minutes=0", "--partition-blocks=25"]).spawn();
    lake.await_height(&mut running, chain.sealed());
    chain.grow(15);
    lake.await_height(&mut running, chain.sealed());
    running.kill();

    chain.grow(15);
    lake.fill(sync()).arg("--once").succeeds();
    assert!(chain.sealed() < chain.finalized());
    assert_eq!(lake.height(), Some(chain.sealed()));
    let rows = lake.assert_equals(&database_of(sync().arg("--once")));
    assert!(rows["tx_event"] > 0 && rows["tx"] > 0, "{rows:?}");
}

#[test]
fn a_signal_publishes_the_blocks_that_were_being_gathered() {
    let (lake, chain) = (Lake::new(), Chain::new(Spec::new(2)).grown(20));
    let node = MockNode::new(&chain);
    let sync = || lake.command(&["sync", "flow", "--access", &node.url()]);
    let mut running = lake.fill(sync()).args(["--publish-minutes=1", "--listen=0"]).spawn();
    lake.await_height(&mut running, chain.sealed());
    chain.grow(15);
    http::await_health(&mut running, 200, |health| health["height"] == chain.sealed());
    assert!(lake.height() < Some(chain.sealed()));

    running.interrupt().success();
    assert_eq!(lake.height(), Some(chain.sealed()));
    lake.assert_equals(&database_of(sync().arg("--once")));
}
