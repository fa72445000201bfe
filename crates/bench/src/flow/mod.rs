//! `sync flow`: catching up with a distant node, memory under a long backlog, and a seal's way to its commit.

mod backlog;
mod catching_up;
mod one_by_one;
mod seals;

use std::time::Duration;

use anyhow::{Result, ensure};
use chainsink_testkit::flow::{Chain, Totals};
use clap::{Args, value_parser};

use super::workbench::{Database, Workbench};

/// Of each call to a distant node.
const LATENCY: Duration = Duration::from_millis(20);

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// How many Flow blocks chainsink loads from a distant node, before it catches up with half as many more
    #[arg(long, value_name = "N", default_value_t = 16_000, value_parser = value_parser!(u64).range(20..))]
    flow_blocks: u64,
    /// How many sealed results wait in Flow's memory run
    #[arg(long, value_name = "N", default_value_t = 2_000_000, value_parser = value_parser!(u64).range(20..))]
    flow_backlog: u64,
    /// For how many seconds that run is watched, unless it ends sooner
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = value_parser!(u64).range(1..))]
    flow_seconds: u64,
    /// How many seals arrive one by one, from a near node and from a distant one
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    flow_seals: u64,
}

pub fn report(bench: &Workbench, options: &Options, seed: u64, runs: usize) -> Result<()> {
    catching_up::report(bench, seed, options.flow_blocks, runs)?;
    seals::report(bench, seed, options.flow_seals)?;
    backlog::report(bench, seed, options.flow_backlog, Duration::from_secs(options.flow_seconds))
}

/// Fails unless the database holds the generator's totals up to this height.
fn expect_totals(database: &Database, chain: &Chain, height: u64) -> Result<()> {
    let found = database.session()?.column(&Totals::query())?;
    let expected: Vec<_> =
        chain.totals_of(chain.root()..=height).figures().iter().map(u64::to_string).collect();
    ensure!(found == expected, "{}: the totals are {found:?}, not {expected:?}", database.name);
    Ok(())
}

fn headings<const N: usize>(names: [&str; N]) -> Vec<String> {
    names.map(String::from).to_vec()
}
