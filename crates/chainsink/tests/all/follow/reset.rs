//! `chainsink reset`, and the database that a refused first run has created.

use chainsink_testkit::cardano::Network;
use chainsink_testkit::postgres::psql;

use crate::support::assert_says;
use crate::support::cardano::sample::{NETWORK, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};

/// All that the server did not make by itself.
const OBJECTS: &str = "SELECT string_agg(name, ' ' ORDER BY name) FROM (
    SELECT oid, relname::text FROM pg_class UNION ALL SELECT oid, nspname::text FROM pg_namespace
    UNION ALL SELECT oid, typname::text FROM pg_type WHERE typtype <> 'c' AND typelem = 0
) AS objects (oid, name) WHERE oid >= 16384 AND name !~ '^pg_'";

#[test]
fn it_says_what_would_go_and_without_a_yes_removes_nothing() {
    let scene = Scene::holding(up_to(100));
    let said = scene.command(&["reset"]).is_refused("nothing was removed", "--yes").stderr;
    [scene.database.name(), "holds cardano", " MB"].iter().for_each(|fact| assert_says(&said, fact));
    scene
        .database
        .query("CREATE VIEW my_events AS TABLE chainsink.event; CREATE TABLE my_archive () INHERITS (tx)");
    let said = scene.command(&["reset", "--yes"]).is_refused("my_events", "terminal").stderr;
    assert_says(&said, "my_archive");
    scene.database.query("DROP TABLE my_archive");
    scene.assert_holds(up_to(100));
}

#[test]
fn it_removes_all_of_ours_even_with_drift_and_nothing_of_the_users() {
    let scene = Scene::holding(up_to(100));
    scene.database.query("CREATE TABLE my_notes AS SELECT 7::lovelace AS amount; DROP TABLE withdrawal");
    assert_says(&scene.command(&["reset", "--yes"]).succeeds().stderr, scene.database.name());
    assert_eq!(scene.database.query(OBJECTS), "lovelace my_notes");
    assert_says(&scene.command(&["reset", "--yes"]).succeeds().stderr, "nothing to remove");

    scene.sync().files(&scene.files(up_to(100))).succeeds();
    assert_eq!(scene.database.query("TABLE my_notes; DROP TABLE my_notes"), "7");
    scene.assert_holds(up_to(100));
    scene.command(&["reset", "--yes"]).succeeds();
    assert_eq!(scene.database.query(OBJECTS), "");
}

#[test]
fn it_is_the_only_way_from_one_network_to_another() {
    let scene = Scene::new();
    let other =
        Network { seed: 99, ..NETWORK.clone() }.write_config(&scene.chainsink.home().join("other")).unwrap();
    let sync = scene.command(&["sync", "cardano", "--once"]).arg("--node-config").arg(other);
    sync.node(&Node::new(&[]), Via::Peer).succeeds();

    let node = Node::new(up_to(100));
    scene
        .once(&node, Via::Peer)
        .arg("--resync-from-genesis")
        .is_refused("this database holds", "chainsink reset");
    scene.command(&["reset", "--yes"]).succeeds();
    scene.once(&node, Via::Peer).succeeds();
    scene.assert_holds(up_to(100));
}

#[test]
fn a_first_run_that_is_refused_takes_the_database_that_it_created_with_it() {
    let scene = Scene::new();
    let (server, name) = (scene.database.server(), format!("{}_new", scene.database.name()));
    let exists = || {
        psql(server, "postgres", &format!("SELECT count(*) FROM pg_database WHERE datname = '{name}'"))
            .unwrap()
    };
    let other =
        Network { seed: 99, ..NETWORK.clone() }.write_config(&scene.chainsink.home().join("other")).unwrap();
    let sync = |config| {
        let sync =
            scene.chainsink.command(["sync", "cardano", "--once"]).option("--database", server.url(&name));
        sync.arg("--node-config").arg(config)
    };
    sync(&other)
        .files(&scene.files(up_to(100)))
        .args(["--without", "utxo,ledger"])
        .is_refused("genesis", "network");
    assert_eq!(exists(), "0");
    sync(&scene.config).args(["--socket-path", "mistyped"]).is_refused("mistyped", "");
    assert_eq!(exists(), "0");
}
