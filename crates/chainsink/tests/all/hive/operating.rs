//! The choice of virtual operations, odd text, HAF's functions, and the commands around a sync.

use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::hive::node::{MockNode, VIRTUAL_OPS};
use chainsink_testkit::hive::{AssetForm, BlockLog, Chain, Operation, Symbol, Transaction, Value, kind};

use super::support::Scene;

#[test]
fn a_log_alone_needs_the_choice_which_the_database_then_remembers() {
    let (chain, scene) = (Chain::new(21, 40, 4), Scene::new());
    let log = scene.log(&BlockLog::default(), chain.up_to(10));
    scene.sync().is_refused("no source", "--api");
    scene.sync().arg("--block-log").arg(&log).is_refused("no virtual operations", "--no-virtual-ops");
    scene.sync().arg("--block-log").arg(&log).arg("--no-virtual-ops").succeeds();
    scene.sync().arg("--block-log").arg(scene.log(&BlockLog::default(), chain.up_to(15))).succeeds();
    let node = MockNode::new(&chain.blocks);
    scene.once(&node).succeeds();
    assert_eq!((scene.height(), node.calls(VIRTUAL_OPS)), (40, 0));
    assert!(scene.command(&["status"]).succeeds().stdout.contains("--network mirrornet --no-virtual-ops\n"));
    scene.command(&["verify"]).succeeds();

    let full = Scene::holding(&chain.blocks);
    let real =
        "SELECT block_num, trx_in_block, body FROM hive.operations_view WHERE op_type_id < 50 ORDER BY id;
                SELECT account_id, block_num, op_type_id FROM hive.account_operations_view
                WHERE op_type_id < 50 ORDER BY account_id, account_op_seq_no;
                TABLE hive.accounts_view ORDER BY id";
    assert!(scene.database.query(real) == full.database.query(real));
    assert_eq!(scene.database.query("SELECT count(*) FROM hive.operations_view WHERE op_type_id >= 50"), "0");
    full.once(&node).arg("--no-virtual-ops").is_refused("without --no-virtual-ops", "--resync-from-genesis");
    full.sync().arg("--block-log").arg(&log).is_refused("has virtual operations", "--api");
}

#[test]
fn nul_and_invalid_utf8_are_exact_in_the_binary_body_and_replaced_in_json() {
    let (mut chain, memo) = (Chain::new(22, 3, 0), b"a\0b\xff\xc3 \"\\u0000\x01\xf0\x9f\x98\x80");
    let fields = [
        ("from", "initminer".into()),
        ("to", Value::Text(b"no\0\xff\\".to_vec())),
        ("amount", Value::Asset(1, Symbol::Hive)),
        ("memo", Value::Text(memo.to_vec())),
    ];
    let operations = vec![Operation::new(kind::TRANSFER, &["initminer"], fields)];
    chain.push(0, |draft| {
        draft.transactions.push(Transaction { operations, signatures: vec![], form: AssetForm::Nai })
    });
    let (from_node, from_log) = (Scene::holding(&chain.blocks), Scene::new());
    let log = from_log.log(&BlockLog::default(), &chain.blocks);
    from_log.once(&MockNode::new(&chain.blocks)).arg("--block-log").arg(log).succeeds();
    assert_same(&digests(&from_log.database), &digests(&from_node.database));
    from_node.assert_holds(&chain.blocks);
    let query = "SELECT encode(body_binary, 'hex'), body -> 'value' ->> 'memo' FROM hive.operations_view WHERE op_type_id = 2";
    let expected = format!("{}|a\u{fffd}b\u{fffd}\u{fffd} \"\\u0000\x01😀", hex::encode(memo));
    assert!(from_node.database.query(query).ends_with(&expected));
}

#[test]
fn a_field_that_a_later_node_adds_to_a_virtual_operation_is_kept() {
    let mut chain = Chain::new(23, 2, 0);
    let fields = [
        ("producer", "initminer".into()),
        (
            "later",
            Value::Record(vec![("list", Value::List(vec![Value::U64(7), Value::Text(b"\0".to_vec())]))]),
        ),
    ];
    chain.push(0, |draft| draft.closing.push(Operation::new(kind::PRODUCER_MISSED, &["initminer"], fields)));
    let scene = Scene::holding(&chain.blocks);
    let body =
        scene.database.query("SELECT body -> 'value' FROM hive.operations_view ORDER BY id DESC LIMIT 1");
    assert_eq!(body, "{\"later\": {\"list\": [7, \"\u{fffd}\"]}, \"producer\": \"initminer\"}");
}

#[test]
fn hafs_functions_and_views_answer_and_go_by_index() {
    let chain = Chain::new(24, 40, 4);
    let scene = Scene::holding(&chain.blocks);
    let query = |sql: &str| scene.database.query(sql);
    let parts = "SELECT hafd.operation_id_to_block_num(id), hafd.operation_id_to_type_id(id), hafd.operation_id_to_pos(id), id
                 FROM hafd.operation_id(2147483647, 92, 16777215) AS id";
    assert_eq!(query(parts), "2147483647|92|16777215|9223372036854775644");
    assert_eq!(
        query("SELECT hafd.operation_id(803, 64, 0), pg_typeof(body) FROM hive.operations_view LIMIT 1"),
        "3448858738752|jsonb"
    );
    let votes =
        chain.up_to(20).iter().flat_map(|block| &block.operations).filter(|each| each.kind == 0).count();
    assert_eq!(
        query("SELECT block_day, vote_operation FROM hive.block_day_stats_view"),
        format!("0|{votes}")
    );
    assert_eq!(query("SELECT producer_reward_operation FROM hive.block_day_stats_all_ops_view"), "20");
    let by_time = "SELECT hive.convert_to_blocks_range('3', created_at::text),
                       hive.convert_to_block_num(created_at::text) FROM hive.blocks_view WHERE num = 9";
    assert_eq!(query(by_time), "(3,8)|9");
    assert_eq!(query("TABLE hafd.hive_state"), "1|20|f|LIVE|0");
    for (sql, index) in [
        ("hive.operations_view WHERE block_num = 7", "operations_block"),
        ("hive.irreversible_operations_view WHERE op_type_id = 2", "operations_type_block"),
        ("hafd.operations WHERE hafd.operation_id_to_block_num(id) = 7", "operations_block"),
        ("hive.account_operations_view WHERE account_id = 3 AND op_type_id = 2", "account_operations_type"),
        ("hafd.account_operations WHERE operation_id >= 171798691840", "account_operations_newest"),
    ] {
        let plan = query(&format!("SET enable_seqscan = off; EXPLAIN SELECT * FROM {sql}"));
        assert!(plan.contains(index), "{plan}");
    }
}

#[test]
fn rollback_leaves_what_a_shorter_load_has_and_verify_finds_damage() {
    let chain = Chain::new(25, 40, 4);
    let scene = Scene::holding(&chain.blocks);
    let status = scene.status();
    assert_eq!(
        [&status["height"], &status["final_height"], &status["tables"]["blocks"]["rows"]],
        [40, 20, 40]
    );
    assert_eq!([&status["chain"], &status["hash"]], ["hive", &hex::encode(chain.tip().id)]);
    scene.command(&["rollback", "--to-height=12"]).succeeds();
    scene.assert_holds(chain.up_to(12));
    scene.command(&["verify"]).succeeds();

    scene.database.query(
        "DELETE FROM hafd.blocks WHERE num = 5;
         DELETE FROM hafd.account_operations WHERE account_id = 3 AND account_op_seq_no = 1;
         UPDATE hafd.operations SET body = '{}' WHERE id = (SELECT max(id) FROM hafd.operations)",
    );
    let refusal = scene.command(&["verify"]).run();
    for fault in [
        "blocks has 11 rows, but 12",
        "do not follow the block",
        "gap in their sequence",
        "another type",
        "is missing",
    ] {
        assert!(refusal.stderr.contains(fault), "{}", refusal.stderr);
    }
}

#[test]
fn a_real_hafs_database_is_left_alone_and_no_password_is_shown() {
    let (scene, node) = (Scene::new(), MockNode::new(&Chain::new(26, 3, 0).blocks));
    scene.database.query("CREATE SCHEMA hafd; CREATE TABLE hafd.operations (body_binary bytea)");
    scene.once(&node).is_refused("the tables of HAF", "left untouched");
    node.stop();
    let url = node.url().replace("://", "://user:secret@") + "/secret";
    let refusal =
        scene.sync().args(["--once", "--api", &url]).is_refused("the node at http://127.0.0.1", "is up");
    assert!(!refusal.stderr.contains("secret"));
}
