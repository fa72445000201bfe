//! The benchmark: chainsink against a restore and against the best published recipe, on one server.

mod bitcoin;
mod chain;
pub mod clients;
mod contents;
mod flow;
mod hive;
mod ledger;
mod load;
mod lookups;
mod memory;
mod overview;
mod parquet;
mod pipeline;
mod profiles;
mod recipe;
mod restore;
mod session;
mod sync;
mod tip;
mod workbench;

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, ValueEnum, value_parser};

use chain::Chain;
use recipe::Recipe;
use workbench::Workbench;

#[derive(Args)]
pub struct Options {
    /// The parts to run
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "load,memory,lookups,profiles,parquet,seed,bitcoin,hive,tip,flow,overview"
    )]
    only: Vec<Part>,
    /// Also measure a real chain: a folder that holds config.json and db/
    #[arg(long, value_name = "FOLDER")]
    real: Option<PathBuf>,
    /// The size of the generated chain; 0 leaves it out
    #[arg(long, value_name = "N", default_value_t = 300_000)]
    transactions: u64,
    /// Also load a large generated chain
    #[arg(long)]
    large: bool,
    /// The size of the large chain
    #[arg(long, value_name = "N", default_value_t = 3_000_000)]
    large_transactions: u64,
    /// The size of the memory run's chain
    #[arg(long, value_name = "N", default_value_t = 1_500_000)]
    memory_transactions: u64,
    /// The limit of the memory runs
    #[arg(long, value_name = "SIZE", default_value = "256MB")]
    memory: ByteSize,
    #[command(flatten)]
    tip: tip::Options,
    #[command(flatten)]
    ledger: ledger::Options,
    #[command(flatten)]
    bitcoin: bitcoin::Options,
    #[command(flatten)]
    hive: hive::Options,
    #[command(flatten)]
    flow: flow::Options,
    /// The seed of the generated chains
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many times each contender loads a chain; the median counts
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    runs: u16,
    /// Where chains, dumps and the server's data stay until the end [default: beside this program]
    #[arg(long, value_name = "FOLDER")]
    work_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Load,
    Memory,
    Lookups,
    Profiles,
    Parquet,
    Seed,
    Bitcoin,
    Hive,
    Flow,
    Tip,
    Overview,
    Ledger,
}

/// Prints results on standard output and progress on standard error. A missed target is no error; a
/// baseline that ends with other rows than chainsink's is.
pub fn run(options: &Options) -> Result<()> {
    let real = options.real.as_deref().map(Chain::real).transpose()?;
    let bench = Workbench::open(options.work_dir.as_deref())?;
    println!("{}", bench.describe()?);
    let runs = usize::from(options.runs);
    let generate = |transactions| Chain::generate(&bench, options.seed, transactions, None);
    let usual_size = Some(options.transactions).filter(|&size| size > 0);

    if options.only.contains(&Part::Load) {
        let mut results = Vec::new();
        if let Some(real) = &real {
            results.push(load::measure(&bench, real, None, runs, Recipe::rival)?);
        }
        for size in usual_size.into_iter().chain(options.large.then_some(options.large_transactions)) {
            let (whole, tenth) = (generate(size)?, generate(size / 10)?);
            results.push(load::measure(&bench, &whole, Some(&tenth), runs, Recipe::rival)?);
        }
        load::print(&results, runs);
    }
    if options.only.contains(&Part::Memory) {
        let mut chain =
            Chain::generate(&bench, options.seed, options.memory_transactions, Some("many-keys"))?;
        // Its memory is outside the limit.
        chain.has_ledger = false;
        memory::report(&bench, &chain, options.memory)?;
    }
    if options.only.contains(&Part::Lookups) {
        for chain in real.into_iter().chain(usual_size.map(generate).transpose()?) {
            lookups::report(&bench, &chain)?;
        }
    }
    if let (true, Some(size)) = (options.only.contains(&Part::Profiles), usual_size) {
        profiles::report(&bench, &generate(size)?, runs)?;
    }
    if options.only.contains(&Part::Parquet) {
        let real = options.real.as_deref().map(Chain::real);
        for chain in real.into_iter().chain(usual_size.map(generate)) {
            parquet::report(&bench, &chain?, runs)?;
        }
    }
    if options.only.contains(&Part::Seed) {
        bitcoin::report_seed(&bench, &options.bitcoin, options.seed, runs, options.memory)?;
    }
    if options.only.contains(&Part::Bitcoin) {
        bitcoin::report_sync(&bench, &options.bitcoin, options.seed, runs, options.memory)?;
    }
    if options.only.contains(&Part::Ledger) {
        // Dolos cannot leave Byron by a config's setting, so its generated chains begin in Conway.
        let devnet = |size| Chain::generate(&bench, options.seed, size, Some("devnet"));
        let sizes = usual_size.into_iter().chain(options.large.then_some(options.large_transactions));
        let real = options.real.as_deref().map(Chain::real);
        ledger::report(&bench, &options.ledger, options.seed, || {
            real.into_iter().chain(sizes.map(devnet)).collect()
        })?;
    }
    // Last, because they hold blocks and rows in memory, and a child's peak RSS starts from its parent's.
    if options.only.contains(&Part::Hive) {
        hive::report(&bench, &options.hive, options.seed, runs, options.memory)?;
    }
    if options.only.contains(&Part::Tip) {
        tip::report(&bench, &options.tip, options.seed, runs)?;
    }
    if options.only.contains(&Part::Flow) {
        flow::report(&bench, &options.flow, options.seed, runs)?;
    }
    if options.only.contains(&Part::Overview) {
        overview::report(&bench, options.seed)?;
    }
    Ok(())
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// Prints a Markdown table, ready for the docs.
fn print_table(title: &str, rows: impl IntoIterator<Item = Vec<String>>) {
    let mut table = tabled::builder::Builder::from_iter(rows).build();
    println!("\n{title}\n\n{}", table.with(tabled::settings::Style::markdown()));
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(super::median([9.0, 1.0, 2.0]), 2.0);
        assert_eq!(super::median([9.0, 1.0, 4.0, 2.0]), 3.0);
    }
}
