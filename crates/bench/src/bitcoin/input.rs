//! The generated inputs, and the commands that load them.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use chainsink_testkit::bitcoin::generate::SET_HEIGHT;
use chainsink_testkit::bitcoin::{Flavour, Record, random_set};
use tempfile::TempDir;

use crate::sync::Input;
use crate::workbench::{Workbench, warm};

/// Teranode's seed files.
pub struct Seed {
    seed: u64,
    outputs: u64,
    hash: String,
    folder: TempDir,
}

/// Bitcoin Core's block files.
pub struct BlockChain {
    outputs: u64,
    folder: TempDir,
}

fn generate(bench: &Workbench, seed: u64, outputs: u64, flags: &[&str]) -> Result<TempDir> {
    eprintln!("{outputs} outputs: generating");
    let sizes = [format!("--seed={seed}"), format!("--outputs={outputs}")];
    bench.generate(["generate-bitcoin"].iter().chain(flags).copied().chain(sizes.iter().map(String::as_str)))
}

fn command_for<'a>(args: &[&'a str], folder: &'a Path) -> Result<Vec<&'a OsStr>> {
    warm(folder)?;
    Ok(args.iter().map(|&arg| OsStr::new(arg)).chain([folder.as_os_str()]).collect())
}

impl Seed {
    pub fn generate(bench: &Workbench, seed: u64, outputs: u64) -> Result<Self> {
        let folder = generate(bench, seed, outputs, &["--teranode-seed", "--flavour=bsv"])?;
        let file = fs::read_dir(&folder)?.next().context("no seed file was written")??.path();
        let hash = file.file_prefix().unwrap_or_default().display().to_string();
        Ok(Self { seed, outputs, hash, folder })
    }

    /// What the set holds. Deriving it again costs about as much as reading it.
    pub fn records(&self) -> impl Fn() -> Box<dyn Iterator<Item = Record> + Send> + use<> {
        let Self { seed, outputs, .. } = *self;
        move || Box::new(random_set(seed, Flavour::Bsv, outputs, SET_HEIGHT))
    }
}

impl Input for Seed {
    fn label(&self) -> String {
        format!("seed, {} outputs", self.outputs)
    }

    fn command(&self) -> Result<Vec<&OsStr>> {
        command_for(&["seed", "--hash", &self.hash, "--input-dir"], self.folder.path())
    }

    /// Every column of the UTXO store but its ids and the time of writing.
    fn checksum(&self) -> &'static str {
        "SELECT concat_ws(' ',
             (SELECT sum(hashtextextended((hash, version, lock_time, fee, size_in_bytes, coinbase, frozen,
                  conflicting, locked, delete_at_height, unmined_since, preserve_until, block_id, block_height,
                  subtree_idx)::text, 0))
              FROM transactions JOIN block_ids ON transaction_id = id),
             (SELECT sum(hashtextextended((hash, idx, locking_script, satoshis, coinbase_spending_height,
                  utxo_hash, spending_data, outputs.frozen, spendablein)::text, 0))
              FROM transactions JOIN outputs ON transaction_id = id))"
    }
}

impl BlockChain {
    pub fn generate(bench: &Workbench, seed: u64, outputs: u64) -> Result<Self> {
        Ok(Self { outputs, folder: generate(bench, seed, outputs, &[])? })
    }
}

impl Input for BlockChain {
    fn label(&self) -> String {
        format!("sync bitcoin, {} outputs", self.outputs)
    }

    fn command(&self) -> Result<Vec<&OsStr>> {
        let args = ["sync", "bitcoin", "--network", Flavour::Btc.network(), "--blocks-dir"];
        command_for(&args, self.folder.path())
    }

    fn checksum(&self) -> &'static str {
        "SELECT format('%s spent, %s', count(*), sum(hashint8extended(id, spent_by_tx_id)))
         FROM output WHERE spent_by_tx_id IS NOT NULL"
    }
}
