//! Which sources are taken, and which are refused.

use std::time::Duration;

use chainsink_testkit::hive::node::{MockNode, Trouble, VIRTUAL_OPS};
use chainsink_testkit::hive::{BlockLog, Chain};

use super::support::Scene;
use crate::support::tls::TlsProxy;

#[test]
fn a_shorter_log_is_refused_unless_it_is_of_the_stored_chain() {
    let (chain, scene) = (Chain::new(1, 40, 2), Scene::new());
    let load = |blocks| {
        scene.sync().arg("--no-virtual-ops").arg("--block-log").arg(scene.log(&BlockLog::default(), blocks))
    };
    load(&chain.blocks).succeeds();
    let said = load(chain.up_to(20)).succeeds().stderr;
    assert!(said.contains("an earlier part of the database's chain"), "{said}");
    let other = chain.fork_at(10, 1).grown(10, 2);
    load(&other.blocks).is_refused("another chain", "blocks that this database came from");
    assert_eq!(scene.height(), 40);
}

#[test]
fn a_first_block_past_the_head_is_refused_by_a_run_that_would_end_and_awaited_by_any_other() {
    let (chain, scene) = (Chain::new(2, 32, 2), Scene::new());
    let (node, log) = (MockNode::new(chain.up_to(25)), scene.log(&BlockLog::default(), chain.up_to(25)));
    let from_log = scene.sync().args(["--no-virtual-ops", "--first-block=30", "--block-log"]).arg(log);
    from_log.is_refused("--first-block 30 is past the log's last block, 25", "lower");
    scene.once(&node).arg("--first-block=30").is_refused("past the newest block, 25", "--once");

    let mut running = scene.sync().args(["--first-block=30", "--api", &node.url()]).spawn();
    running.wait_until("it says what it waits for", |running| running.stderr().contains("until it comes"));
    node.switch_to(&chain.blocks);
    scene.await_answer(&mut running, "SELECT min(num), max(num) FROM hive.blocks_view", "30|32");
}

#[test]
fn the_first_node_is_taken_again_when_it_returns() {
    let (chain, scene) = (Chain::new(3, 34, 2), Scene::new());
    let [first, second] = [(); 2].map(|()| MockNode::new(chain.up_to(30)));
    first.stop();
    let mut running = scene.start(&[&first, &second]);
    scene.await_tip(&mut running, chain.block(30));
    first.switch_to(&chain.blocks);
    first.start();
    scene.await_tip(&mut running, chain.tip());
    assert!(running.stderr().contains(&format!("going back to the node at {}", first.url())));
    scene.assert_holds(&chain.blocks);
}

#[test]
fn the_first_node_is_taken_again_while_a_log_is_loaded() {
    let (chain, scene) = (Chain::new(4, 5, 2).grown(6000, 0), Scene::new());
    let [first, second] = [(); 2].map(|()| MockNode::new(&chain.blocks));
    // Orders shrink to one block each, so that the second node cannot finish before the first is probed.
    second.trouble(VIRTUAL_OPS, Trouble::Overloaded(504, None), 5);
    second.set_latency(Duration::from_millis(300));
    first.stop();
    let log = scene.log(&BlockLog::default(), &chain.blocks);
    let mut running = scene.once(&first).args(["--api", &second.url(), "--block-log"]).arg(log).spawn();
    running.wait_until("the second node is asked", |_| second.calls(VIRTUAL_OPS) > 0);
    first.start();
    let going_back = format!("going back to the node at {}", first.url());
    running.wait_until("it goes back", |running| running.stderr().contains(&going_back));
    second.set_latency(Duration::ZERO);
    let said = running.wait().success().stderr;
    assert!(said.find(&going_back) < said.find("loaded "), "{said}");
    assert_eq!(scene.height(), chain.height());
}

#[test]
fn https_trusts_the_authority_that_the_system_names_and_no_other() {
    let (chain, scene) = (Chain::new(5, 25, 1), Scene::new());
    let node = MockNode::new(&chain.blocks);
    let address = node.url().trim_start_matches("http://").parse().unwrap();
    let [proxy, stranger] = [(); 2].map(|()| TlsProxy::start(address));
    let sync = || scene.sync().arg("--once").env("CHAINSINK_API", format!("https://{}", proxy.address));
    sync().env("SSL_CERT_FILE", stranger.authority_file()).is_refused("certificate", "");
    sync().env("SSL_CERT_FILE", proxy.authority_file()).succeeds();
    scene.assert_holds(&chain.blocks);
}
