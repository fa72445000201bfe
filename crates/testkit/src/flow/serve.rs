//! The command that serves a generated chain.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use super::node::MockNode;
use super::{Chain, Spec};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// How many blocks are final at the start
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    blocks: u64,
    /// The mean number of user transactions in a block
    #[arg(long, value_name = "N", default_value_t = 3)]
    transactions: u16,
    /// The same seed gives the same chain
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Milliseconds between new blocks; 0 makes none
    #[arg(long, value_name = "MS", default_value_t = 800)]
    block_time: u64,
    /// Milliseconds before each answer
    #[arg(long, value_name = "MS", default_value_t = 0)]
    latency: u64,
    /// Turn away more calls than this in a second
    #[arg(long, value_name = "N")]
    rate_limit: Option<u32>,
    /// The port on loopback [default: a free one]
    #[arg(long)]
    port: Option<u16>,
}

pub fn serve(options: &Options) -> Result<()> {
    let spec = Spec { transactions: options.transactions.into(), ..Spec::new(options.seed) };
    let chain = Chain::new(spec).grown(options.blocks);
    let node = MockNode::on_port(&chain, options.port.unwrap_or(0)).context("cannot listen on loopback")?;
    node.set(|node| {
        node.latency = Duration::from_millis(options.latency);
        node.calls_per_second = options.rate_limit;
    });
    let (url, root, sealed) = (node.url(), chain.root(), chain.sealed());
    println!("--access {url} --execution-data {url}; heights {root} to {sealed} are sealed; Ctrl-D stops");
    let block_time = Duration::from_millis(options.block_time);
    if !block_time.is_zero() {
        thread::spawn(move || {
            loop {
                thread::sleep(block_time);
                chain.grow(1);
            }
        });
    }
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}
