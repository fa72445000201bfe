//! Following the tip: a block's way to its commit, rollbacks, restarts, catching up, and history by socket.

mod by_row;
pub(super) mod figures;
pub(super) mod follower;
mod scenario;

use anyhow::Result;
use clap::{Args, value_parser};

use super::workbench::Workbench;
use scenario::Scenario;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The sizes of the databases at whose tip chainsink is measured
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1000000,100000")]
    tip_transactions: Vec<u64>,
    /// How many full blocks arrive one by one, by each protocol
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u64).range(1..))]
    full_blocks: u64,
    /// How many blocks chainsink catches up with
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
    catch_up_blocks: u64,
    /// How many blocks the deep rollback undoes
    #[arg(long, value_name = "N", default_value_t = 2_160, value_parser = value_parser!(u64).range(1..))]
    rollback_blocks: u64,
}

pub fn report(bench: &Workbench, options: &Options, seed: u64, runs: usize) -> Result<()> {
    let measure = |&transactions| Scenario::generate(bench, options, seed, transactions)?.measure(runs);
    let figures = options.tip_transactions.iter().map(measure).collect::<Result<Vec<_>>>()?;
    figures::print(&figures, options);
    Ok(())
}
