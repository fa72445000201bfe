//! One user's binary, config and database.

use std::path::PathBuf;
use std::time::Duration;

use chainsink_testkit::cardano::{Block, ImmutableWriter};
use chainsink_testkit::command::{Chainsink, Invocation, Running, assert_same, digests};
use chainsink_testkit::postgres::TestDatabase;
use serde_json::Value;

use super::gate::{Gate, Moment};
use super::sample::{NETWORK, straight};
use super::{Node, Sources, Via};

pub struct Scene {
    pub chainsink: Chainsink,
    pub database: TestDatabase,
    pub config: PathBuf,
}

impl Scene {
    /// An empty database, and the sample's config.
    pub fn new() -> Self {
        let chainsink = Chainsink::new(env!("CARGO_BIN_EXE_chainsink"));
        let config = NETWORK.write_config(chainsink.home()).unwrap();
        Self { chainsink, database: TestDatabase::new(), config }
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

    pub fn command(&self, args: &[&str]) -> Invocation {
        self.chainsink.command(args).database(&self.database)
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

    #[track_caller]
    pub fn await_answer(&self, running: &mut Running, query: &str, answer: &str) {
        running.wait_until(&format!("`{query}` gives {answer}"), |_| {
            // Each look starts a psql, which would otherwise take a core.
            std::thread::sleep(Duration::from_millis(40));
            self.database.try_query(query).is_ok_and(|given| given == answer)
        });
    }

    /// Writes an ImmutableDB, and returns its folder.
    pub fn files(&self, blocks: &[Block]) -> PathBuf {
        let db = tempfile::tempdir_in(self.chainsink.home()).unwrap().keep();
        let mut writer = ImmutableWriter::create(&db, NETWORK.security_parameter).unwrap();
        blocks.iter().for_each(|block| writer.append(block).unwrap());
        writer.finish().unwrap();
        db
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.command(&["status", "--json"]).succeeds().stdout).unwrap()
    }

    /// The height that each rollback so far went back to.
    pub fn rollbacks(&self) -> Vec<u64> {
        let heights =
            self.database.query("SELECT height FROM chainsink.event WHERE kind = 'rollback' ORDER BY id");
        heights.lines().map(|height| height.parse().unwrap()).collect()
    }

    /// Every index and constraint in `public`, but for those whose names start with `my_`.
    pub fn structure(&self) -> String {
        self.database.query(
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND indexname !~ '^my_'
             UNION ALL SELECT conname FROM pg_constraint
                 WHERE connamespace = 'public'::regnamespace AND conname !~ '^my_'
             ORDER BY 1",
        )
    }

    #[track_caller]
    pub fn assert_has_rows_of(&self, blocks: &[Block]) {
        assert_same(&digests(&self.database), &straight(blocks).0);
    }

    /// The rows and the indexes of a straight load.
    #[track_caller]
    pub fn assert_holds(&self, blocks: &[Block]) {
        self.assert_has_rows_of(blocks);
        assert_eq!(self.structure(), straight(blocks).1);
    }
}
