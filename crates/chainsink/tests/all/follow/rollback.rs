//! `chainsink rollback` and `sync --rollback-to-slot`.

use crate::support::assert_says;
use crate::support::cardano::sample::{BLOCKS, NETWORK, TIP, block, height_before, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via, height};
use crate::support::gate::Moment;

#[test]
fn any_height_can_become_the_tip_and_the_chain_then_loads_again() {
    let scene = Scene::holding(&BLOCKS);
    for height in [TIP, TIP, 100, height_before(1), 1] {
        let log = scene.command(&["rollback"]).option("--to-height", height).succeeds().stderr;
        assert_says(&log, "rolled back");
        scene.assert_holds(up_to(height));
    }
    scene.once(&Node::new(&BLOCKS), Via::Socket).succeeds();
    scene.assert_holds(&BLOCKS);
}

#[test]
fn the_first_block_at_or_after_a_slot_becomes_the_tip() {
    let scene = Scene::holding(up_to(TIP));
    let after_boundary = height_before(1) + 1;
    for (slot, expected) in [
        (block(500).slot, 500),
        (block(400).slot + 1, 401),
        (block(99).slot + 1, 100),
        // A boundary block has no slot of its own in the schema.
        (NETWORK.first_slot(1), after_boundary),
        (0, 1),
    ] {
        scene.command(&["rollback"]).option("--to-slot", slot).succeeds();
        let tip = scene.database.query("SELECT encode(hash, 'hex') FROM block ORDER BY id DESC LIMIT 1");
        assert_eq!(
            (height(&scene.database), tip),
            (Some(expected), hex::encode(block(expected).hash)),
            "slot {slot}"
        );
    }
    scene.assert_holds(up_to(1));
}

#[test]
fn a_target_beyond_the_tip_is_refused() {
    let scene = Scene::holding(up_to(100));
    for (flag, target) in [("--to-height", 101), ("--to-slot", block(100).slot + 1), ("--to-slot", u64::MAX)]
    {
        scene.command(&["rollback"]).option(flag, target).is_refused("ends before", "lower");
    }
    scene.assert_holds(up_to(100));
}

#[test]
fn an_unfinished_load_rolls_back_without_marks_from_its_future() {
    let scene = Scene::killed_at(Moment::Committing(400), &BLOCKS);
    assert_eq!(
        scene.database.query("SELECT max(consumed_by_tx_id) > (SELECT max(id) FROM tx) FROM tx_out"),
        "t"
    );
    scene.command(&["rollback", "--to-height", "100"]).succeeds();
    scene.assert_has_rows_of(up_to(100));
    scene.sync().files(&scene.files(&BLOCKS)).succeeds();
    scene.assert_holds(&BLOCKS);
}

#[test]
fn rolling_an_unfinished_load_back_to_its_own_tip_clears_those_marks_too() {
    let scene = Scene::killed_at(Moment::Committing(400), &BLOCKS);
    let tip = height(&scene.database).unwrap();
    scene.command(&["rollback"]).option("--to-height", tip).succeeds();
    scene.assert_has_rows_of(up_to(tip));
}

#[test]
fn a_rollback_that_fails_half_way_changes_nothing() {
    let scene = Scene::holding(up_to(TIP));
    scene.database.query(
        "CREATE SCHEMA mine; CREATE TABLE mine.pin (id bigint REFERENCES tx); INSERT INTO mine.pin SELECT max(id) FROM tx",
    );
    scene.command(&["rollback", "--to-height", "100"]).is_refused("pin", "ON DELETE CASCADE");
    scene.assert_holds(up_to(TIP));
    assert_eq!(scene.rollbacks(), [0; 0]);
}

#[test]
fn each_value_of_the_flag_acts_once_and_nothing_arms_it_again() {
    let (scene, node) = (Scene::holding(up_to(TIP)), Node::new(up_to(TIP)));
    let with_flag =
        |height| scene.once(&node, Via::Socket).option("--rollback-to-slot", block(height).slot).succeeds();
    with_flag(500);
    with_flag(500);
    assert_eq!(scene.rollbacks(), [500]);
    with_flag(550);
    assert_eq!(scene.rollbacks(), [500, 550], "another slot is another request");
    scene.once(&node, Via::Socket).succeeds();
    with_flag(450);
    [500, 550, 450].into_iter().for_each(|height| assert_says(&with_flag(height).stderr, "chainsink reset"));
    assert_eq!(scene.rollbacks(), [500, 550, 450]);
    scene.assert_holds(up_to(TIP));
}

#[test]
fn the_flag_on_a_first_load_does_not_lie_in_wait_for_the_second_start() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
    for _ in 0..2 {
        scene.once(&node, Via::Socket).option("--rollback-to-slot", block(500).slot).succeeds();
    }
    assert_eq!(scene.rollbacks(), [0; 0]);
}

#[test]
fn the_rollback_command_does_not_arm_the_flag_again() {
    let (scene, node) = (Scene::holding(up_to(TIP)), Node::new(up_to(TIP)));
    let service = || scene.once(&node, Via::Socket).option("--rollback-to-slot", block(500).slot).succeeds();
    service();
    scene.command(&["rollback", "--to-height", "590"]).succeeds();
    service();
    assert_eq!(scene.rollbacks(), [500, 590]);
}
