//! Whatever ails its nodes, in history and at the tip, `sync flow` ends in what a straight load gives.

use std::sync::LazyLock;
use std::time::Duration;

use chainsink_testkit::command::Digests;
use chainsink_testkit::flow::node::{Behaviour, MockNode};
use chainsink_testkit::flow::{Chain, Era, Fork, Spec};

use super::trial::{Trial, straight_load};

const HISTORY: u64 = 60;
const BURSTS: [u64; 5] = [1, 1, 3, 14, 6];
const EVERYWHERE: std::ops::Range<u64> = 0..u64::MAX;

static STRAIGHT: LazyLock<Digests> =
    LazyLock::new(|| straight_load(&[&history().grown(BURSTS.iter().sum())]));

fn history() -> Chain {
    Chain::new(Spec::new(8)).grown(HISTORY)
}

fn follow_to_the_end(mut trial: Trial, chain: &Chain) {
    for blocks in BURSTS {
        trial.reach(chain);
        chain.grow(blocks);
    }
    trial.ends_as(&[chain], &STRAIGHT);
}

fn survives(trouble: impl FnOnce(&mut Behaviour)) -> MockNode {
    let chain = history();
    let node = MockNode::with(&chain, trouble);
    follow_to_the_end(Trial::start(&[&node], &[]), &chain);
    node
}

fn first_with_collections(chain: &Chain, from: u64) -> u64 {
    (from..).find(|&height| !chain.block(height).guarantees.is_empty()).unwrap()
}

#[test]
fn a_rate_limit_only_slows_it() {
    let node = survives(|node| node.calls_per_second = Some(100));
    assert!(node.refusals() > 0, "the limit was never reached");
    assert!(
        node.refusals() < node.calls("") / 2,
        "{} of {} calls were refused",
        node.refusals(),
        node.calls("")
    );
}

/// A new block's execution data, outcomes and transactions are asked for in that order, and one call is let through
/// at a time. The first node lacks the outcomes, so the call to the second queues behind the one for the
/// transactions, which the execution data has made needless.
#[test]
fn a_call_that_is_no_longer_needed_holds_up_no_other() {
    let chain = history();
    let (first, second) = (MockNode::new(&chain), MockNode::new(&chain));
    let mut trial = Trial::start(&[&first, &second], &["--requests=1"]);
    trial.reach(&chain);
    trial.wait_for("SELECT last_full FROM heights", chain.finalized());
    first.set(|node| node.missing_collections = EVERYWHERE);
    let watched = chain.finalized();
    chain.grow(BURSTS.iter().sum());
    trial.wait_for(&format!("SELECT count(*) > 0 FROM tx WHERE failed AND height > {watched}"), "t");
    trial.ends_as(&[&chain], &STRAIGHT);
}

/// Grows the chain until `node` has been asked for a stream and for a block's contents.
fn await_turn_of(node: &MockNode, trial: &mut Trial, chain: &Chain) {
    let calls = || ["Subscribe", "GetExecutionData"].map(|prefix| node.calls(prefix));
    let before = calls();
    trial.running.wait_until("the node is asked", |_| {
        chain.grow(1);
        std::thread::sleep(Duration::from_millis(200));
        calls().iter().zip(before).all(|(now, before)| *now > before)
    });
}

#[test]
fn it_leaves_a_preferred_node_that_is_slow_and_goes_back_when_that_has_recovered() {
    let chain = history();
    let (preferred, backup) = (MockNode::new(&chain), MockNode::new(&chain));
    let mut trial = Trial::start(&[&preferred, &backup], &[]);
    trial.reach(&chain);
    preferred.set(|node| node.latency = Duration::from_millis(1100));
    await_turn_of(&backup, &mut trial, &chain);
    preferred.set(|node| node.latency = Duration::ZERO);
    await_turn_of(&preferred, &mut trial, &chain);
    trial.ends_well(&[&chain]);
}

#[test]
fn failed_calls_are_made_again_whatever_else_goes_wrong() {
    survives(|node| {
        (node.fails_one_in, node.latency) = (Some(10), Duration::from_millis(2));
        (node.stale_one_in, node.stale_by, node.prefers_rivals) = (Some(10), 4, true);
        (node.streams_break_after, node.execution_data_lag) = (Some(3), 2);
    });
}

#[test]
fn heads_may_move_backwards_and_ranges_be_shortened() {
    survives(|node| {
        (node.stale_one_in, node.stale_by, node.prefers_rivals) = (Some(3), 9, true);
        node.longest_range = Some(3);
    });
}

#[test]
fn streams_may_drop_repeat_and_skip() {
    let node = survives(|node| {
        (node.streams_break_after, node.streams_repeat_every, node.streams_skip_every) =
            (Some(9), Some(4), Some(7));
    });
    assert!(node.calls("Subscribe") > 1, "no stream was opened again");
}

#[test]
fn a_silent_stream_does_not_hold_it_up() {
    survives(|node| node.streams_hang = true);
}

#[test]
fn a_node_without_receipt_calls_execution_data_or_streams_gives_the_same_rows() {
    survives(|node| {
        (node.lacks_receipt_calls, node.lacks_execution_data, node.lacks_streams) = (true, true, true)
    });
}

#[test]
fn execution_data_may_trail_the_seals() {
    survives(|node| node.execution_data_lag = 20);
}

#[test]
fn messages_far_over_4_mib_are_read_from_either_service() {
    let chain = Chain::new(Spec { heavy_heights: vec![1003], ..Spec::new(8) }).grown(10);
    let node = MockNode::with(&chain, |node| node.lacks_execution_data = true);
    let mut trial = Trial::start(&[&node], &[]);
    trial.wait_for("SELECT sum(length(payload->>'text')) FROM tx_event", 10_000_000);
    trial.ends_well(&[&chain]);
}

#[test]
fn it_waits_for_a_node_that_is_down() {
    let chain = history();
    let node = MockNode::new(&chain);
    let mut trial = Trial::start(&[&node], &[]);
    for blocks in BURSTS {
        trial.reach(&chain);
        node.stop();
        chain.grow(blocks);
        node.start();
    }
    trial.ends_as(&[&chain], &STRAIGHT);
}

#[test]
fn a_healthy_node_stands_in_for_one_that_is_down_and_one_that_is_stuck() {
    let chain = history();
    let (down, healthy) = (MockNode::new(&chain), MockNode::new(&chain));
    let stuck = MockNode::with(&chain, |node| node.stuck_at = Some(chain.root() + HISTORY / 2));
    down.stop();
    follow_to_the_end(Trial::start(&[&down, &stuck, &healthy], &[]), &chain);
}

#[test]
fn a_late_collection_holds_back_the_last_full_height_and_skips_no_block() {
    let chain = history();
    let node = MockNode::with(&chain, |node| node.lacks_execution_data = true);
    let mut trial = Trial::start(&[&node], &[]);
    trial.reach(&chain);
    let late = first_with_collections(&history().grown(10), chain.finalized() + 2);
    node.set(|node| node.missing_collections = late..late + 1);
    chain.grow(BURSTS.iter().sum());
    trial.wait_for(
        "SELECT sealed, last_full, finalized FROM heights",
        format!("{0}|{0}|{1}", late - 1, chain.finalized()),
    );
    node.set(|node| node.missing_collections = 0..0);
    trial.wait_for("SELECT last_full FROM heights", chain.finalized());
    trial.ends_as(&[&chain], &STRAIGHT);
}

#[test]
fn missing_collections_come_from_a_second_node() {
    let chain = history();
    let [first, second] = [0..1040, 1040..u64::MAX].map(|heights| {
        MockNode::with(&chain, |node| (node.missing_collections, node.lacks_execution_data) = (heights, true))
    });
    follow_to_the_end(Trial::start(&[&first, &second], &[]), &chain);
}

#[test]
fn collections_that_do_not_match_their_ids_come_from_a_second_node() {
    let chain = history();
    let (wrong, right) =
        (MockNode::with(&chain, |node| node.wrong_collections = EVERYWHERE), MockNode::new(&chain));
    follow_to_the_end(Trial::start(&[&wrong, &right], &[]), &chain);
}

#[test]
fn a_wrong_collection_is_not_stored_even_if_no_node_has_the_right_one() {
    let chain = history();
    let wrong = first_with_collections(&chain, chain.root() + 20);
    let node = MockNode::with(&chain, |node| node.wrong_collections = wrong..wrong + 1);
    let mut trial = Trial::start(&[&node], &[]);
    trial.wait_for_calls(&node, "GetFullCollectionByID", 2 * chain.block(wrong).guarantees.len() as u64);
    // The first calls are made while the tables are still being created.
    trial.wait_for("SELECT to_regclass('block') IS NOT NULL", "t");
    assert_eq!(trial.scene.query(&format!("SELECT count(*) FROM block WHERE height >= {wrong}")), "0");
    node.set(|node| node.wrong_collections = 0..0);
    follow_to_the_end(trial, &chain);
}

#[test]
fn execution_data_may_come_from_another_node() {
    let chain = history();
    let (access, data) =
        (MockNode::with(&chain, |node| node.lacks_execution_data = true), MockNode::new(&chain));
    follow_to_the_end(Trial::start(&[&access], &["--execution-data", &data.url()]), &chain);
    assert!(data.calls("GetExecutionData") > 0, "{:?}", data.calls_by_method());
}

/// The halted network's nodes keep blocks that were finalized and never sealed, at the new one's heights.
fn spork_of(halted: &Chain, era: Era) -> Chain {
    halted.spork(Spec { root_height: halted.sealed() + 1, era, ..halted.spec() })
}

#[test]
fn each_spork_is_read_from_its_own_node() {
    let first = Chain::new(Spec { era: Era::Old, root_height: 984, ..Spec::new(8) }).grown(50);
    // As at every real root, the result's id cannot be worked out from the wire.
    assert!(!first.result(first.root(), Fork::Winner).service_events.is_empty());
    let second = spork_of(&first, Era::Current).grown(20);
    let third = spork_of(&second, Era::Current).grown(20);
    let old = MockNode::with(&first, |node| {
        (node.lacks_execution_data, node.lacks_receipt_calls, node.lacks_streams) = (true, true, true)
    });
    let late = MockNode::with(&second, |node| node.root_height = Some(second.root() + 10));
    let (middle, live) = (MockNode::new(&second), MockNode::new(&third));
    let mut trial = Trial::start(&[&live, &late, &old, &middle], &[]);
    trial.reach(&third);
    third.grow(10);
    trial.ends_well(&[&first, &second, &third]);
}

#[test]
fn a_spork_at_the_tip_replaces_the_blocks_that_were_never_sealed() {
    let halted = history();
    let next = spork_of(&halted, Era::Current).grown(10);
    let (old, new) = (MockNode::new(&halted), MockNode::new(&next));
    new.stop();
    let mut trial = Trial::start(&[&old, &new], &[]);
    trial.wait_for(
        "SELECT sealed, finalized FROM heights",
        format!("{}|{}", halted.sealed(), halted.finalized()),
    );
    new.start();
    let tip = "SELECT encode(hash, 'hex') FROM finalized_block ORDER BY height DESC LIMIT 1";
    trial.wait_for(tip, hex::encode(next.block_id(next.finalized())));
    next.grow(5);
    trial.ends_well(&[&halted, &next]);
}

#[test]
fn after_a_spork_the_same_address_may_have_the_new_node() {
    let halted = history();
    let next = spork_of(&halted, Era::Current).grown(10);
    let mut node = MockNode::new(&halted);
    let mut trial = Trial::start(&[&node], &[]);
    trial.reach(&halted);
    node.switch_to(&next);
    trial.ends_well(&[&halted, &next]);
}
