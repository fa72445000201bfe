//! Wherever the node's chain goes, the database ends as a straight load of it would.

use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::hive::Chain;
use chainsink_testkit::hive::node::{ANY, MockNode, Trouble, VIRTUAL_OPS};

use super::support::{Scene, await_a_look};

/// Enough that most blocks of a young chain create an account, whose id a fork gives to another.
const TRANSACTIONS: usize = 6;

#[test]
fn forks_leave_no_trace_in_accounts_sequence_numbers_or_hardforks() {
    let mut chain = Chain::new(1, 12, TRANSACTIONS);
    let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
    node.hold_irreversible_at(2);
    let mut running = scene.start(&[&node]);
    scene.await_tip(&mut running, chain.tip());
    assert!(
        chain.blocks[4..].iter().any(|block| !block.new_accounts.is_empty() && !block.hardforks.is_empty())
    );
    // Longer, as long, and longer again from just above the mark.
    for (parent, blocks) in [(11, 2), (4, 9), (2, 30)] {
        chain = chain.fork_at(parent, 0).grown(blocks, TRANSACTIONS);
        node.switch_to(&chain.blocks);
        scene.await_tip(&mut running, chain.tip());
        scene.assert_holds(&chain.blocks);
    }
    running.interrupt().success();
    assert_eq!(scene.rollbacks(), [11, 4, 2]);
    assert_same(&digests(&scene.database), &digests(&Scene::holding(&chain.blocks).database));
}

#[test]
fn a_fork_while_chainsink_was_down_is_followed_though_it_has_become_irreversible() {
    let chain = Chain::new(2, 40, TRANSACTIONS);
    let (scene, winner) = (Scene::holding(&chain.blocks), chain.fork_at(25, 0).grown(60, 2));
    scene.once(&MockNode::new(&winner.blocks)).succeeds();
    assert_eq!(scene.rollbacks(), [25]);
    scene.assert_holds(&winner.blocks);
}

#[test]
fn the_chain_may_change_between_any_two_calls() {
    let mut chain = Chain::new(3, 30, TRANSACTIONS);
    let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
    let mut running = scene.start(&[&node]);
    scene.await_tip(&mut running, chain.tip());
    for calls in 0..8 {
        let parent = chain.height() - 1;
        // Without transactions, nothing but the time and the witness ties virtual operations to a block.
        let transactions = calls % 2 * TRANSACTIONS;
        let abandoned = chain.fork_at(parent, 0).grown(2, transactions);
        chain = chain.fork_at(parent, 1).grown(3, transactions);
        node.switch_to(&abandoned.blocks);
        node.switch_after(ANY, calls, &chain.blocks);
        scene.await_tip(&mut running, chain.tip());
    }
    scene.assert_holds(&chain.blocks);
}

#[test]
fn virtual_operations_of_another_branch_are_not_put_in_a_block() {
    let chain = Chain::new(4, 33, TRANSACTIONS);
    let (scene, node) = (Scene::holding(chain.up_to(30)), MockNode::new(&chain.blocks));
    node.trouble(VIRTUAL_OPS, Trouble::OnBranch(chain.fork_at(30, 0).grown(3, TRANSACTIONS).blocks), 2);
    scene.once(&node).succeeds();
    assert_eq!(node.troubles_left(), 0);
    scene.assert_holds(&chain.blocks);
}

#[test]
fn irreversible_blocks_are_not_undone_for_any_node() {
    let chain = Chain::new(5, 50, 2);
    let scene = Scene::holding(&chain.blocks);
    let node = MockNode::new(&chain.fork_at(25, 0).grown(40, 2).blocks);
    scene.once(&node).is_refused("which is irreversible", "rollback");
    scene.assert_holds(&chain.blocks);
}

#[test]
fn a_node_that_is_behind_undoes_nothing() {
    let chain = Chain::new(6, 42, 2);
    let (scene, node) = (Scene::holding(chain.up_to(40)), MockNode::new(chain.up_to(30)));
    let mut running = scene.start(&[&node]);
    await_a_look(&mut running, &node);
    assert_eq!(scene.height(), 40);
    assert_eq!(scene.status()["final_height"], 20);
    node.switch_to(&chain.blocks);
    scene.await_tip(&mut running, chain.tip());
    assert_eq!(scene.rollbacks(), [0; 0]);
}
