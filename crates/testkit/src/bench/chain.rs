//! The benchmark's inputs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::workbench::{Workbench, output_of};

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

    /// A `variant` is a flag of the `generate` command, without its dashes.
    pub fn generate(bench: &Workbench, seed: u64, transactions: u64, variant: Option<&str>) -> Result<Self> {
        let suffix = variant.map(|name| format!(", {}", name.replace('-', " ")));
        let label = format!("{transactions} generated{}", suffix.unwrap_or_default());
        eprintln!("{label}: generating");
        let folder = TempDir::with_prefix_in("chain-", bench.folder.path())?;
        // In another process: a child's peak RSS starts from its parent's, so this one must stay small.
        output_of(
            Command::new(env::current_exe()?)
                .args(["generate", &format!("--seed={seed}"), &format!("--transactions={transactions}")])
                .args(variant.map(|name| format!("--{name}")))
                .arg(folder.path()),
        )?;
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
        Ok(Self { label, config, db, _generated: None })
    }
}
