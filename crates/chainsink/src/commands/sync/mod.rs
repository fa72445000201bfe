//! `chainsink sync`

mod advice;
mod bitcoin;
pub mod cardano;
mod flow;
mod flow_unsealed;
mod hive;
pub mod job;
pub mod off_chain;
mod parquet;

use anyhow::Result;
use chainsink_engine::Stop;

use crate::console::Console;
use crate::location;
use crate::run::{self, Run};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(subcommand)]
    pub chain: ChainOptions,

    #[command(flatten)]
    pub run: run::Options,

    #[command(flatten)]
    pub terms: Terms,
}

/// Where a sync begins and ends.
#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct Terms {
    /// Exit at the node's tip
    #[arg(long, global = true, env = "CHAINSINK_ONCE")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub once: bool,

    /// Load no block above this height, then exit
    #[arg(long, global = true, value_name = "N", env = "CHAINSINK_STOP_AT_HEIGHT")]
    pub stop_at_height: Option<u64>,

    /// First make the first block at or after this slot the tip. Each value acts once
    #[arg(long, global = true, value_name = "N")]
    pub rollback_to_slot: Option<u64>,

    /// First check the sources and drop chainsink's tables. Acts once; after that, use chainsink reset
    #[arg(long, global = true, conflicts_with = "rollback_to_slot")]
    pub resync_from_genesis: bool,

    #[command(flatten)]
    pub files: parquet::Options,
}

#[derive(clap::Subcommand)]
pub enum ChainOptions {
    /// Cardano, in the schema of cardano-db-sync
    Cardano(cardano::Options),
    /// Bitcoin or Bitcoin SV, from a UTXO snapshot, block files or a node
    Bitcoin(bitcoin::Options),
    /// Hive, in the tables and views of HAF
    Hive(hive::Options),
    /// Flow, from the gRPC API of access nodes
    Flow(flow::Options),
}

pub fn run(options: &Options, location: &location::Options, console: &Console, stop: &Stop) -> Result<()> {
    let terms = &options.terms;
    let mut run = Run::start(&options.run, location, console, stop)?;
    match &options.chain {
        ChainOptions::Bitcoin(bitcoin) => {
            // While one connection takes a huge block, another must look up what it spends.
            run.budget.writers = run.budget.writers.max(2);
            bitcoin.job(terms.once, &mut run)?.sync(terms, location, &run)
        }
        ChainOptions::Flow(flow) => flow.job(terms, &run)?.sync(terms, location, &run),
        ChainOptions::Hive(hive) => hive.job(terms.once, &run)?.sync(terms, location, &run),
        ChainOptions::Cardano(cardano) => cardano.job(terms.once, &run)?.sync(terms, location, &run),
    }
}
