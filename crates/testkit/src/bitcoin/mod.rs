//! Seeded Bitcoin and Bitcoin SV regtest chains, the files that nodes make of them, and what they must load to.
//!
//! A chain is valid as far as an indexer can tell: only its signatures are random bytes. Blocks are the
//! `bitcoin` crate's, and no code is shared with chainsink's decoder, so the two check each other.
//!
//! [`Chain`] holds a chain that can fork, and [`Generator`] yields one of any length block by block.
//! [`forge`] makes odd blocks by hand, and [`Ledger`] tells what any blocks add up to.

mod block_files;
mod chain;
mod dump;
pub mod forge;
pub mod generate;
mod generator;
mod ledger;
pub mod node;
mod random_set;
mod scripts;
pub mod set_hashes;
mod teranode;
#[cfg(test)]
mod tests;
mod traffic;

pub use block_files::{BlockFiles, MAINNET_MAGIC, REGTEST_MAGIC, read_block_file};
pub use chain::Chain;
pub use dump::DumpFormat;
pub use generator::Generator;
pub use ledger::{Ledger, Record, Totals};
pub use random_set::random_set;
pub use teranode::{Framing, SeedFiles, SeedFormat, write_sidecar};

/// The height from which a Bitcoin SV regtest chain has the Genesis upgrade's rules, as Teranode has it.
pub const GENESIS_UPGRADE: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Flavour {
    Btc,
    Bsv,
}

impl Flavour {
    pub const BOTH: [Self; 2] = [Self::Btc, Self::Bsv];

    /// What `--network` calls its regtest chain.
    pub fn network(self) -> &'static str {
        match self {
            Self::Btc => "btc-regtest",
            Self::Bsv => "bsv-regtest",
        }
    }
}
