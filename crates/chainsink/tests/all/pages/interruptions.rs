//! Whatever ends a load by pages, and whenever, the next run finishes it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, Invocation, Running};
use chainsink_testkit::hive::{self, BlockLog};
use chainsink_testkit::outside::skip;
use nix::sys::signal::Signal;
use serde_json::Value;

use super::support::{Hold, PUBLISHED, Private, SAMPLE, STEPS, Step, assert_went_by_pages};
use crate::faults::support::server::{Contents, crash, start_light};
use crate::support::{assert_says, chainsink, run};

fn load_with_checkpoints(private: &Private) -> Invocation {
    SAMPLE.load(private).args(["--checkpoint-seconds", "0"])
}

#[track_caller]
fn await_another_checkpoint(running: &mut Running, private: &Private) {
    let manifest = || fs::read(private.draft().join("manifest")).ok();
    let before = manifest();
    running.wait_until("it has made a checkpoint", |running| {
        manifest() != before || running.stderr().contains("finished the files")
    });
}

#[test]
fn a_load_that_is_killed_again_and_again_goes_on_from_its_checkpoints() {
    let private = SAMPLE.server();
    let mut hold = Hold::at(Step::Indexing, &private);
    for signal in [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGKILL, Signal::SIGKILL] {
        let mut running = load_with_checkpoints(&private).spawn();
        await_another_checkpoint(&mut running, &private);
        assert_eq!(running.end_with(signal).status.success(), signal == Signal::SIGTERM);
    }
    assert_eq!(private.query("SELECT count(*) FROM block"), "0");

    let running = hold.start(load_with_checkpoints(&private));
    let status = private.chainsink.command(["status", "--json"]).succeeds().stdout;
    let status: Value = serde_json::from_str(&status).unwrap();
    assert_eq!(status["draft"]["height"], SAMPLE.height);
    drop(hold);
    assert_says(&assert_went_by_pages(running.wait()), "resuming an unfinished load at block");
    private.assert_holds(&SAMPLE.expected);
}

#[test]
fn chainsink_is_killed_at_each_step_of_publishing() {
    let private = SAMPLE.server();
    for step in STEPS {
        let mut hold = Hold::at(step, &private);
        let log = hold.start(load_with_checkpoints(&private)).kill().stderr;
        assert_eq!(log.contains("resuming an unfinished load"), !matches!(step, Step::Indexing), "{log}");
        drop(hold);
        private.await_no_writer();
    }
    // The last commit may have gone through, and then the draft's files are the server's too.
    load_with_checkpoints(&private).succeeds();
    private.assert_holds(&SAMPLE.expected);
}

#[test]
fn the_server_crashes_at_each_step_of_publishing() {
    for step in STEPS {
        let mut private = SAMPLE.server();
        let mut hold = Hold::at(step, &private);
        let running = hold.start(load_with_checkpoints(&private));
        crash(&private.server);
        // The run that saw the crash starts the server again, and publishes the same draft.
        assert_says(&assert_went_by_pages(running.wait()), "resuming an unfinished load");

        private.server = PrivateServer::start(private.chainsink.data_dir()).unwrap();
        crash(&private.server);
        private.server = PrivateServer::start(private.chainsink.data_dir()).unwrap();
        private.assert_holds(&SAMPLE.expected);
    }
}

#[test]
fn a_damaged_draft_is_made_again_and_reset_deletes_one() {
    let private = SAMPLE.server();
    let leave_draft = || {
        Hold::at(Step::Indexing, &private).start(load_with_checkpoints(&private)).kill();
        private.await_no_writer();
    };
    leave_draft();
    private.chainsink.command(["reset", "--yes"]).succeeds();
    assert!(!private.draft().exists());

    leave_draft();
    let files = fs::read_dir(private.draft().join("files")).unwrap().map(|file| file.unwrap().path());
    fs::write(files.max_by_key(|file| file.metadata().unwrap().len()).unwrap(), "").unwrap();
    assert_says(&assert_went_by_pages(SAMPLE.load(&private).run()), "cannot be resumed");
    private.assert_holds(&SAMPLE.expected);
}

#[test]
fn damage_that_the_look_ahead_finds_publishes_nothing_and_the_mended_files_are_loaded_by_pages() {
    let (private, files) = (SAMPLE.server(), SAMPLE.world.files(SAMPLE.world.blocks.len()));
    let mut chunks =
        Vec::from_iter(fs::read_dir(files.join("immutable")).unwrap().map(|file| file.unwrap().path()));
    chunks.retain(|file| file.extension().unwrap() == "chunk" && file.metadata().unwrap().len() > 0);
    chunks.sort();
    let chunk = &chunks[chunks.len() / 2];
    let mut bytes = fs::read(chunk).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(chunk, bytes).unwrap();

    assert!(!SAMPLE.world.load(&private.chainsink, &files).run().status.success());
    assert_went_by_pages(SAMPLE.load(&private).run());
    private.assert_holds(&SAMPLE.expected);
}

#[test]
fn a_bad_block_in_a_log_leaves_the_blocks_before_it_and_the_mended_log_finishes_the_load() {
    let (chain, private) = (hive::Chain::new(4, 50, 3), Private::new("hive_mirrornet"));
    let log = BlockLog::default().write(private.chainsink.home(), chain.blocks.clone()).unwrap();
    let load = |chainsink: &Chainsink| {
        chainsink.command(["sync", "hive", "--no-virtual-ops"]).option("--block-log", log.display())
    };
    let block = chain.blocks[25..].iter().find(|block| !block.transactions.is_empty()).unwrap();
    let (bytes, signature) = (fs::read(&log).unwrap(), block.transactions[0].1[0]);
    let at = bytes.windows(signature.len()).position(|window| window == signature).unwrap();
    flip_bit(&log, at + 9);
    assert_says(
        &load(&private.chainsink).is_refused("merkle root", "restore the block log").stderr,
        PUBLISHED,
    );
    assert_eq!(private.query("SELECT max(num) FROM hafd.blocks"), (block.number - 1).to_string());

    fs::write(&log, bytes).unwrap();
    load(&private.chainsink).succeeds();
    private.assert_holds(&Contents::after(&private.server, load));
}

fn flip_bit(file: &Path, at: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

/// Flips a bit in the middle of the largest file in the folder whose name has this part.
fn damage(folder: &Path, part: &str) {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let named = files.filter(|file| file.file_name().to_str().unwrap().contains(part));
    let (length, file) = named.map(|file| (file.metadata().unwrap().len(), file.path())).max().unwrap();
    flip_bit(&file, length as usize / 2);
}

#[test]
fn damaged_keys_are_made_again() {
    let private = SAMPLE.server();
    let hold = Hold::at(Step::Indexing, &private);
    let mut running = load_with_checkpoints(&private).spawn();
    await_another_checkpoint(&mut running, &private);
    running.kill();
    drop(hold);
    private.await_no_writer();
    let keys = fs::read_dir(private.draft()).unwrap().map(|file| file.unwrap().path());
    for checksum in keys.filter(|file| file.extension().is_some_and(|end| end == "crc")) {
        flip_bit(&checksum.with_extension(""), 1_000);
    }
    let log = assert_went_by_pages(SAMPLE.load(&private).run());
    // A draft that got its last block before the kill needs no keys.
    assert_eq!(log.contains("so its keys are made again"), log.contains("INFO loaded "), "{log}");
    private.assert_holds(&SAMPLE.expected);
}

#[test]
fn a_run_without_the_files_keeps_the_draft_and_damage_to_its_sorted_keys_ends_it() {
    let private = SAMPLE.server();
    Hold::at(Step::Indexing, &private).start(load_with_checkpoints(&private)).kill();
    private.await_no_writer();
    let from_the_node = SAMPLE.world.sync(&private.chainsink, None, true).arg("--once");
    from_the_node.is_refused("an unfinished load from files", "--load-method copy");

    damage(&private.draft().join("files"), ".spool");
    assert_says(&SAMPLE.load(&private).succeeds().stderr, "the load starts again, by COPY");
    private.assert_holds(&SAMPLE.expected);
}

/// A file system in a file. A copy of that file has only what was written out, as a disk has after a power cut.
struct Disk {
    image: PathBuf,
    folder: PathBuf,
}

impl Disk {
    fn mount(image: PathBuf, folder: &Path) -> Option<Self> {
        // The long interval keeps the journal from saving what nobody has asked it to.
        let mounted = Command::new("mount").args(["-o", "loop,commit=600"]).arg(&image).arg(folder).output();
        mounted.ok()?.status.success().then(|| Self { image, folder: folder.to_owned() })
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.folder).status();
    }
}

#[test]
fn the_power_is_cut_at_each_step_of_publishing_and_after_it() {
    let (chainsink, images) = (chainsink(), tempfile::tempdir().unwrap());
    let image = images.path().join("disk");
    let _ = Command::new("mkfs.ext4").arg("-q").arg(&image).arg("512M").output();
    let Some(disk) = Disk::mount(image, chainsink.data_dir()) else {
        skip::<()>("this user may not mount a file, so no power is cut");
        return;
    };
    start_light(chainsink.data_dir()).query("postgres", "ALTER SYSTEM SET fsync = on").unwrap();
    let server = PrivateServer::start(chainsink.data_dir()).unwrap();
    server.query("postgres", &format!("CREATE DATABASE {}", SAMPLE.world.database)).unwrap();
    nix::unistd::sync();
    let private = Private { server, chainsink, database: SAMPLE.world.database.clone() };

    let cut_power_and_go_on = |has_published: bool| {
        let (chainsink, image) = (crate::support::chainsink(), images.path().join("after"));
        run(Command::new("cp").arg("--sparse=always").arg(&disk.image).arg(&image));
        let _disk = Disk::mount(image, chainsink.data_dir()).unwrap();
        // After a real cut, the process that this file names would be gone.
        fs::remove_file(chainsink.data_dir().join("postgres/data/postmaster.pid")).unwrap();
        let server = PrivateServer::start(chainsink.data_dir()).unwrap();
        let after = Private { server, chainsink, database: private.database.clone() };
        let log = SAMPLE.load(&after).succeeds().stderr;
        assert_eq!(log.contains(PUBLISHED), !has_published, "{log}");
        assert_eq!(log.contains("resuming an unfinished load"), !has_published, "{log}");
        after.assert_holds(&SAMPLE.expected);
    };
    for step in STEPS {
        let mut hold = Hold::at(step, &private);
        let running = hold.start(load_with_checkpoints(&private));
        cut_power_and_go_on(false);
        if matches!(step, Step::Committing) {
            drop(hold);
            assert_went_by_pages(running.wait());
        } else {
            running.kill();
            drop(hold);
            private.await_no_writer();
        }
    }
    cut_power_and_go_on(true);
}
