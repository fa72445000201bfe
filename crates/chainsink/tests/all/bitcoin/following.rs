//! Keeping up with Core, SV Node and Teranode, wherever their chain goes.

use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{Chain, Flavour};
use chainsink_testkit::command::{Running, assert_same, digests};

use super::support::scene::Scene;
use super::support::{PAYMENTS, TIP, header_only, sample};

/// Waits until chainsink has looked at the node's present tip, and has come back for another look.
fn await_a_look(running: &mut Running, node: &MockNode) {
    let looks = node.requests("getbestblockhash");
    running.wait_until("it has looked at the node", |_| node.requests("getbestblockhash") > looks + 2);
}

#[test]
fn each_program_is_followed_to_higher_equal_and_lower_chains() {
    for program in Program::ALL {
        let (mut chain, scene) = (sample(program.flavour()), Scene::new(program.flavour()));
        let node = MockNode::new(program, &chain.blocks);
        let mut running = scene.follow(&node);
        for (branch, (parent, blocks)) in (0..).zip([(TIP, 2), (TIP - 1, 4), (TIP + 1, 2), (TIP - 6, 1)]) {
            chain = chain.fork_at(parent, branch).grown(blocks, PAYMENTS);
            node.switch_to(&chain.blocks);
            scene.await_tip(&mut running, chain.tip());
        }
        running.interrupt().success();
        assert_eq!(scene.rollbacks(), [TIP - 1, TIP + 1, TIP - 6], "{program:?}");
        assert_same(&digests(&scene.database), &digests(&Scene::holding(&chain).database));

        let way = match program {
            Program::Core | Program::SvNode => "rest",
            Program::CoreWithoutRest => "getblock",
            Program::Teranode => "asset",
        };
        assert!(node.requests(way) > TIP as usize, "{program:?} serves its blocks by {way}");
    }
}

#[test]
fn a_node_that_is_behind_undoes_nothing_but_one_that_rejects_the_tip_does() {
    for program in [Program::Core, Program::Teranode] {
        let chain = sample(program.flavour());
        let (scene, node) = (Scene::holding(&chain), MockNode::new(program, &chain.blocks));
        let mut running = scene.follow(&node);
        node.reset_to(chain.up_to(TIP - 8));
        await_a_look(&mut running, &node);
        assert_eq!((scene.height(), scene.rollbacks()), (Some(TIP), vec![]));

        node.switch_to(&chain.blocks);
        await_a_look(&mut running, &node);
        node.invalidate_from(TIP - 2);
        scene.await_tip(&mut running, node.tip());
        scene.assert_holds(chain.up_to(TIP - 3));
    }
}

#[test]
fn a_node_that_rejects_the_tip_as_it_catches_up_is_heeded() {
    let chain = sample(Flavour::Btc);
    let (scene, node) = (Scene::holding(&chain), MockNode::new(Program::Core, chain.up_to(TIP - 1)));
    let mut running = scene.sync().args(node.password_flags()).spawn();
    await_a_look(&mut running, &node);
    node.reject(&chain.blocks[TIP as usize]);
    scene.await_tip(&mut running, node.tip());
    assert_eq!(scene.rollbacks(), [TIP - 1]);
}

#[test]
fn the_chain_may_change_between_any_two_calls() {
    let mut chain = sample(Flavour::Btc);
    let (scene, node) = (Scene::holding(&chain), MockNode::new(Program::Core, &chain.blocks));
    let mut running = scene.follow(&node);
    for calls in 0..10 {
        let parent = chain.height() - 1;
        let abandoned = chain.fork_at(parent, 0).grown(4, PAYMENTS);
        chain = chain.fork_at(parent, 1).grown(2, PAYMENTS);
        node.switch_to(&abandoned.blocks);
        node.switch_after(calls, &chain.blocks);
        scene.await_tip(&mut running, chain.tip());
    }
    scene.assert_holds(&chain.blocks);
}

#[test]
fn a_fork_while_chainsink_was_down_is_followed() {
    let chain = sample(Flavour::Bsv);
    let (scene, winner) = (Scene::holding(&chain), chain.fork_at(3, 0).grown(TIP, PAYMENTS));
    scene.once(&MockNode::new(Program::SvNode, &winner.blocks)).succeeds();
    assert_eq!(scene.rollbacks(), [3]);
    scene.assert_holds(&winner.blocks);
}

#[test]
fn a_body_that_ends_early_is_fetched_again() {
    for program in [Program::SvNode, Program::CoreWithoutRest, Program::Teranode] {
        let (chain, scene) = (sample(program.flavour()), Scene::new(program.flavour()));
        let node = MockNode::new(program, chain.up_to(TIP - 1));
        let mut running = scene.follow(&node);
        node.cut_bodies(2);
        node.switch_to(&chain.blocks);
        scene.await_tip(&mut running, chain.tip());
        scene.assert_holds(&chain.blocks);
    }
}

#[test]
fn the_eight_bytes_that_teranode_may_put_before_a_block_are_passed_over() {
    let (chain, scene) = (Chain::new(4, Flavour::Bsv, 103, 300), Scene::new(Flavour::Bsv));
    let node = MockNode::new(Program::Teranode, &chain.blocks);
    node.always_prefix_blocks();
    scene.once(&node).succeeds();
    scene.assert_holds(&chain.blocks);
}

#[test]
fn a_pruned_node_is_refused_with_the_way_out() {
    let (mut blocks, scene) = (sample(Flavour::Btc).blocks, Scene::new(Flavour::Btc));
    blocks[..50].iter_mut().for_each(|block| *block = header_only(block.header));
    scene.once(&MockNode::new(Program::Core, &blocks)).is_refused("pruned", "--snapshot");
}

#[test]
fn following_stops_at_the_height_asked_for() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let node = MockNode::new(Program::Core, &chain.blocks);
    scene.sync().args(node.password_flags()).option("--stop-at-height", 110).succeeds();
    scene.assert_holds(chain.up_to(110));
}
