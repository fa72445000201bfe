//! A dump, a base backup and a replica each hold all that a sync needs. Every copy starts with no cache.

use std::fs::File;
use std::io::Write;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::Running;
use chainsink_testkit::postgres::TcpServer;
use serde_json::Value;

use super::support::gate;
use super::support::plan::Phase;
use super::support::scenario::{K, Node};
use super::support::server::{Contents, base_backup, start_light, tool};
use super::support::session::Session;
use super::support::world::World;
use crate::support::{chainsink, run};

#[track_caller]
fn await_true(running: &mut Running, server: &PrivateServer, world: &World, query: &str) {
    let mut session = Session::new(server, &world.database);
    running.wait_until(query, |_| session.try_query(query).is_ok_and(|answer| answer == "t"));
}

/// Returns the URL of the copy, on the server `to`.
fn dump_and_restore(world: &World, from: &PrivateServer, to: &PrivateServer) -> String {
    let (dump, url) = (tempfile::NamedTempFile::new().unwrap(), to.url("restored"));
    run(tool(from, "pg_dump")
        .args(["--format=custom", &from.url(&world.database), "--file"])
        .arg(dump.path()));
    Session::new(to, "postgres").query("CREATE DATABASE restored TEMPLATE template0 ENCODING 'UTF8'");
    run(tool(to, "pg_restore")
        .args(["--no-owner", "--exit-on-error", "--jobs=2", "-d", &url])
        .arg(dump.path()));
    url
}

#[test]
fn a_dump_and_a_base_backup_of_a_running_sync_go_on_elsewhere_through_a_fork() {
    let (mut world, original, elsewhere) = (World::new(1, 1_000), chainsink(), chainsink());
    let server = start_light(original.data_dir());
    let mut running = world.sync(&original, None, true).spawn();
    await_true(&mut running, &server, &world, &world.is_at_tip());

    base_backup(&server, &server.url(&world.database), &[], elsewhere.data_dir());
    let other = TcpServer::start();
    let restored = dump_and_restore(&world, &server, other.server());
    world.fork(K);
    world.grow(30);
    let expected = world.straight_load(&server);

    world.sync(&chainsink(), None, false).option("--database", restored).arg("--once").succeeds();
    Contents::of(other.server(), "restored").assert_same(&expected);

    let log = world.sync(&elsewhere, None, true).arg("--once").succeeds().stderr;
    assert!(log.contains("following on with what is new"), "{log}");
    Contents::of(&PrivateServer::start(elsewhere.data_dir()).unwrap(), &world.database)
        .assert_same(&expected);
}

#[test]
fn a_dump_of_an_unfinished_load_is_finished_elsewhere_from_files_or_from_a_node() {
    let (world, original) = (World::new(2, 1_000), chainsink());
    let (server, other) = (start_light(original.data_dir()), TcpServer::start());
    let (history, expected) = (world.blocks.len() - K as usize, world.straight_load(&server));
    Session::new(&server, "postgres").query(&format!("CREATE DATABASE {}", world.database));
    Session::new(&server, &world.database).query(&format!(
        "{}; {}",
        gate::INSTALL,
        gate::allow(Phase::Loading, history as u64 - 1)
    ));
    let files = world.files(history);
    let mut running = world.sync(&original, Some(&files), true).args(["--load-method", "copy"]).spawn();
    let is_held = format!(
        "SELECT bool_and(horizon IS NOT NULL) AND EXISTS ({}) FROM chainsink.cursor",
        gate::held(Phase::Loading)
    );
    await_true(&mut running, &server, &world, &is_held);

    for files in [Some(&*files), None] {
        let restored = dump_and_restore(&world, &server, other.server());
        Session::new(other.server(), "restored").query("DROP SCHEMA gate CASCADE");
        let log = world
            .sync(&chainsink(), files, false)
            .option("--database", restored)
            .arg("--once")
            .succeeds()
            .stderr;
        assert!(log.contains("resuming an unfinished load"), "{log}");
        Contents::of(other.server(), "restored").assert_same(&expected);
        other.admin("DROP DATABASE restored WITH (FORCE)");
    }
}

#[test]
fn a_streaming_replica_holds_the_same_rows_and_takes_a_sync_only_once_promoted() {
    let (mut world, primary, standby) = (World::new(3, 1_000), TcpServer::start(), chainsink());
    primary.admin("CREATE ROLE copier LOGIN REPLICATION PASSWORD 'secret'");
    let url = format!("postgresql://copier:secret@127.0.0.1:{}/postgres", primary.port());
    let cluster = base_backup(primary.server(), &url, &["--write-recovery-conf"], standby.data_dir());
    // The primary has the port.
    let mut settings = File::options().append(true).open(cluster.join("postgresql.auto.conf")).unwrap();
    writeln!(settings, "listen_addresses = ''").unwrap();
    let replica = PrivateServer::start(standby.data_dir()).unwrap();

    let (writer, url) = (chainsink(), replica.url(&world.database));
    let mut running =
        world.sync(&writer, None, false).option("--database", primary.server().url(&world.database)).spawn();
    await_true(&mut running, &replica, &world, &world.is_at_tip());
    world.fork(K);
    await_true(&mut running, &replica, &world, &world.is_at_tip());
    Contents::of(&replica, &world.database).assert_same(&Contents::of(primary.server(), &world.database));

    let status = writer.command(["status", "--json", "--database", &url]).succeeds().stdout;
    let status: Value = serde_json::from_str(&status).unwrap();
    assert_eq!(status["hash"], hex::encode(world.blocks.last().unwrap().hash));
    world.sync(&writer, None, false).option("--database", &url).is_refused("read-only", "primary");

    running.kill();
    assert_eq!(Session::new(&replica, &world.database).query("SELECT pg_promote()"), "t");
    world.fork(3);
    world.sync(&writer, None, false).option("--database", &url).arg("--once").succeeds();
    Contents::of(&replica, &world.database).assert_same(&world.straight_load(primary.server()));
}
