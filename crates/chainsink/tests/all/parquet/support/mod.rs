//! What the tests share.

pub mod cardano;
pub mod seaweed;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use chainsink_testkit::command::{Chainsink, Invocation, Running};
use chainsink_testkit::postgres::TestDatabase;
use serde_json::Value;

use crate::support::chainsink;

/// One user's binary, and a folder for its files.
pub struct Lake {
    pub chainsink: Chainsink,
    pub folder: PathBuf,
}

impl Lake {
    pub fn new() -> Self {
        let chainsink = chainsink();
        Self { folder: chainsink.home().join("lake"), chainsink }
    }

    /// Still without a sink.
    pub fn command(&self, args: &[&str]) -> Invocation {
        self.chainsink.command(args)
    }

    pub fn fill(&self, sync: Invocation) -> Invocation {
        sync.arg("--parquet").arg(&self.folder)
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.folder.join("_chainsink/manifest.json")
    }

    /// Null if there is none.
    pub fn manifest(&self) -> Value {
        fs::read(self.manifest_path()).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
    }

    pub fn height(&self) -> Option<u64> {
        self.manifest()["cursor"]["tip"]["height"].as_u64()
    }

    #[track_caller]
    pub fn await_height(&self, running: &mut Running, height: u64) {
        running.wait_until(&format!("block {height} is published"), |_| self.height() >= Some(height));
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.folder.join(self.manifest()["checkpoint"]["path"].as_str().unwrap())
    }

    /// Those that the manifest lists, with their contents.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let manifest = self.manifest();
        let files = manifest["ranges"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|range| range["files"].as_array().unwrap());
        let paths = files.map(|file| self.folder.join(file["path"].as_str().unwrap()));
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// Every column of every table, read by DuckDB. Returns each table's number of rows.
    #[track_caller]
    pub fn assert_equals(&self, database: &TestDatabase) -> BTreeMap<String, u64> {
        self.assert_equals_in("duckdb", database)
    }

    #[track_caller]
    pub fn assert_equals_in(&self, reader: &str, database: &TestDatabase) -> BTreeMap<String, u64> {
        let mut compare = python("compare.py");
        let output = compare
            .current_dir(self.chainsink.home())
            .arg(reader)
            .arg(&self.folder)
            .arg(database.url())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}\n(scripts/setup --tests installs DuckDB)",
            String::from_utf8_lossy(&output.stderr)
        );
        let counts: BTreeMap<String, u64> = serde_json::from_slice(&output.stdout).unwrap();
        assert!(counts.values().any(|&rows| rows > 0));
        counts
    }
}

/// A script of this folder, with the packages that `scripts/setup` installs.
pub fn python(script: &str) -> Command {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut command = Command::new("python3");
    command
        .arg("-B")
        .arg(root.join("tests/all/parquet/support").join(script))
        .env("PYTHONPATH", root.join("../../target/python"));
    command
}

/// What a straight load into PostgreSQL gives.
#[track_caller]
pub fn database_of(sync: Invocation) -> TestDatabase {
    let database = TestDatabase::new();
    sync.database(&database).succeeds();
    database
}
