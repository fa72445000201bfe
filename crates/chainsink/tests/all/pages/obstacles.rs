//! Where pages cannot be written, the load goes by `COPY`, and one line says why.

use std::fs;

use chainsink_testkit::command::Invocation;
use chainsink_testkit::outside::skip;

use super::support::{Hold, PUBLISHED, Private, SAMPLE, Step};
use crate::faults::support::disk::SmallDisk;
use crate::faults::support::server::start_light;
use crate::support::{assert_says, chainsink};

#[track_caller]
fn assert_goes_by_copy(load: Invocation, reason: &str) {
    let log = load.succeeds().stderr;
    assert_eq!(log.matches("by COPY").count(), 1, "{log}");
    assert_says(&log, reason);
    assert!(!log.contains(PUBLISHED), "{log}");
}

/// Leaves empty tables and a whole draft.
fn kill_before_publishing(private: &Private) {
    Hold::at(Step::Indexing, private).start(SAMPLE.load(private).args(["--checkpoint-seconds", "0"])).kill();
    private.await_no_writer();
}

#[test]
fn the_flag_and_whatever_reads_the_write_ahead_log() {
    let private = SAMPLE.server();
    let load = || SAMPLE.load(&private).args(["--stop-at-height", "3"]);
    let reset = || private.chainsink.command(["reset", "--yes"]).succeeds();
    private.query("CREATE SCHEMA mine; CREATE TABLE mine.keeps_the_database ()");
    assert_goes_by_copy(load().args(["--load-method", "copy"]), "--load-method");
    for (make, unmake, reason) in [
        ("CREATE PUBLICATION mine", "DROP PUBLICATION mine", "a publication"),
        (
            "SELECT pg_create_physical_replication_slot('mine')",
            "SELECT pg_drop_replication_slot('mine')",
            "a replication slot",
        ),
    ] {
        reset();
        private.query(make);
        assert_goes_by_copy(load(), reason);
        private.query(unmake);
    }
}

#[test]
fn a_users_index_trigger_or_column_that_came_while_the_load_was_down() {
    let private = SAMPLE.server();
    private.query("CREATE SCHEMA mine; CREATE TABLE mine.keeps_the_database ()");
    let trigger = "CREATE TRIGGER mine BEFORE UPDATE ON tx FOR EACH ROW
        EXECUTE FUNCTION suppress_redundant_updates_trigger()";
    for (change, reason) in [
        ("CREATE INDEX my_fees ON tx (fee)", "the table tx has an index"),
        (trigger, "the table tx has a trigger"),
        (
            "ALTER TABLE tx ADD mine int; ALTER TABLE tx DROP mine",
            "the columns of the table tx have been changed",
        ),
    ] {
        private.chainsink.command(["reset", "--yes"]).succeeds();
        kill_before_publishing(&private);
        private.query(change);
        assert_goes_by_copy(SAMPLE.load(&private), reason);
        private.query("DROP INDEX IF EXISTS my_fees; DROP TRIGGER IF EXISTS mine ON tx");
        private.assert_holds(&SAMPLE.expected);
    }
}

#[test]
fn a_folder_for_drafts_on_another_mount() {
    let private = SAMPLE.server();
    let drafts = private.draft().parent().unwrap().to_owned();
    fs::create_dir_all(&drafts).unwrap();
    let Some(_disk) = SmallDisk::mount(&drafts) else {
        skip::<()>("this user may not mount a tmpfs, so no hard link fails");
        return;
    };
    assert_goes_by_copy(SAMPLE.load(&private).args(["--stop-at-height", "3"]), "no hard link");
}

#[test]
fn too_little_disk_is_refused_before_the_load() {
    let chainsink = chainsink();
    let Some(disk) = SmallDisk::mount(chainsink.data_dir()) else {
        skip::<()>("this user may not mount a tmpfs, so no disk gets full");
        return;
    };
    let server = start_light(chainsink.data_dir());
    let load = || SAMPLE.world.load(&chainsink, &SAMPLE.files);
    // The tables and the server's log get their room first.
    let private_database = &SAMPLE.world.database;
    server.query("postgres", &format!("CREATE DATABASE {private_database}")).unwrap();
    server.query("postgres", "SELECT pg_switch_wal()").unwrap();
    server.query("postgres", "CHECKPOINT").unwrap();
    disk.fill_but(4 << 20);
    load().is_refused("temporary files included", "--data-dir");
    disk.free();
    assert_says(&load().succeeds().stderr, PUBLISHED);
}
