//! The commands that write a generated chain as a block log, and serve it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::node::MockNode;
use super::{BlockLog, Chain, Generator};

const MAINNET_PART: u32 = 1_000_000;

/// The same options give the same chain, in a log and from a node.
#[derive(clap::Args)]
pub struct Options {
    /// How many blocks the chain has
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    blocks: u32,
    /// Transactions in each block
    #[arg(long, value_name = "N", default_value_t = 40)]
    block_transactions: u8,
    /// The same seed gives the same chain
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// Returns the arguments with which chainsink loads the files.
pub fn generate(options: &Options, folder: &Path) -> Result<String> {
    let mut generator = Generator::new(options.seed);
    let blocks = (0..options.blocks).map(|_| generator.grow(options.block_transactions.into()));
    let log = BlockLog { split: Some(MAINNET_PART), compressed: true, artifacts: true, dictionary: None };
    Ok(format!("sync hive --block-log {} --no-virtual-ops", log.write(folder, blocks)?.display()))
}

pub fn serve(options: &Options, latency: Duration) -> MockNode {
    let chain = Chain::new(options.seed, options.blocks, options.block_transactions.into());
    let node = MockNode::new(&chain.blocks);
    node.set_latency(latency);
    node
}
