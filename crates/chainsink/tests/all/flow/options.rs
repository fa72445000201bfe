//! `--from-height`, `--events` and `--access`.

use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, DEPOSITED, Fork, Spec};

use super::support::{Scene, lines};

#[test]
fn from_height_starts_an_empty_database_and_never_leaves_a_gap() {
    let scene = Scene::new(1, 60);
    let from = |height: u64| scene.once().option("--from-height", height);
    from(999).is_refused("no node serves block 999", "--access");
    scene.once().args(["--stop-at-height", "10"]).is_refused("below the first block", "higher");
    from(5000).is_refused("past the newest block", "lower height");
    from(1020).args(["--stop-at-height", "1010"]).is_refused("below --from-height", "higher");
    from(1020).args(["--stop-at-height", "1030"]).succeeds();
    from(1040).is_refused("would leave a gap", "--resync-from-genesis");
    assert!(from(1020).succeeds().stderr.contains("--from-height changes nothing"));
    let (sealed, totals) = (scene.chain.sealed(), scene.chain.totals_of(1020..=scene.chain.sealed()));
    let found = scene.query("SELECT min(height), max(height), count(*), sum(tx_count) FROM block");
    assert_eq!(found, format!("1020|{sealed}|{}|{}", totals.blocks, totals.transactions));
    scene.command(&["verify"]).succeeds();
}

#[test]
fn a_node_that_joined_late_is_loaded_from_its_own_root() {
    let scene = Scene::new(2, 40);
    scene.node.set(|node| node.root_height = Some(1025));
    assert!(scene.once().succeeds().stderr.contains("starting at the node's root, block 1025"));
    let transactions = scene.chain.totals_of(1025..=scene.chain.sealed()).transactions;
    assert_eq!(scene.query("SELECT min(height), count(*) FROM tx"), format!("1025|{transactions}"));
}

#[test]
fn a_node_that_lacks_the_collections_of_its_root_is_loaded_from_just_after() {
    let scene = Scene::new(2, 40);
    let root = (1015..).find(|&height| !scene.chain.block(height).guarantees.is_empty()).unwrap();
    scene.node.set(|node| {
        (node.root_height, node.missing_collections, node.lacks_execution_data) =
            (Some(root), root..root + 1, true);
    });
    assert!(scene.once().succeeds().stderr.contains(&format!("starting at block {}, since", root + 1)));
    assert_eq!(scene.query("SELECT min(height) FROM block"), (root + 1).to_string());
}

#[test]
fn events_are_filtered_as_the_database_remembers() {
    let scene = Scene::settled(3);
    let (chain, patterns) =
        (&scene.chain, ["--events", "*.TokensDeposited", "--events", "A.f8d6e0586b0a20c7.EVM"]);
    scene
        .once()
        .args(["--events", "FlowToken"])
        .is_refused("can match no event", "A.1654653399040a61.FlowToken");
    scene.once().args(patterns).succeeds();
    scene
        .once()
        .args(["--events", "flow"])
        .is_refused("this database keeps the events", "--resync-from-genesis");
    assert!(scene.command(&["status"]).succeeds().stdout.contains("--events *.TokensDeposited,A.f8d6"));

    let mut running = scene.follow(&[]);
    (0..10).for_each(|_| _ = chain.finalize());
    chain.seal(chain.finalized());
    chain.execute(chain.sealed() + 1, Fork::Rival(1), &[4, 5]);
    scene.await_heads(&mut running);
    let kept = [DEPOSITED, "A.f8d6e0586b0a20c7.EVM.BlockExecuted"];
    let shown = format!("SELECT bool_and(type IN ('{}')) FROM provisional_event", kept.join("', '"));
    scene.await_answer(&mut running, &shown, "t");
    let totals = chain.totals();
    let expected = kept.map(|kind| format!("{kind}|{}", totals.events_by_type[kind]));
    assert_eq!(scene.query("SELECT type, count(*) FROM tx_event GROUP BY 1 ORDER BY 1"), lines(expected));
    assert_eq!(scene.query("SELECT count(*) FROM tx"), totals.transactions.to_string());
}

#[test]
fn execution_data_comes_from_its_own_server_if_one_is_named() {
    let scene = Scene::new(4, 30);
    let data = MockNode::new(&scene.chain);
    scene.once().option("--execution-data", data.url()).succeeds();
    assert_eq!([scene.node.calls("GetExecutionData"), data.calls("GetBlock")], [0, 0]);
    assert_eq!(scene.query("SELECT count(*) FROM tx_event"), scene.chain.totals().events.to_string());
}

#[test]
fn wrong_nodes_are_refused_and_passwords_are_never_shown() {
    let scene = Scene::new(5, 20);
    let at = |url: &str| scene.command(&["sync", "flow", "--once", "--access", url]);
    let testnet = MockNode::new(&Chain::new(Spec { chain_id: "flow-testnet", ..Spec::new(5) }).grown(20));
    let twin = MockNode::new(&Chain::new(Spec::new(6)).grown(40));
    let with_login = scene.node.url().replace("://", "://reader:hunter2@");
    scene.once().option("--access", testnet.url()).is_refused("is a node of flow-testnet", "one network");
    let mut said = at(&with_login).succeeds().stderr;
    let before = scene.digests();
    at(&testnet.url()).is_refused("this database holds emulator", "another database");
    at(&twin.url()).is_refused("does not follow", "--access");
    said += &at(&format!("{with_login}/hunter2")).is_refused("has a path", "HOST:PORT").stderr;
    scene.node.stop();
    said += &at(&with_login).is_refused("GetNetworkParameters failed", "check the address").stderr;
    assert!(!said.contains("hunter2"), "{said}");
    assert_eq!(scene.digests(), before);
}
