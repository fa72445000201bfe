//! Logical replication, to a real subscriber on a second server.

use std::fs;
use std::process::Command;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, assert_same, digests_on};
use chainsink_testkit::postgres::{TestDatabase, open_to_its_user, psql};

use crate::support::cardano::sample::{TIP, rival, straight, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};

fn start_publisher(chainsink: &Chainsink) -> PrivateServer {
    let settings =
        PrivateServer::start(chainsink.data_dir()).unwrap().cluster_dir().join("postgresql.auto.conf");
    fs::write(settings, "wal_level = logical\nfsync = off\n").unwrap();
    let server = PrivateServer::start(chainsink.data_dir()).unwrap();
    psql(&server, "postgres", "CREATE DATABASE chain").unwrap();
    server
}

/// Copies the tables' definitions as they are now, and subscribes to the publication `reports`.
fn subscribe(publisher: &PrivateServer) -> TestDatabase {
    open_to_its_user(publisher);
    let (subscriber, url) = (TestDatabase::new(), publisher.url("chain"));
    let mut dump = Command::new(publisher.installation().program("pg_dump"));
    let dump = dump.args(["--schema-only", "--no-publications", &url]).output().unwrap();
    subscriber.query(str::from_utf8(&dump.stdout).unwrap());
    subscriber.query(&format!("CREATE SUBSCRIPTION reports CONNECTION '{url}' PUBLICATION reports"));
    // Or each of the tables would wait for seconds before it is copied.
    subscriber.query("ALTER SYSTEM SET wal_retrieve_retry_interval = '20ms'; SELECT pg_reload_conf()");
    subscriber
}

#[test]
fn a_publication_stops_no_load_fork_or_rollback_and_its_subscriber_ends_with_equal_rows() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
    let publisher = start_publisher(&scene.chainsink);
    let command = |args: &[&str]| scene.chainsink.command(args).option("--database", publisher.url("chain"));
    let sync = || {
        command(&["sync", "cardano", "--once"])
            .arg("--node-config")
            .arg(&scene.config)
            .node(&node, Via::Socket)
    };
    // From a node, a first load updates rows of tables that have no keys yet.
    psql(&publisher, "chain", "CREATE PUBLICATION reports FOR ALL TABLES").unwrap();
    sync().args(["--memory", "64MB"]).option("--stop-at-height", TIP - 100).succeeds();
    let subscriber = subscribe(&publisher);

    sync().succeeds();
    command(&["rollback"]).option("--to-height", TIP - 60).succeeds();
    sync().succeeds();
    psql(
        &publisher,
        "chain",
        "UPDATE tx_metadata SET key = 0; DELETE FROM reward WHERE spendable_epoch = 20",
    )
    .unwrap();
    ["metadata", "ledger"].iter().for_each(|group| _ = command(&["rebuild", group]).succeeds());
    let winner = rival(TIP - 22, TIP + 2);
    node.switch_to(&winner);
    sync().succeeds();

    let expected = straight(&winner).0;
    assert_same(&digests_on(&publisher, "chain"), &expected);
    let cursor = psql(&publisher, "chain", "SELECT hash FROM chainsink.cursor LIMIT 1").unwrap();
    subscriber.query(&format!(
        "SET statement_timeout = '300s';
         DO $$ BEGIN
             WHILE EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')
                 OR NOT EXISTS (SELECT FROM chainsink.cursor WHERE hash = '{cursor}')
             LOOP PERFORM pg_sleep(0.05); END LOOP;
         END $$;
         RESET statement_timeout; DROP SUBSCRIPTION reports"
    ));
    assert_same(&digests_on(subscriber.server(), subscriber.name()), &expected);
}

#[test]
fn tables_that_were_stored_without_a_replica_identity_get_one() {
    let scene = Scene::new();
    let publisher = start_publisher(&scene.chainsink);
    let command = |args: &[&str]| scene.chainsink.command(args).option("--database", publisher.url("chain"));
    command(&["sync", "cardano"])
        .arg("--node-config")
        .arg(&scene.config)
        .files(&scene.files(up_to(TIP)))
        .succeeds();
    let publish =
        "ALTER TABLE reward REPLICA IDENTITY DEFAULT; ALTER TABLE reward_rest REPLICA IDENTITY DEFAULT;
                   CREATE PUBLICATION reports FOR TABLE reward, reward_rest, tx_out (id, value)";
    psql(&publisher, "chain", publish).unwrap();
    command(&["rollback"]).option("--to-height", TIP - 60).succeeds();
    assert_same(&digests_on(&publisher, "chain"), &straight(up_to(TIP - 60)).0);
}
