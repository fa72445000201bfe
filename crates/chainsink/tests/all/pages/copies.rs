//! The files bypass the write-ahead log, and yet no replica or backup ever shows wrong rows.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use chainsink_server::{Installation, PrivateServer};
use chainsink_testkit::command::Chainsink;
use chainsink_testkit::postgres::open_to_its_user;

use super::support::{Hold, PUBLISHED, Private, SAMPLE, Step, assert_went_by_pages};
use crate::faults::support::server::{Contents, base_backup};
use crate::faults::support::session::Session;
use crate::support::{assert_says, chainsink, run};

/// A base backup that will start as a replica.
fn back_up(private: &Private) -> Chainsink {
    let (copy, server) = (chainsink(), &private.server);
    open_to_its_user(server);
    base_backup(server, &server.url("postgres"), &["--write-recovery-conf"], copy.data_dir());
    copy
}

#[track_caller]
fn await_that(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed().as_secs() < 300, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn assert_catches_up(replica: &PrivateServer, private: &Private) {
    let has_replayed =
        format!("SELECT pg_last_wal_replay_lsn() >= '{}'", private.query("SELECT pg_switch_wal()"));
    await_that("the replica has caught up", || replica.query("postgres", &has_replayed).unwrap() == "t");
    Contents::of(replica, &private.database).assert_same(&SAMPLE.expected);
}

#[test]
fn a_backup_from_before_publishing_stops_with_an_error_and_one_from_after_it_is_whole() {
    let private = SAMPLE.server();
    let mut hold = Hold::at(Step::Indexing, &private);
    let before_the_load = back_up(&private);
    let running = hold.start(SAMPLE.load(&private));
    let within_the_transaction = back_up(&private);
    drop(hold);
    assert_went_by_pages(running.wait());

    for copy in [before_the_load, within_the_transaction] {
        let replica = PrivateServer::start(copy.data_dir()).unwrap();
        let log = || fs::read_to_string(copy.data_dir().join("postgres/server.log")).unwrap();
        await_that("the replica gives up", || log().contains("has already been removed"));
        let mut session = Session::new(&replica, &private.database);
        match session.try_query("SELECT count(*) FROM chainsink.cursor WHERE hash IS NOT NULL") {
            Ok(count) => assert_eq!(count, "0"),
            Err(error) => assert_says(&error, "relation \"chainsink.cursor\" does not exist"),
        }
    }
    let copy = back_up(&private);
    assert_catches_up(&PrivateServer::start(copy.data_dir()).unwrap(), &private);
}

#[test]
fn a_replica_that_is_there_from_the_start_or_comes_during_the_load_gets_every_row() {
    for comes_late in [false, true] {
        let private = SAMPLE.server();
        let (copy, mut hold) = (back_up(&private), Hold::at(Step::Indexing, &private));
        let running = comes_late.then(|| hold.start(SAMPLE.load(&private)));
        let replica = PrivateServer::start(copy.data_dir()).unwrap();
        await_that("the replica reads", || private.query("SELECT count(*) FROM pg_stat_replication") == "1");
        drop(hold);
        let log = running.unwrap_or_else(|| SAMPLE.load(&private).spawn()).wait().success().stderr;
        assert_says(&log, "by COPY, since a replica or a backup is reading");
        assert!(!log.contains(PUBLISHED), "{log}");
        private.assert_holds(&SAMPLE.expected);
        assert_catches_up(&replica, &private);
    }
}

#[test]
fn the_manuals_steps_hand_the_cluster_to_another_service() {
    let manual =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/first-load.md")).unwrap();
    let steps = manual.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let (loader, world) = (chainsink(), &SAMPLE.world);
    assert_went_by_pages(world.load(&loader, &world.files(world.blocks.len() - 20)).run());

    let folder = tempfile::tempdir().unwrap();
    let cluster = folder.path().join("cluster");
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", steps])
        .env("DATA_DIR", loader.data_dir())
        .env("PGDATA", &cluster)
        .env("SOCKET_DIR", &cluster);
    run(&mut shell);
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o711)).unwrap();
    let _service = Service::start(&cluster);

    let url = format!("postgresql:///{}?host={}&user=postgres", world.database, cluster.display());
    assert_says(
        &world.load(&loader, &SAMPLE.files).option("--database", &url).succeeds().stderr,
        "following on",
    );
    assert_eq!(loader.command(["verify", "--database", &url]).succeeds().stdout, SAMPLE.expected.verified);
}

/// A server that `pg_ctl` runs, as the owner of its folder.
struct Service<'a>(&'a Path);

impl<'a> Service<'a> {
    fn start(cluster: &'a Path) -> Self {
        let service = Self(cluster);
        run(service.pg_ctl("start").arg("--log").arg(cluster.join("service.log")));
        service
    }

    fn pg_ctl(&self, action: &str) -> Command {
        let mut pg_ctl = Command::new(Installation::find().unwrap().program("pg_ctl"));
        let owner = self.0.metadata().unwrap();
        pg_ctl.args([action, "--pgdata"]).arg(self.0).current_dir(self.0).uid(owner.uid()).gid(owner.gid());
        pg_ctl
    }
}

impl Drop for Service<'_> {
    fn drop(&mut self) {
        let _ = self.pg_ctl("stop").output();
    }
}
