//! An operator's folder: a node's files, a config and a pgpass file.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use chainsink_testkit::cardano::{Block, Chain, ChainSpec, Network};
use chainsink_testkit::command::{Chainsink, Invocation};
use chainsink_testkit::postgres::TestDatabase;
use serde_json::{Value, json};

use crate::support::cardano::write_db;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_chainsink");

/// Its links are not to be downloaded, so no test here turns the off-chain groups on.
pub static SAMPLE: LazyLock<(Network, Vec<Block>)> = LazyLock::new(|| {
    let mut chain = Chain::new(&ChainSpec::new(7, 1_500));
    let blocks = chain.by_ref().collect();
    (chain.network().clone(), blocks)
});

pub struct Operator {
    /// The files are in its home, where commands run.
    pub chainsink: Chainsink,
    pub database: TestDatabase,
}

impl Operator {
    /// `node-db` holds these blocks.
    pub fn new(blocks: &[Block]) -> Self {
        let operator = Self { chainsink: Chainsink::new(PROGRAM), database: TestDatabase::new() };
        fs::create_dir_all(operator.path("config/node")).unwrap();
        SAMPLE.0.write_config(&operator.path("config/node")).unwrap();
        write_db(&operator.path("node-db"), SAMPLE.0.security_parameter, blocks);
        operator.write_pgpass(operator.database.name());
        operator.configure(json!({}));
        operator
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.chainsink.home().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn write_pgpass(&self, database: &str) {
        let socket_folder = self.database.server().cluster_dir().display();
        self.write("pgpass", format!("{socket_folder}:5432:{database}:postgres:*\n"));
    }

    pub fn configure(&self, insert_options: Value) {
        let config = json!({"NodeConfigFile": "node/config.json", "PrometheusPort": 0, "insert_options": insert_options});
        self.write("config/db-sync-config.json", config.to_string());
    }

    /// Still without a source.
    pub fn db_sync(&self) -> Invocation {
        self.chainsink
            .command(["db-sync", "--config", "config/db-sync-config.json"])
            .env("PGPASSFILE", "pgpass")
    }

    pub fn load(&self) -> Invocation {
        self.db_sync().args(["--node-db", "node-db"])
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.database.query(sql)
    }

    /// Of a table for each switch, those that have rows.
    pub fn filled(&self) -> String {
        const TABLES: &str =
            "tx_out tx_in ma_tx_mint tx_metadata datum delegation pool_update voting_anchor tx_cbor epoch";
        let each = TABLES.split(' ').map(|table| format!("(SELECT '{table}' FROM {table} LIMIT 1)"));
        self.query(&format!("SELECT concat_ws(' ', {})", each.collect::<Vec<_>>().join(", ")))
    }
}

pub fn tip_height() -> String {
    SAMPLE.1.last().unwrap().height.to_string()
}
