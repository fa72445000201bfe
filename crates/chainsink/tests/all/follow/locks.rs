//! Users' locks never make chainsink hang unseen, and chainsink's never queue their readers.

use crate::support::assert_says;
use crate::support::cardano::sample::{BLOCKS, TIP, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};
use crate::support::gate::{Gate, Moment};
use crate::support::http::{await_health, await_trouble};

const SMALL_BATCHES: [&str; 6] = ["--memory", "64MB", "--jobs", "2", "--connections", "4"];
const OURS: &str = "pg_stat_activity WHERE datname = current_database() AND application_name = 'chainsink'";

#[test]
fn the_log_status_and_health_name_who_blocks_a_sync() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(100)));
    let mut running = scene.follow(&node, Via::Socket);
    let user = scene.database.hold("LOCK TABLE block IN ACCESS EXCLUSIVE MODE");
    node.switch_to(up_to(105));
    let blocker = format!("process {} (LOCK TABLE, idle in transaction)", user.pid);
    await_trouble(&mut running, &blocker);
    running.wait_until("status says so", |_| scene.status()["blocked"].to_string().contains(&blocker));
    assert_says(&scene.command(&["status"]).succeeds().stdout, &blocker);
    assert_says(&running.stderr(), &blocker);

    drop(user);
    scene.await_tip(&mut running, &node);
    await_health(&mut running, 200, |_| true);
    running.wait_until("status says so", |_| scene.status()["blocked"].is_null());
}

#[test]
fn status_names_the_blocker_even_if_our_own_tables_are_locked() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(100)));
    let mut running = scene.follow(&node, Via::Socket);
    let user = scene.database.hold("LOCK TABLE chainsink.cursor");
    node.switch_to(up_to(101));
    await_trouble(&mut running, "LOCK TABLE");
    scene.await_answer(&mut running, "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ 'LOCK'", "t");
    scene.command(&["status"]).is_refused(&format!("process {}", user.pid), "pg_locks");
}

#[test]
fn a_batch_that_waits_for_its_turn_gives_way_to_a_user() {
    let scene = Scene::holding(up_to(100));
    scene.database.query(
        "CREATE SCHEMA mine; CREATE TABLE mine.seen (height int);
         CREATE FUNCTION mine.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO mine.seen VALUES (NEW.block_no); RETURN NULL;
         END $$;
         CREATE TRIGGER my_trigger AFTER INSERT ON block FOR EACH ROW EXECUTE FUNCTION mine.note()",
    );
    // The first batch is held before it has touched the user's table, and the later ones write to that.
    let sync = scene.sync().files(&scene.files(&BLOCKS)).args(SMALL_BATCHES);
    let (gate, mut running) = Gate::hold(sync, &scene.database, Moment::Copying(101));
    let later_batch_waits = "SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
                             WHERE relation = 'mine.seen'::regclass AND datname = current_database() AND state ~ '^idle in'";
    scene.await_answer(&mut running, later_batch_waits, "t");
    scene.database.query("SET lock_timeout = '200s'; CREATE INDEX ON mine.seen (height)");
    gate.open();
    let log = running.wait().success().stderr;
    assert!(!log.contains("will try again"), "{log}");
    gate.remove();
    scene.assert_holds(&BLOCKS);
    let once_each = "SELECT count(*) = (SELECT count(*) FROM block WHERE id > (SELECT id FROM block WHERE block_no = 100)) FROM mine.seen";
    assert_eq!(scene.database.query(once_each), "t");
}

#[test]
fn a_trigger_that_makes_all_batches_want_one_row_does_not_stop_a_catch_up() {
    let scene = Scene::holding(up_to(100));
    scene.database.query(
        "CREATE SCHEMA mine; CREATE TABLE mine.total AS SELECT count(*) AS txs FROM tx;
         CREATE FUNCTION mine.add() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             UPDATE mine.total SET txs = txs + (SELECT count(*) FROM added); RETURN NULL;
         END $$;
         CREATE TRIGGER my_trigger AFTER INSERT ON tx REFERENCING NEW TABLE AS added EXECUTE FUNCTION mine.add()",
    );
    scene.sync().files(&scene.files(&BLOCKS)).args(SMALL_BATCHES).succeeds();
    scene.assert_holds(&BLOCKS);
    assert_eq!(scene.database.query("SELECT txs = (SELECT count(*) FROM tx) FROM mine.total"), "t");
}

#[test]
fn new_readers_are_served_while_our_ddl_waits_for_a_long_query() {
    let unfinished = Scene::killed_at(Moment::Committing(400), &BLOCKS);
    let whole = Scene::holding(up_to(100));
    for (scene, command) in [
        (&unfinished, unfinished.sync().files(&unfinished.files(&BLOCKS))),
        (&whole, whole.command(&["drop", "utxo"])),
    ] {
        let report = scene.database.hold("SELECT FROM tx LIMIT 0 \\g /dev/null\n");
        let mut running = command.spawn();
        running.wait_until("it says who blocks it", |running| {
            running.stderr().contains(&format!("process {}", report.pid))
        });
        // Behind a request that never leaves the queue, this would run into its time-out.
        scene.database.query("SET lock_timeout = '200s'; SELECT count(*) FROM tx");
        drop(report);
        running.wait().success();
    }
    unfinished.assert_holds(&BLOCKS);
}

#[test]
fn our_ddl_gives_way_to_an_index_that_is_built_concurrently_and_waits_for_its_transaction() {
    // This holds the build back until our DDL asks for the table, so the build finds our transaction to be an older one.
    const WRITER: &str = "
        BEGIN; LOCK TABLE tx IN ROW EXCLUSIVE MODE;
        DO $$ BEGIN
            WHILE NOT EXISTS (SELECT FROM pg_locks WHERE relation = 'tx'::regclass AND NOT granted
                              AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
            LOOP PERFORM pg_sleep(0.002); END LOOP;
        END $$;
        COMMIT";
    let scene = Scene::holding(up_to(100));
    let database = &scene.database;
    let await_event = |event: &str| {
        let sql = format!(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = '{event}'"
        );
        while database.query(&sql) == "0" {}
    };
    std::thread::scope(|scope| {
        scope.spawn(|| database.query(WRITER));
        await_event("PgSleep");
        scope.spawn(|| database.query("CREATE INDEX CONCURRENTLY my_index ON tx (size)"));
        await_event("virtualxid");
        scene.command(&["drop", "utxo"]).succeeds();
    });
    assert_eq!(
        database.query("SELECT indisvalid FROM pg_index WHERE indexrelid = 'my_index'::regclass"),
        "t"
    );
    assert_eq!(database.query("SELECT count(*) FROM tx_out"), "0");
}

#[test]
fn a_verify_that_waits_for_one_table_holds_no_other() {
    let scene = Scene::holding(up_to(100));
    let user = scene.database.hold("LOCK TABLE slot_leader");
    let mut running = scene.command(&["verify", "--connections", "1"]).spawn();
    scene.await_answer(
        &mut running,
        &format!("SELECT count(*) FROM {OURS} AND wait_event_type = 'Lock'"),
        "1",
    );
    scene.database.query("BEGIN; LOCK TABLE tx_out, epoch_stake, chainsink.cursor NOWAIT; ROLLBACK");
    drop(user);
    running.wait().success();
}

#[test]
fn a_sync_that_loses_only_the_writers_lock_takes_it_again() {
    const HOLDER: &str =
        "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted
                          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(100)));
    let mut running = scene.follow(&node, Via::Socket);
    let holder = scene.database.query(HOLDER);
    scene.database.query(&format!("SELECT pg_terminate_backend({holder})"));
    running.wait_until("it has noticed", |running| running.stderr().contains("the writer's lock is lost"));
    node.switch_to(up_to(TIP));
    scene.await_tip(&mut running, &node);
    scene.command(&["rollback", "--to-height", "1"]).is_refused("another chainsink", "stop it");
    scene.assert_holds(up_to(TIP));
}
