//! Generates chains and serves them.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use chainsink_testkit::cardano::{self, ChainSpec, Crowd, Shape, Start};
use chainsink_testkit::node::MockNode;
use chainsink_testkit::{bitcoin, hive};
use clap::{Args, Parser, value_parser};

#[derive(Parser)]
#[command(about, version)]
enum Command {
    /// Write a valid Cardano chain, as a node's config and database
    Generate(Generate),
    /// Write a Bitcoin regtest chain as a node's block files, or a UTXO set as Teranode's seed files
    GenerateBitcoin(bitcoin::generate::Options),
    /// Write a Hive chain as a split, compressed block log
    GenerateHive {
        #[command(flatten)]
        chain: hive::generate::Options,
        /// Where the files go
        folder: PathBuf,
    },
    /// Serve a generated Hive chain as a mock API node, on loopback
    ServeHive {
        #[command(flatten)]
        chain: hive::generate::Options,
        /// How long each request waits
        #[arg(long, value_name = "MILLISECONDS", default_value_t = 0)]
        latency: u64,
    },
    /// Serve a node's database as a mock node, on loopback
    Serve {
        /// The network's magic number
        #[arg(long)]
        magic: u32,
        db: PathBuf,
    },
    /// Serve a generated Flow chain as a mock access node, on loopback
    ServeFlow(chainsink_testkit::flow::serve::Options),
}

#[derive(Args)]
struct Generate {
    /// How many transactions the chain holds
    #[arg(long, value_name = "N", required_unless_present = "delegators")]
    transactions: Option<u64>,
    /// Write five epochs with this many delegators instead, and pools and DReps in mainnet's proportion
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(500..))]
    #[arg(conflicts_with_all = ["transactions", "devnet", "many_keys", "busy_address"])]
    delegators: Option<u32>,
    /// The same seed gives the same chain
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Start from Shelley genesis funds and pools, not from Byron
    #[arg(long)]
    devnet: bool,
    /// Make many more keys to remember than mainnet's shape does
    #[arg(long)]
    many_keys: bool,
    /// Give one address 5% of all outputs, as on mainnet
    #[arg(long, conflicts_with = "many_keys")]
    busy_address: bool,
    /// Where config.json, the genesis files and db/ go
    folder: PathBuf,
}

fn generate(options: &Generate) -> Result<()> {
    if let Some(delegators) = options.delegators {
        let mut crowd = Crowd::new(options.seed, delegators);
        crowd.write(5 * crowd.blocks_per_epoch(), &options.folder)?;
        println!(
            "generated a chain: --node-config {0}/config.json --node-db {0}/db",
            options.folder.display()
        );
        return Ok(());
    }
    let mut spec = ChainSpec::new(options.seed, options.transactions.unwrap_or_default());
    spec.start = if options.devnet { Start::Devnet } else { Start::Byron };
    spec.shape = if options.many_keys { Shape::ManyKeys } else { Shape::Mainnet };
    spec.busy_address = options.busy_address;
    std::fs::create_dir_all(&options.folder)?;
    let chain = cardano::generate(&spec, &options.folder)?;
    println!(
        "generated a chain up to height {}: --node-config {} --node-db {}",
        chain.tip_height,
        chain.config.display(),
        chain.db.display(),
    );
    Ok(())
}

fn serve(magic: u32, db: &Path) -> Result<()> {
    let node = MockNode::from_files(magic, db)?;
    println!("--peer {} or --socket-path {}; Ctrl-D stops", node.peer(), node.socket_path().display());
    wait_for_end_of_input()
}

fn serve_hive(chain: &hive::generate::Options, latency: u64) -> Result<()> {
    let node = hive::generate::serve(chain, Duration::from_millis(latency));
    println!("--api {}; Ctrl-D stops", node.url());
    wait_for_end_of_input()
}

fn wait_for_end_of_input() -> Result<()> {
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Generate(options) => generate(&options),
        Command::GenerateBitcoin(options) => bitcoin::generate::generate(&options)
            .map(|arguments| println!("load it with: chainsink {arguments}")),
        Command::GenerateHive { chain, folder } => hive::generate::generate(&chain, &folder)
            .map(|arguments| println!("load it with: chainsink {arguments}")),
        Command::ServeHive { chain, latency } => serve_hive(&chain, latency),
        Command::Serve { magic, db } => serve(magic, &db),
        Command::ServeFlow(options) => chainsink_testkit::flow::serve::serve(&options),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
