//! A node's folder: its config, genesis files and ImmutableDB.

use std::fs;
use std::path::{Path, PathBuf};

use chainsink_testkit::cardano::{Block, Network};
use chainsink_testkit::command::{Chainsink, Digests, Invocation, digests};
use chainsink_testkit::postgres::TestDatabase;

use crate::support::cardano::write_db;
use crate::support::chainsink;

pub struct Node {
    /// The files are in its home.
    pub chainsink: Chainsink,
    pub config: PathBuf,
    pub db: PathBuf,
    security_parameter: u64,
}

impl Node {
    pub fn new(network: &Network, blocks: &[Block]) -> Self {
        let chainsink = chainsink();
        let config = network.write_config(chainsink.home()).unwrap();
        let db = chainsink.home().join("db");
        let node = Self { chainsink, config, db, security_parameter: network.security_parameter };
        node.hold(blocks);
        node
    }

    /// Replaces the ImmutableDB with one of these blocks.
    pub fn hold(&self, blocks: &[Block]) {
        if self.db.exists() {
            fs::remove_dir_all(&self.db).unwrap();
        }
        write_db(&self.db, self.security_parameter, blocks);
    }

    /// A file of the ImmutableDB.
    pub fn file(&self, name: &str) -> PathBuf {
        self.db.join("immutable").join(name)
    }

    /// With no database named.
    pub fn sync(&self) -> Invocation {
        self.chainsink.sync(&self.config, &self.db)
    }

    pub fn sync_into(&self, database: &TestDatabase) -> Invocation {
        self.sync().database(database)
    }

    /// One undisturbed run into a new database.
    #[track_caller]
    pub fn load(&self) -> TestDatabase {
        let database = TestDatabase::new();
        self.sync_into(&database).succeeds();
        database
    }

    #[track_caller]
    pub fn digests(&self) -> Digests {
        digests(&self.load())
    }
}

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}
