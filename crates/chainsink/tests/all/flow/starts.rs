//! A short restart, a long downtime and first indexing, which no flag tells apart.

use chainsink_testkit::command::assert_same;
use chainsink_testkit::flow::Fork;

use super::support::{Scene, await_metric, metric};

const BY_HEIGHT: &str = "loading sealed results by height";

#[test]
fn after_a_short_restart_live_results_flow_at_once() {
    let scene = Scene::settled(1);
    let (chain, height) = (&scene.chain, scene.chain.sealed() + 1);
    chain.execute(height, Fork::Rival(1), &[4, 5]);
    let mut running = scene.follow(&[]);
    scene.await_answer(&mut running, "SELECT DISTINCT height FROM provisional_tx", height);
    running.kill();

    chain.seal(height);
    chain.execute(height + 1, Fork::Winner, &[0, 1]);
    let mut running = scene.follow(&[]);
    scene.await_answer(&mut running, "SELECT DISTINCT height FROM provisional_tx", height + 1);
    let said = running.interrupt().success().stderr;
    assert!(said.contains("taking live results") && !said.contains(BY_HEIGHT), "{said}");
    assert_same(&scene.digests(), &scene.straight_load());
}

#[test]
fn first_indexing_and_a_long_downtime_stay_within_the_bound_and_end_live() {
    let scene = Scene::new(2, 0);
    let chain = &scene.chain;
    for _ in 0..2 {
        chain.grow(200);
        // The block at which it is stuck holds the forest full for as long as the test likes.
        let stuck = (chain.finalized() - 150..).find(|&at| !chain.block(at).guarantees.is_empty()).unwrap();
        scene.node.set(|node| node.wrong_collections = stuck..stuck + 1);
        let mut running = scene.sync().args(["--listen", "0", "--forest-blocks", "16"]).spawn();
        await_metric(&mut running, "height", stuck - 1);
        await_metric(&mut running, "flow_forest_blocks", 16);
        let asked = scene.node.calls("GetBlockByHeight");
        running.wait_until("it says what it waits for", |it| {
            it.stderr().contains(&format!("waiting for block {stuck}"))
        });
        assert_eq!(scene.node.calls("GetBlockByHeight"), asked);
        assert_eq!([metric(&running, "flow_live"), metric(&running, "healthy")], [Some(0.0); 2]);

        scene.node.set(|node| node.wrong_collections = 0..0);
        scene.await_heads(&mut running);
        await_metric(&mut running, "flow_live", 1);
        await_metric(&mut running, "healthy", 1);
        assert!(running.interrupt().success().stderr.contains(BY_HEIGHT));
    }
    assert_same(&scene.digests(), &scene.straight_load());
}

#[test]
fn history_is_loaded_in_batches_before_the_indexes_and_its_results_come_with_its_blocks() {
    let scene = Scene::new(3, 400);
    let said = scene.once().succeeds().stderr;
    let (loaded, indexed) = said.split_once("indexed and analysed").unwrap();
    assert!(!loaded.contains("following the chain"), "{said}");
    assert!(indexed.contains(&format!("following the chain from block {}", scene.chain.sealed())), "{said}");
    assert!(scene.query("SELECT count(*) FROM chainsink.event").parse::<u64>().unwrap() < 200);
    assert!(scene.node.calls("GetExecutionResultForBlockID") < 10, "{:?}", scene.node.calls_by_method());
}
