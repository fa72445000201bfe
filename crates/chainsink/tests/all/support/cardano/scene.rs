//! A scene with a Cardano node's config.

use std::path::PathBuf;

use chainsink_testkit::cardano::Block;
use chainsink_testkit::command::{Invocation, Running, assert_same};

use super::sample::{NETWORK, straight};
use super::{Node, Sources, Via, write_db};
use crate::support::gate::{Gate, Moment};
use crate::support::scene::{self, Setup};

pub type Scene = scene::Scene<Cardano>;

pub struct Cardano {
    pub config: PathBuf,
}

impl Setup for Cardano {
    type Height = u64;
}

impl Scene {
    /// An empty database, and the sample's config.
    pub fn new() -> Self {
        Self::with(|chainsink| Cardano { config: NETWORK.write_config(chainsink.home()).unwrap() })
    }

    /// An empty database, and another network's config.
    pub fn configured(config: PathBuf) -> Self {
        Self::with(|_| Cardano { config })
    }

    /// After a finished load of `blocks` from files.
    pub fn holding(blocks: &[Block]) -> Self {
        let scene = Self::new();
        scene.sync().files(&scene.files(blocks)).succeeds();
        scene
    }

    /// After a load of `blocks` from files was killed at `moment`. Small batches make some commit before it.
    pub fn killed_at(moment: Moment, blocks: &[Block]) -> Self {
        let scene = Self::new();
        let sync = scene.sync().files(&scene.files(blocks));
        let sync = sync.args(["--memory", "64MB", "--jobs", "2", "--connections", "4"]);
        let (gate, running) = Gate::hold(sync, &scene.database, moment);
        running.kill();
        gate.remove();
        scene
    }

    /// Still without a source.
    pub fn sync(&self) -> Invocation {
        self.command(&["sync", "cardano"]).arg("--node-config").arg(&self.config)
    }

    pub fn once(&self, node: &Node, via: Via) -> Invocation {
        self.sync().node(node, via).arg("--once")
    }

    /// Returns when the database is indexed and at the node's tip, and chainsink waits there.
    #[track_caller]
    pub fn follow(&self, node: &Node, via: Via) -> Running {
        self.start(self.sync().node(node, via), node)
    }

    /// Like [`follow`](Self::follow), for any command line.
    #[track_caller]
    pub fn start(&self, sync: Invocation, node: &Node) -> Running {
        let awaits = node.activity().awaits;
        let mut running = sync.option("--listen", "127.0.0.1:0").spawn();
        running.wait_until("it follows", |running| running.stderr().contains("following the chain"));
        running.wait_until("it waits at the tip", |_| node.activity().awaits > awaits);
        self.await_tip(&mut running, node);
        running
    }

    #[track_caller]
    pub fn await_tip(&self, running: &mut Running, node: &Node) {
        let hash = hex::encode(node.tip().unwrap().hash);
        self.await_answer(running, "SELECT encode(hash, 'hex') FROM block ORDER BY id DESC LIMIT 1", &hash);
    }

    /// Writes an ImmutableDB, and returns its folder.
    pub fn files(&self, blocks: &[Block]) -> PathBuf {
        let db = self.folder();
        write_db(&db, NETWORK.security_parameter, blocks);
        db
    }

    #[track_caller]
    pub fn assert_has_rows_of(&self, blocks: &[Block]) {
        assert_same(&self.digests(), &straight(blocks).0);
    }

    /// The rows and the indexes of a straight load.
    #[track_caller]
    pub fn assert_holds(&self, blocks: &[Block]) {
        self.assert_has_rows_of(blocks);
        assert_eq!(self.structure(), straight(blocks).1);
    }
}
