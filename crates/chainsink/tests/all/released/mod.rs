//! Stores that a released chainsink wrote still open, go on and roll back, and end as a straight load does.
//!
//! The folder `cc7b571` has an archive for each chain, with the generated blocks and what that release made of the
//! first of them: plain SQL dumps, and a Parquet folder. The blocks are kept there, so a generator may change.
//! Flow is the exception, since its blocks come from a mock node: its test first checks that the chain is the same.
//!
//! A test that fails here is no reason to write the archives again, because users' stores would fail as well.
//! [`writing`] makes them with a given binary, for a new release or a new kind of store.

mod writing;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use chainsink_testkit::command::{Chainsink, Invocation, assert_same};
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, Fork, Spec};

use crate::parquet::support::{Lake, database_of};
use crate::support::scene::Scene;
use crate::support::{assert_says, run};

const RELEASE: &str = "cc7b571";

// These read the files of an archive, from the folder in which commands run.
const CARDANO: &str = "sync cardano --node-config config.json --node-db db";
const BITCOIN: &str = "sync bitcoin --network btc-regtest --blocks-dir blocks";
const HIVE: &str = "sync hive --block-log block_log";

/// One database of the release.
struct Store {
    archive: &'static str,
    dump: &'static str,
    /// The flags of its first load. Later runs do not repeat them, since the database must remember them.
    profile: &'static str,
    /// How many of the release's blocks are undone. Cardano's epochs have about 20.
    undone: u64,
}

const CARDANO_DEFAULT: Store = Store { archive: "cardano", dump: "default.sql", profile: "", undone: 60 };
const LEDGER_ALONE: Store =
    Store { dump: "ledger-alone.sql", profile: "--preset minimal --with ledger", ..CARDANO_DEFAULT };
const PRUNED: Store =
    Store { dump: "pruned.sql", profile: "--outputs pruned", undone: 20, ..CARDANO_DEFAULT };
const CUT_OFF: Store = Store { dump: "cut-off.sql", ..CARDANO_DEFAULT };
const BITCOIN_DEFAULT: Store = Store { archive: "bitcoin", undone: 8, ..CARDANO_DEFAULT };
const HIVE_LOG: Store = Store { archive: "hive", profile: "--no-virtual-ops", undone: 10, ..CARDANO_DEFAULT };
const FLOW_DEFAULT: Store = Store { archive: "flow", undone: 10, ..CARDANO_DEFAULT };

#[test]
fn cardano() {
    CARDANO_DEFAULT.assert_is_kept(CARDANO);
}

#[test]
fn cardano_with_the_ledger_alone() {
    LEDGER_ALONE.assert_is_kept(CARDANO);
}

#[test]
fn cardano_with_pruning() {
    PRUNED.assert_is_kept(CARDANO);
}

#[test]
fn a_load_that_was_cut_off_half_way() {
    assert_is_cut_off(&CUT_OFF.restore());
    CUT_OFF.assert_is_kept(CARDANO);
}

#[test]
fn bitcoin() {
    BITCOIN_DEFAULT.assert_is_kept(BITCOIN);
}

#[test]
fn hive() {
    HIVE_LOG.assert_is_kept(HIVE);
}

#[test]
fn flow() {
    let (chain, scene) = (flow_chain().grown(15), FLOW_DEFAULT.restore());
    let height = stored_height(&scene);
    assert_eq!(
        scene.query(&format!(
            "SELECT encode(hash, 'hex') FROM block WHERE height = {height};
             SELECT encode(hash, 'hex') FROM sealed_result WHERE height = {height}"
        )),
        [chain.block_id(height), chain.result_id(height, Fork::Winner)].map(hex::encode).join("\n"),
        "Flow's generator no longer makes the chain that {RELEASE} loaded: see released/writing.rs"
    );
    let node = MockNode::new(&chain);
    FLOW_DEFAULT.assert_is_kept(&flow_sync(&node));
}

#[test]
fn a_parquet_folder_goes_on_from_its_checkpoint() {
    const COMPLAINTS: [&str; 2] = ["cannot use the checkpoint", "read again"];
    let [lake, damaged] = [(); 2].map(|()| Lake::new());
    let go_on = |lake: &Lake| lake.fill(lake.chainsink.command(CARDANO.split(' '))).succeeds().stderr;

    unpack("cardano", &lake.chainsink);
    assert_says(&lake.fill(lake.command(&["status"])).succeeds().stdout, "tx_out");
    let (height, files) = (lake.height(), lake.files());
    let log = go_on(&lake);
    assert!(!COMPLAINTS.iter().any(|words| log.contains(words)), "{log}");
    assert!(lake.height() > height);
    assert!(files.iter().all(|(path, bytes)| fs::read(path).unwrap() == *bytes), "a file was rewritten");
    lake.assert_equals(&database_of(lake.chainsink.command(CARDANO.split(' '))));

    // Their absence above proves nothing unless these are still the words for a checkpoint that is of no use.
    unpack("cardano", &damaged.chainsink);
    let mut bytes = fs::read(damaged.checkpoint()).unwrap();
    *bytes.iter_mut().nth_back(100).unwrap() ^= 1;
    fs::write(damaged.checkpoint(), bytes).unwrap();
    let log = go_on(&damaged);
    COMPLAINTS.iter().for_each(|words| assert_says(&log, words));
}

impl Store {
    /// Tries both orders, because a rollback would hide a wrong way to go on, and the other way round.
    fn assert_is_kept(&self, sync: &str) {
        let go_on = |scene: &Scene<()>| scene.words(sync).succeeds();
        let whole = self.empty();
        whole.words(sync).args(self.profile.split_whitespace()).succeeds();
        let expected = (whole.digests(), whole.structure());
        let assert_is_whole = |scene: &Scene<()>| {
            assert_same(&scene.digests(), &expected.0);
            assert_eq!(scene.structure(), expected.1);
        };
        // Outputs that have been pruned do not come back, and no rollback goes below them.
        let is_pruned = self.dump == PRUNED.dump;

        let scene = self.restore();
        let stopped = stored_height(&scene);
        let earlier = stopped - self.undone;
        assert!(stopped < stored_height(&whole), "the release left nothing to load");
        assert_eq!(scene.status()["height"], stopped);
        scene.verify();
        go_on(&scene);
        assert_is_whole(&scene);
        if !is_pruned {
            scene.roll_back_to(earlier);
            go_on(&scene);
            assert_is_whole(&scene);
        }
        scene.verify();

        let scene = self.restore();
        scene.roll_back_to(earlier);
        assert_eq!(scene.status()["height"], earlier);
        if !is_pruned {
            let part = self.empty();
            let load = part.words(sync).args(self.profile.split_whitespace());
            load.option("--stop-at-height", earlier).succeeds();
            assert_same(&scene.digests(), &part.digests());
        }
        go_on(&scene);
        assert_is_whole(&scene);
    }

    /// The archive's files, and an empty database.
    fn empty(&self) -> Scene<()> {
        Scene::with(|chainsink| unpack(self.archive, chainsink))
    }

    fn restore(&self) -> Scene<()> {
        let scene = self.empty();
        let dump = fs::read_to_string(scene.chainsink.home().join(self.dump)).unwrap();
        // `query` would quote the whole dump in its panic.
        scene.database.try_query(&dump).expect("the dump loads");
        scene
    }
}

impl Scene<()> {
    fn words(&self, line: &str) -> Invocation {
        self.command(&Vec::from_iter(line.split_whitespace()))
    }
}

fn archive(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/all/released/{RELEASE}/{name}.tar.zst"))
}

/// Puts an archive's files into the folder in which the binary runs.
fn unpack(name: &str, chainsink: &Chainsink) {
    let tar = tempfile::NamedTempFile::new().unwrap();
    zstd::stream::copy_decode(File::open(archive(name)).unwrap(), &tar).unwrap();
    run(Command::new("tar").arg("-xof").arg(tar.path()).current_dir(chainsink.home()));
}

/// Flow's chain as it was when the release read it.
fn flow_chain() -> Chain {
    Chain::new(Spec::new(1)).grown(25)
}

fn flow_sync(node: &MockNode) -> String {
    format!("sync flow --once --access {}", node.url())
}

fn stored_height(scene: &Scene<()>) -> u64 {
    scene.query("SELECT max(height) FROM chainsink.cursor").parse().unwrap()
}

/// A load that was cut off has a horizon, and spent marks that point at transactions which it has yet to write.
#[track_caller]
fn assert_is_cut_off(scene: &Scene<()>) {
    let signs = "SELECT stage, (SELECT bool_or(horizon IS NOT NULL) FROM chainsink.cursor),
                     (SELECT max(consumed_by_tx_id) FROM tx_out) > (SELECT max(id) FROM tx)
                 FROM chainsink.state";
    assert_eq!(scene.query(signs), "loading|t|t");
}
