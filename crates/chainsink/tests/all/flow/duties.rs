//! What is known of a block between its being finalized and its being sealed.

use chainsink_testkit::command::assert_same;
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::wire::Encoding;
use chainsink_testkit::flow::{Fork, RIVAL_EVENT, executor_id};
use hex::encode;

use super::support::{Scene, await_metric, lines, metric};

const FOREST: &str =
    "SELECT height, executors, pipeline FROM provisional_result ORDER BY height, executors DESC";
const SHOWN: &str = "SELECT DISTINCT height FROM provisional_tx ORDER BY 1";

#[test]
fn outcomes_are_provisional_once_enough_executors_agree_and_one_of_them_is_required() {
    let scene = Scene::settled(1);
    let (chain, height) = (&scene.chain, scene.chain.sealed() + 1);
    let mut running =
        scene.follow(&["--agreeing-executors", "3", "--required-executor", &encode(executor_id(5))]);
    for (executors, count) in [(&[0, 1][..], 2), (&[1, 2], 3)] {
        chain.execute(height, Fork::Winner, executors);
        scene.await_answer(&mut running, FOREST, format!("{height}|{count}|pending"));
        assert_eq!(scene.query(SHOWN), "");
    }
    chain.execute(height, Fork::Winner, &[5]);
    scene.await_answer(&mut running, FOREST, format!("{height}|4|waiting"));
    let outcomes = chain.outcomes(height, Fork::Winner, Encoding::Ccf);
    let expected =
        outcomes.iter().map(|outcome| format!("{}|{}", encode(outcome.transaction_id), outcome.computation));
    let sql = "SELECT encode(hash, 'hex'), computation_used FROM provisional_tx ORDER BY index";
    assert_eq!(scene.query(sql), lines(expected));
    let events = scene.query("SELECT type, payload FROM provisional_event ORDER BY tx_index, index");
    assert_eq!(scene.query(&format!("SELECT count(*) FROM tx WHERE height = {height}")), "0");

    chain.seal(height);
    scene.await_heads(&mut running);
    assert_eq!(scene.query(SHOWN), "");
    assert_eq!(
        scene.query(&format!("SELECT type, payload FROM tx_event WHERE height = {height} ORDER BY id")),
        events
    );
}

#[test]
fn a_rival_that_was_shown_is_hidden_then_abandoned_with_its_descendants_and_leaves_no_trace() {
    let scene = Scene::settled(2);
    let (chain, height) = (&scene.chain, scene.chain.sealed() + 1);
    let next = height + 1;
    while chain.finalized() < next {
        chain.finalize();
    }
    let mut running = scene.follow(&[]);
    [height, next].into_iter().for_each(|height| chain.execute(height, Fork::Rival(1), &[4, 5, 6]));
    scene.await_answer(&mut running, SHOWN, format!("{height}\n{next}"));
    assert_ne!(
        scene.query(&format!("SELECT count(*) FROM provisional_event WHERE type = '{RIVAL_EVENT}'")),
        "0"
    );

    chain.execute(height, Fork::Winner, &[0]);
    scene.await_answer(
        &mut running,
        FOREST,
        format!("{height}|3|pending\n{height}|1|pending\n{next}|3|pending"),
    );
    assert_eq!(
        scene.query("SELECT (SELECT count(*) FROM provisional_tx), count(*) FROM provisional_event"),
        "0|0"
    );

    chain.seal(height);
    scene.await_answer(&mut running, FOREST, format!("{next}|3|abandoned"));
    assert_eq!(scene.query(SHOWN), "");
    chain.seal(next);
    scene.await_heads(&mut running);
    assert_same(&scene.digests(), &scene.straight_load());
}

#[test]
fn receipts_come_from_calls_where_a_node_has_them_and_from_payloads_anyway() {
    for (lacks_calls, expected) in [(false, "call|2"), (true, "payload|1")] {
        let scene = Scene::settled(3);
        scene.node.set(|node| node.lacks_receipt_calls = lacks_calls);
        let (chain, height) = (&scene.chain, scene.chain.sealed() + 1);
        let mut running = scene.follow(&[]);
        chain.gossip(height, Fork::Winner, &[6]);
        chain.execute(height, Fork::Winner, &[7]);
        if lacks_calls {
            chain.finalize();
        }
        let sql = format!("SELECT source, count(*) FROM known_receipt WHERE height = {height} GROUP BY 1");
        scene.await_answer(&mut running, &sql, expected);
        chain.seal(height);
        chain.seal(chain.finalized());
        scene.await_heads(&mut running);
        assert_eq!(scene.query(&sql), expected);
    }
}

#[test]
fn every_finalized_block_has_its_collections_and_the_last_full_height_waits_for_a_missing_one() {
    let scene = Scene::settled(4);
    let (chain, backup) = (&scene.chain, MockNode::new(&scene.chain));
    let first_new = chain.finalized() + 1;
    scene.node.set(|node| node.missing_collections = first_new + 2..u64::MAX);
    backup.set(|node| node.wrong_collections = first_new + 2..u64::MAX);
    let mut running = scene.follow(&["--access", &backup.url()]);
    (0..8).for_each(|_| _ = chain.finalize());
    scene.await_heads(&mut running);
    let collections = (chain.root()..=chain.finalized()).flat_map(|height| {
        chain
            .block(height)
            .guarantees
            .into_iter()
            .map(move |it| format!("{height}|{}", encode(it.collection_id)))
    });
    let sql = "SELECT height, encode(hash, 'hex') FROM finalized_collection ORDER BY height, index";
    assert_eq!(scene.query(sql), lines(collections));

    let lacking = (first_new + 2..).find(|&height| !chain.block(height).guarantees.is_empty()).unwrap();
    running.wait_until("the second node is asked again and again", |_| {
        backup.calls("GetFullCollectionByID") > 40
    });
    await_metric(&mut running, "flow_last_full_height", lacking - 1);
    scene.await_answer(&mut running, "SELECT last_full FROM heights", lacking - 1);
    backup.set(|node| node.wrong_collections = 0..0);
    scene.await_answer(&mut running, "SELECT last_full FROM heights", chain.finalized());
    await_metric(&mut running, "flow_last_full_height", chain.finalized());
}

#[test]
fn timing_is_recorded_for_each_user_transaction_that_was_finalized_while_we_watched() {
    let scene = Scene::settled(5);
    let (chain, mut running) = (&scene.chain, scene.follow(&[]));
    let counter = |step| format!("flow_block_time_to_{step}_seen_seconds_count");
    let watched = chain.finalize()..=[(); 3].map(|()| chain.finalize())[2];
    let totals = chain.totals_of(watched.clone());
    let users = totals.transactions - totals.system_transactions;
    assert!(users > 0);
    await_metric(&mut running, &counter("finalized"), users);
    assert_eq!(metric(&running, &counter("executed")), Some(0.0));
    (chain.sealed() + 1..=*watched.end()).for_each(|height| chain.execute(height, Fork::Winner, &[0]));
    await_metric(&mut running, &counter("executed"), users);
    assert_eq!(metric(&running, &counter("sealed")), Some(0.0));
    chain.seal(*watched.end());
    scene.await_heads(&mut running);
    assert_eq!(metric(&running, &counter("sealed")), Some(users as f64));
    let sql = "SELECT count(*), bool_and(block_time = b.time AND finalized_seen_at < executed_seen_at
                   AND executed_seen_at < sealed_seen_at AND sealed_seen_at < now() AT TIME ZONE 'UTC')
               FROM tx_timing JOIN tx ON tx.id = tx_id JOIN block b USING (height)";
    assert_eq!(scene.query(sql), format!("{users}|t"));
}
