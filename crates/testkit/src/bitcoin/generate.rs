//! Inputs of any size, streamed to a folder.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::{BlockFiles, Chain, Flavour, Generator, SeedFormat, forge, random_set};

/// The height of a generated set.
pub const SET_HEIGHT: u32 = 1_000;
const XOR_KEY: [u8; 8] = *b"\x5a\x13\xc7\x88\x01\xee\x42\x9d";

#[derive(clap::Args)]
pub struct Options {
    /// How many outputs the chain or the set holds; a chain may hold a block's worth more
    #[arg(long, value_name = "N")]
    outputs: u64,
    #[arg(long, default_value = "btc")]
    flavour: Flavour,
    /// The same seed gives the same files
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Transactions in each block
    #[arg(long, value_name = "N", default_value = "2000")]
    block_transactions: std::num::NonZeroUsize,
    /// Write Teranode's seed files, and no blocks
    #[arg(long)]
    teranode_seed: bool,
    /// Where the files go
    folder: PathBuf,
}

/// Returns the arguments with which chainsink loads the files.
pub fn generate(options: &Options) -> Result<String> {
    let Options { outputs, flavour, seed, ref folder, .. } = *options;
    fs::create_dir_all(folder)?;
    if options.teranode_seed {
        let chain = Chain::new(seed, flavour, SET_HEIGHT, 0);
        let records = random_set(seed, flavour, outputs, SET_HEIGHT);
        let files = SeedFormat::default().write(folder, &chain.blocks, records)?;
        return Ok(format!("seed --input-dir {} --hash {}", folder.display(), files.hash));
    }
    let mut files = BlockFiles::create(folder, (flavour == Flavour::Btc).then_some(XOR_KEY))?;
    files.append([&forge::genesis()])?;
    let (mut generator, mut written) = (Generator::new(seed, flavour), 0);
    while written < outputs {
        let block = generator.grow(options.block_transactions.get());
        written += block.txdata.iter().map(|tx| tx.output.len() as u64).sum::<u64>();
        files.append([&block])?;
    }
    Ok(format!("sync bitcoin --network {} --blocks-dir {}", flavour.network(), folder.display()))
}
