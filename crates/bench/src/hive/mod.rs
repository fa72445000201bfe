//! `sync hive`: from a real block log, from a node's API, and at the head.

mod haf;
mod input;
mod live;
mod statements;

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, value_parser};

use super::workbench::Workbench;
use super::{load, memory};
use input::Source;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Also load a real Hive block log: the file, or the folder of its parts
    #[arg(long, value_name = "PATH")]
    hive_log: Option<PathBuf>,
    /// The dictionaries of that log
    #[arg(long, value_name = "FOLDER", requires = "hive_log")]
    hive_dictionaries: Option<PathBuf>,
    /// How many times each contender loads that log, which takes far longer than the generated chain
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    hive_log_runs: u16,
    /// The blocks of the generated Hive chain, of 40 transactions each; 0 leaves it out
    #[arg(long, value_name = "N", default_value_t = 5_000)]
    hive_blocks: u32,
    /// How many more arrive one by one
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    hive_live_blocks: u32,
}

impl Options {
    pub fn real_log(&self) -> Option<Source> {
        Some(Source::Log { log: self.hive_log.clone()?, dictionaries: self.hive_dictionaries.clone() })
    }
}

pub fn report(bench: &Workbench, options: &Options, seed: u64, runs: usize, limit: ByteSize) -> Result<()> {
    let report_load = |source: Source, runs| {
        let results = load::measure(bench, &source, None, runs, |finished, _| haf::rivals(finished, runs))?;
        load::print(&[results], runs);
        memory::report(bench, &source, limit)
    };
    if let Some(log) = options.real_log() {
        report_load(log, options.hive_log_runs.into())?;
    }
    if options.hive_blocks > 0 {
        report_load(Source::serve(seed, options.hive_blocks)?, runs)?;
        live::report(bench, seed, options.hive_blocks, options.hive_live_blocks)?;
    }
    Ok(())
}
