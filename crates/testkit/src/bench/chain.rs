//! Cardano chains to load.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use tempfile::TempDir;

use super::sync::{Input, SyncRun, sync_from};
use super::workbench::{Database, Workbench, warm};

pub const SPENT_MARKS: &str =
    "SELECT format('%s spent, %s', count(*), sum(hashint8extended(id, consumed_by_tx_id)))
    FROM tx_out WHERE consumed_by_tx_id IS NOT NULL";

pub struct Chain {
    pub label: String,
    pub config: PathBuf,
    pub db: PathBuf,
    _generated: Option<TempDir>,
}

impl Chain {
    pub fn real(folder: &Path) -> Result<Self> {
        Self::in_folder("real chain".to_owned(), folder)
    }

    pub fn generate(bench: &Workbench, seed: u64, transactions: u64, many_keys: bool) -> Result<Self> {
        let label = format!("{transactions} generated{}", if many_keys { ", many keys" } else { "" });
        eprintln!("{label}: generating");
        let args = ["generate", &format!("--seed={seed}"), &format!("--transactions={transactions}")];
        let folder = bench.generate(args.into_iter().chain(many_keys.then_some("--many-keys")))?;
        let chain = Self::in_folder(label, folder.path())?;
        Ok(Self { _generated: Some(folder), ..chain })
    }

    fn in_folder(label: String, folder: &Path) -> Result<Self> {
        let (config, db) = (folder.join("config.json"), folder.join("db"));
        ensure!(
            config.is_file() && db.is_dir(),
            "{} holds no chain\n  hint: name a folder with a node's config.json and db/",
            folder.display(),
        );
        Ok(Self { label, config, db, _generated: None })
    }
}

impl Input for Chain {
    fn label(&self) -> String {
        self.label.clone()
    }

    fn load(&self, database: &Database, memory: Option<ByteSize>) -> Result<SyncRun> {
        warm(&self.db)?;
        sync_from(database, &self.config, &["--node-db".as_ref(), self.db.as_ref()], memory)
    }

    fn checksum(&self) -> &'static str {
        SPENT_MARKS
    }
}
