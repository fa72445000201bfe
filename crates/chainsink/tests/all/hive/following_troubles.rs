//! Nodes that fail, lag, or leave things out cost time, and never a row.

use chainsink_testkit::hive::node::{ANY, MockNode, PROPERTIES, Trouble, VIRTUAL_OPS};
use chainsink_testkit::hive::{Applied, Block, BlockLog, Chain, kind};

use super::support::Scene;
use crate::support::http::await_health;

const METHODS: [&str; 3] = [PROPERTIES, "block_api", VIRTUAL_OPS];

fn troubles() -> [Trouble; 5] {
    [Trouble::Busy, Trouble::BadGateway, Trouble::HangUp, Trouble::CutShort, Trouble::Behind(30)]
}

#[test]
fn short_pages_are_followed_to_their_end() {
    let chain = Chain::new(1, 50, 10);
    let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
    node.shorten_pages(7, 3);
    scene.once(&node).succeeds();
    scene.assert_holds(&chain.blocks);
}

#[test]
fn each_trouble_of_each_call_is_got_over_at_the_head() {
    let mut chain = Chain::new(2, 40, 4);
    let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
    let mut running = scene.start(&[&node]);
    scene.await_tip(&mut running, chain.tip());
    for (method, trouble) in
        METHODS.into_iter().flat_map(|method| troubles().map(|trouble| (method, trouble)))
    {
        chain = chain.grown(1, 4);
        node.trouble(method, trouble, 1);
        node.switch_to(&chain.blocks);
        scene.await_tip(&mut running, chain.tip());
        running.wait_until("the trouble has come", |_| node.troubles_left() == 0);
    }
    assert_eq!(scene.rollbacks(), [0; 0]);
    scene.assert_holds(&chain.blocks);
}

#[test]
fn each_trouble_is_got_over_in_history_with_a_log_and_without() {
    let chain = Chain::new(3, 80, 4);
    for has_log in [false, true] {
        let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
        troubles().into_iter().for_each(|trouble| node.trouble(VIRTUAL_OPS, trouble, 1));
        let log = has_log.then(|| scene.log(&BlockLog::default(), chain.up_to(55)));
        scene.once(&node).args(log.map(|log| format!("--block-log={}", log.display()))).succeeds();
        assert_eq!(node.troubles_left(), 0);
        scene.assert_holds(&chain.blocks);
    }
}

#[test]
fn a_node_that_leaves_out_virtual_operations_is_not_believed() {
    let chain = Chain::new(4, 40, 6);
    let is_creation =
        |block: &Block, operation: &Applied| block.number > 1 && operation.kind == kind::ACCOUNT_CREATED.id;
    let omissions: [fn(&Block, &Applied) -> bool; _] = [
        |block, _| block.number == 1,
        |block, _| block.number == 12,
        |block, _| block.number > 35,
        |_, operation| operation.kind == kind::PRODUCER_REWARD.id,
        is_creation,
    ];
    for omits in omissions {
        let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
        node.omit(omits);
        let mut running = scene.start(&[&node]);
        await_health(&mut running, 503, |body| body.to_string().contains("virtual operations"));
        let is_damaged = |block: &Block| block.operations.iter().any(|operation| omits(block, operation));
        assert!(chain.up_to(scene.height()).iter().all(|block| !is_damaged(block)), "{}", running.stderr());
        node.omit(|_, _| false);
        scene.await_tip(&mut running, chain.tip());
        scene.assert_holds(&chain.blocks);
    }
}

#[test]
fn a_stale_answer_for_a_later_page_does_not_cut_a_block_short() {
    let chain = Chain::new(8, 30, 1).grown(1, 100);
    let (scene, node) = (Scene::holding(chain.up_to(30)), MockNode::new(&chain.blocks));
    let reported: Vec<_> = chain.tip().operations.iter().filter(|operation| operation.is_virtual()).collect();
    let up_to_reward = 1 + reported.iter().position(|each| each.kind == kind::PRODUCER_REWARD.id).unwrap();
    assert!(up_to_reward < reported.len());
    node.shorten_pages(1, up_to_reward);
    [0, 1].into_iter().for_each(|blocks| node.trouble(VIRTUAL_OPS, Trouble::Behind(blocks), 1));
    scene.once(&node).succeeds();
    assert_eq!(node.troubles_left(), 0);
    scene.assert_holds(&chain.blocks);
}

#[test]
fn a_node_that_filters_out_a_common_type_is_not_believed() {
    let chain = Chain::new(9, 10, 200);
    for filtered in [kind::CURATION_REWARD, kind::COMMENT_PAYOUT_UPDATE, kind::EFFECTIVE_COMMENT_VOTE] {
        let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
        node.omit(move |_, operation| operation.kind == filtered.id);
        scene.once(&node).is_refused("leaves out virtual operations", "unfiltered");
        assert!(scene.height() <= 1, "{}", filtered.name);
    }
}

#[test]
fn a_node_without_the_history_api_is_refused_with_the_way_out() {
    let (scene, node) = (Scene::new(), MockNode::new(&Chain::new(5, 30, 1).blocks));
    node.disable_history();
    scene.once(&node).is_refused("account_history", "--no-virtual-ops");
}

#[test]
fn the_next_node_takes_over_from_one_that_is_down_incomplete_or_stops() {
    let chain = Chain::new(6, 64, 4);
    let [down, incomplete, first, second] = [60, 60, 60, 64].map(|tip| MockNode::new(chain.up_to(tip)));
    down.stop();
    incomplete.omit(|block, _| block.number == 20);
    let scene = Scene::new();
    let mut running = scene.start(&[&down, &incomplete, &first, &second]);
    running.wait_until("the first nodes are tried", |_| down.calls(ANY) > 0 && incomplete.calls(ANY) > 0);
    scene.await_answer(&mut running, "SELECT max(num) >= 60 FROM hive.blocks_view", "t");
    incomplete.stop();
    first.stop();
    scene.await_tip(&mut running, chain.tip());
    scene.assert_holds(&chain.blocks);
}

#[test]
fn a_stopped_node_shows_in_the_health_check_until_it_is_back() {
    let chain = Chain::new(7, 35, 2);
    let (scene, node) = (Scene::new(), MockNode::new(chain.up_to(30)));
    let mut running = scene.start(&[&node]);
    scene.await_tip(&mut running, chain.block(30));
    node.stop();
    await_health(&mut running, 503, |_| true);
    node.switch_to(&chain.blocks);
    node.start();
    await_health(&mut running, 200, |body| body["height"] == 35);
    scene.assert_holds(&chain.blocks);
}

#[test]
fn an_overloaded_node_gets_the_pause_that_it_asks_for() {
    let chain = Chain::new(10, 25, 2);
    for status in [429, 503, 504] {
        let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
        node.trouble(VIRTUAL_OPS, Trouble::Overloaded(status, Some(1)), 1);
        scene.once(&node).succeeds();
        let calls = node.history_calls();
        assert!((calls[1].at - calls[0].at).as_secs() >= 1, "{status}");
        assert_eq!(node.troubles_left(), 0);
        scene.assert_holds(&chain.blocks);
    }
}

#[test]
fn orders_shrink_while_a_proxy_times_out_and_then_grow_back() {
    const TIME_OUTS: usize = 5;
    // At first one order is all there is, so that the calls come in a known order.
    let chain = Chain::new(11, 5, 2).grown(300, 0);
    let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
    node.trouble(VIRTUAL_OPS, Trouble::Overloaded(504, None), TIME_OUTS);
    let log = scene.log(&BlockLog::default(), chain.up_to(32));
    scene.once(&node).arg("--block-log").arg(log).succeeds();
    let sizes: Vec<_> = node.history_calls().into_iter().map(|call| call.blocks.count()).collect();
    assert_eq!(sizes[..=TIME_OUTS], [32, 32, 32, 16, 4, 1]);
    assert!(sizes[TIME_OUTS..].iter().any(|&size| size > 4), "{sizes:?}");
    scene.assert_holds(&chain.blocks);
}
