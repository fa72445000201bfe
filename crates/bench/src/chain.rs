//! Cardano chains to load.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::sync::{Input, sync_cardano};
use super::workbench::{Workbench, warm};

pub const SPENT_MARKS: &str =
    "SELECT format('%s spent, %s', count(*), sum(hashint8extended(id, consumed_by_tx_id)))
    FROM tx_out WHERE consumed_by_tx_id IS NOT NULL";

pub struct Chain {
    pub label: String,
    pub config: PathBuf,
    pub db: PathBuf,
    pub has_ledger: bool,
    _generated: Option<TempDir>,
}

impl Chain {
    pub fn real(folder: &Path) -> Result<Self> {
        Self::in_folder("real chain".to_owned(), folder)
    }

    /// A `variant` is a flag of the `generate` command, without its dashes.
    pub fn generate(bench: &Workbench, seed: u64, transactions: u64, variant: Option<&str>) -> Result<Self> {
        let suffix = variant.map(|name| format!(", {}", name.replace('-', " ")));
        let label = format!("{transactions} generated{}", suffix.unwrap_or_default());
        eprintln!("{label}: generating");
        let args = ["generate", &format!("--seed={seed}"), &format!("--transactions={transactions}")];
        let flag = variant.map(|name| format!("--{name}"));
        // The chain with many keys pays new addresses on purpose.
        let skew = (variant != Some("many-keys")).then_some("--busy-address");
        let folder = bench.generate(args.into_iter().chain(flag.as_deref()).chain(skew))?;
        let chain = Self::in_folder(label, folder.path())?;
        Ok(Self { _generated: Some(folder), ..chain })
    }

    pub fn in_folder(label: String, folder: &Path) -> Result<Self> {
        let (config, db) = (folder.join("config.json"), folder.join("db"));
        ensure!(
            config.is_file() && db.is_dir(),
            "{} holds no chain\n  hint: name a folder with a node's config.json and db/",
            folder.display(),
        );
        Ok(Self { label, config, db, has_ledger: true, _generated: None })
    }
}

impl Input for Chain {
    fn label(&self) -> String {
        self.label.clone()
    }

    fn command(&self) -> Result<Vec<&OsStr>> {
        warm(&self.db)?;
        let mut args = vec!["--node-db".as_ref(), self.db.as_os_str()];
        args.extend((!self.has_ledger).then_some(OsStr::new("--without=ledger")));
        Ok(sync_cardano(&self.config, &args))
    }

    fn checksum(&self) -> &'static str {
        SPENT_MARKS
    }
}
