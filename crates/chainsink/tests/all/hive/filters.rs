//! Filters, a first block and pruning: each leaves a part of what a full load has.

use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::hive::node::MockNode;
use chainsink_testkit::hive::{Chain, kind};

use super::support::Scene;

const BLOCKS: &str = "SELECT * FROM hive.blocks_view";
const ACCOUNTS: &str = "SELECT * FROM hive.accounts_view ORDER BY id";

/// The rows that belong to the operations `o` that meet a condition, and the histories of the accounts `a` that do.
fn rows(scene: &Scene, operations: &str, accounts: &str) -> String {
    scene.database.query(&format!(
        "CREATE TEMP VIEW tracked AS SELECT id FROM hive.accounts_view a WHERE {accounts};
         CREATE TEMP TABLE kept AS SELECT * FROM hive.operations_view o WHERE {operations};
         CREATE TEMP TABLE carriers AS SELECT * FROM hive.transactions_view
             WHERE (block_num, trx_in_block) IN (SELECT block_num, trx_in_block FROM kept);
         TABLE kept ORDER BY id;
         TABLE carriers ORDER BY 1, 2;
         SELECT * FROM hive.transactions_multisig_view WHERE trx_hash IN (SELECT trx_hash FROM carriers) ORDER BY 1, 2;
         SELECT * FROM hive.applied_hardforks_view WHERE hardfork_vop_id IN (SELECT id FROM kept) ORDER BY 1;
         SELECT * FROM hive.account_operations_view
         WHERE account_id IN (TABLE tracked) AND operation_id IN (SELECT id FROM kept) ORDER BY 1, 3"
    ))
}

#[track_caller]
fn assert_has(scene: &Scene, expected: &str) {
    let found = all_rows(scene);
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.lines().count(), expected.lines().count());
    assert!(expected.lines().count() > 10);
}

fn all_rows(scene: &Scene) -> String {
    scene.database.query(
        "TABLE hive.operations_view ORDER BY id; TABLE hive.transactions_view ORDER BY 1, 2;
         TABLE hive.transactions_multisig_view ORDER BY 1, 2; TABLE hive.applied_hardforks_view ORDER BY 1;
         TABLE hive.account_operations_view ORDER BY 1, 3",
    )
}

/// Loads with the flags, then goes on without them, through a restart and a fork.
fn load_roughly(chain: &Chain, flags: &[&str]) -> Scene {
    let (scene, height) = (Scene::new(), chain.height());
    let node = MockNode::new(&chain.fork_at(height - 8, 1).grown(5, 6).blocks);
    node.trail_irreversible_by(10);
    scene.once(&node).args(flags).option("--stop-at-height", 20).succeeds();
    // As after a crash during the first load: keys are read back all at once.
    scene.database.query("UPDATE chainsink.state SET stage = 'loading'");
    scene.once(&node).succeeds();
    node.switch_to(&chain.blocks);
    scene.once(&node).succeeds();
    assert_eq!(scene.rollbacks(), [height - 8]);
    scene.command(&["verify"]).succeeds();
    scene
}

#[test]
fn filters_keep_ids_and_sequence_numbers_and_all_blocks_and_accounts() {
    let chain = Chain::new(11, 50, 6);
    let full = Scene::holding(&chain.blocks);
    let cases: [(&[&str], &str, &str); 3] = [
        (
            &["--track-account-range=i,miners", "--track-account-range=steem"],
            "true",
            r#"name COLLATE "C" BETWEEN 'i' AND 'miners' OR name = 'steem'"#,
        ),
        (
            &["--track-operations=transfer_operation,account_create", "--track-operations=hardfork"],
            "op_type_id IN (2, 9, 60)",
            "true",
        ),
        (
            &[r#"--track-body-operations=vote_operation="weight":1\d*\}$"#, "--track-account-range=i,z"],
            "op_type_id = 0 AND body -> 'value' ->> 'weight' LIKE '1%'",
            r#"name COLLATE "C" BETWEEN 'i' AND 'z'"#,
        ),
    ];
    for (flags, operations, accounts) in cases {
        let scene = load_roughly(&chain, flags);
        let impacts = "id IN (SELECT operation_id FROM hive.account_operations_view WHERE account_id IN (TABLE tracked))";
        assert_has(&scene, &rows(&full, &format!("{operations} AND {impacts}"), accounts));
        assert!(all_rows(&scene).len() < all_rows(&full).len(), "{flags:?}");
        let whole = format!("{BLOCKS} ORDER BY num; {ACCOUNTS}");
        assert_eq!(scene.database.query(&whole), full.database.query(&whole));
    }
}

#[test]
fn before_the_first_block_only_accounts_are_kept_and_histories_count_from_it() {
    let chain = Chain::new(12, 50, 6);
    let (full, scene) = (Scene::holding(&chain.blocks), load_roughly(&chain, &["--first-block=30"]));
    scene.command(&["rollback", "--to-height=15"]).is_refused("starts at block 30", "at most");
    let whole = format!("{BLOCKS} WHERE num >= 30 ORDER BY num; {ACCOUNTS}");
    assert_eq!(scene.database.query(&whole), full.database.query(&whole));
    assert_eq!(scene.database.query("SELECT min(num) FROM hive.blocks_view"), "30");
    full.database.query(
        "DELETE FROM hafd.account_operations WHERE operation_id >> 32 < 30;
         ALTER TABLE hafd.account_operations DROP CONSTRAINT account_operations_key;
         UPDATE hafd.account_operations h SET account_op_seq_no = account_op_seq_no
             - (SELECT min(account_op_seq_no) FROM hafd.account_operations WHERE account_id = h.account_id)",
    );
    assert_has(&scene, &rows(&full, "block_num >= 30", "true"));
}

#[test]
fn before_the_first_block_only_creations_are_fetched_and_none_may_be_missing() {
    let chain = Chain::new(14, 50, 10);
    let load = |node: &MockNode| {
        let scene = Scene::new();
        scene.once(node).arg("--first-block=40").succeeds();
        scene
    };
    let node = MockNode::new(&chain.blocks);
    let scene = load(&node);
    assert!(node.history_calls().iter().all(|call| call.is_filtered || call.blocks.start >= 40));
    assert_eq!(scene.database.query(ACCOUNTS), Scene::holding(&chain.blocks).database.query(ACCOUNTS));
    node.shorten_pages(9, 3);
    assert_same(&digests(&load(&node).database), &digests(&scene.database));

    let node = MockNode::new(&chain.blocks);
    node.omit(|block, each| (2..40).contains(&block.number) && each.kind == kind::ACCOUNT_CREATED.id);
    Scene::new().once(&node).arg("--first-block=40").is_refused("lacks one account_created", "unfiltered");
    node.omit(|block, _| block.number == 12);
    Scene::new().once(&node).arg("--first-block=40").is_refused("block 12 lacks", "unfiltered");
}

#[test]
fn pruning_keeps_the_last_irreversible_blocks_and_sets_a_floor() {
    let chain = Chain::new(13, 60, 6);
    let (full, scene) = (Scene::holding(&chain.blocks), load_roughly(&chain, &["--prune-blocks=15"]));
    let range = "SELECT min(num), max(num), hive.app_get_irreversible_block() FROM hive.blocks_view";
    assert_eq!(scene.database.query(range), "36|60|50");
    assert_has(&scene, &rows(&full, "block_num > 35", "true"));
    assert_eq!(scene.database.query(ACCOUNTS), full.database.query(ACCOUNTS));
    assert_eq!([&scene.status()["rollback_floor"], &scene.status()["tables"]["blocks"]["rows"]], [35, 25]);

    let (before, node) = (digests(&scene.database), MockNode::new(&chain.blocks));
    node.trail_irreversible_by(10);
    scene.command(&["rollback", "--to-height=34"]).is_refused("are pruned", "that block at most");
    scene.command(&["rollback", "--to-height=35"]).succeeds();
    scene.once(&node).succeeds();
    assert_same(&digests(&scene.database), &before);

    let node = MockNode::new(&chain.grown(2, 6).blocks);
    node.trail_irreversible_by(10);
    scene.once(&node).arg("--prune-blocks=2").succeeds();
    assert_eq!(scene.database.query(range), "51|62|52");
}

#[test]
fn filters_that_make_no_sense_or_differ_from_the_databases_are_refused() {
    let (scene, node) = (Scene::new(), MockNode::new(&Chain::new(14, 5, 1).blocks));
    for (flag, cause, way_out) in [
        ("--track-operations=votes", "no operation \"votes\"", "transfer_operation"),
        ("--track-account-range=z,a", "no range of account names", "alice,bob"),
        ("--track-body-operations=vote", "has no =", "TYPE=REGEX"),
        ("--track-body-operations=vote=(", "unclosed group", "TYPE=REGEX"),
    ] {
        scene.once(&node).arg(flag).is_refused(cause, way_out);
    }
    scene.once(&node).arg("--track-operations=vote,transfer").succeeds();
    scene.once(&node).arg("--track-operations=transfer,vote").succeeds();
    scene
        .once(&node)
        .arg("--track-operations=vote")
        .is_refused("with --track-operations", "--resync-from-genesis");
    scene.once(&node).arg("--prune-blocks=1").is_refused("without --prune-blocks", "--resync-from-genesis");
    scene.once(&node).args(["--prune-blocks=1", "--resync-from-genesis"]).succeeds();
    let kept = serde_json::json!({"network": "mirrornet", "prune_blocks": 1, "track_operations": ["vote", "transfer"]});
    assert_eq!(scene.status()["layout"], kept);

    scene.command(&["reset", "--yes"]).succeeds();
    let left = "SELECT count(*) FROM pg_namespace WHERE nspname IN ('hafd', 'hive', 'chainsink')";
    assert_eq!(scene.database.query(left), "0");
    scene.once(&node).succeeds();
    assert_eq!(scene.status()["layout"], serde_json::json!({"network": "mirrornet"}));
}
