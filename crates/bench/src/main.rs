//! The benchmark: chainsink against a restore and against the best published recipe, on one server.

mod bitcoin;
mod chain;
mod clients;
mod contents;
mod flow;
mod hive;
mod ledger;
mod load;
mod lookups;
mod memory;
mod overview;
mod pages;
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
use std::process::ExitCode;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use chain::Chain;
use recipe::Recipe;
use workbench::{Workbench, beside_this_program};

/// Measure the `chainsink` binary beside this one against its baselines
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct CommandLine {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Other {
    /// Time Blockfrost's queries on chainsink's indexes and on cardano-db-sync's
    Clients(clients::Options),
}

#[derive(Args)]
struct Options {
    /// The parts to run
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "pages,load,memory,lookups,profiles,parquet,seed,bitcoin,hive,tip,flow,overview"
    )]
    only: Vec<Part>,
    /// Measure this chainsink binary, in place of the one beside this program
    #[arg(long, value_name = "PROGRAM")]
    chainsink: Option<PathBuf>,
    /// Compare with another chainsink binary. The overview then sets the two side by side, over --runs turns
    /// each, and every other part runs once for each of them
    #[arg(long, value_name = "PROGRAM")]
    against: Option<PathBuf>,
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
    /// The size of the Cardano chain that is loaded by pages; 0 leaves it out
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    pages_transactions: u64,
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

/// They run in this order. From Hive on they hold blocks and rows in memory, so those come last: a child's peak RSS
/// starts from its parent's.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Pages,
    Load,
    Memory,
    Lookups,
    Profiles,
    Parquet,
    Seed,
    Bitcoin,
    Ledger,
    Hive,
    Tip,
    Flow,
    Overview,
}

fn main() -> ExitCode {
    let outcome = match CommandLine::parse() {
        CommandLine { other: Some(Other::Clients(options)), .. } => clients::run(&options),
        CommandLine { other: None, options } => run(&options),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Prints results on standard output and progress on standard error. A missed target is no error; a
/// baseline that ends with other rows than chainsink's is.
fn run(options: &Options) -> Result<()> {
    // The paths are made absolute, because some commands run in a folder of their own.
    let find =
        |path: &PathBuf| path.canonicalize().with_context(|| format!("cannot find {}", path.display()));
    let ours = options.chainsink.as_ref().map_or_else(|| beside_this_program("chainsink"), find)?;
    let other = options.against.as_ref().map(find).transpose()?;
    let real = options.real.as_deref().map(Chain::real).transpose()?;
    let mut bench = Workbench::open(ours.clone(), options.work_dir.as_deref())?;
    println!("{}", bench.describe()?);

    for &part in Part::value_variants().iter().filter(|part| options.only.contains(part)) {
        match &other {
            None => report(&bench, options, real.as_ref(), part)?,
            Some(other) if part == Part::Overview => {
                overview::compare(&mut bench, [other, &ours], options.seed, options.runs.into())?;
            }
            Some(other) => {
                for program in [other, &ours] {
                    println!("\n## {}", program.display());
                    bench.chainsink.clone_from(program);
                    report(&bench, options, real.as_ref(), part)?;
                }
            }
        }
    }
    Ok(())
}

fn report(bench: &Workbench, options: &Options, real: Option<&Chain>, part: Part) -> Result<()> {
    let (seed, runs, limit) = (options.seed, usize::from(options.runs), options.memory);
    let generate = |transactions| Chain::generate(bench, seed, transactions, None);
    let usual_size = Some(options.transactions).filter(|&size| size > 0);
    let sizes = || usual_size.into_iter().chain(options.large.then_some(options.large_transactions));
    let on_real_and_generated = |measure: &dyn Fn(&Chain) -> Result<()>| {
        real.map_or(Ok(()), measure)?;
        usual_size.map_or(Ok(()), |size| measure(&generate(size)?))
    };
    match part {
        Part::Pages => {
            let mut results = Vec::from_iter(real.map(|real| pages::measure(bench, real, runs)).transpose()?);
            let sizes =
                [Some(options.pages_transactions), options.large.then_some(options.large_transactions)];
            for size in sizes.into_iter().flatten().filter(|&size| size > 0) {
                results.push(pages::measure(bench, &generate(size)?, runs)?);
            }
            let blocks = bitcoin::BlockChain::generate(bench, seed, options.bitcoin.outputs)?;
            results.push(pages::measure(bench, &blocks, runs)?);
            results.extend(options.hive.real_log().map(|log| pages::measure(bench, &log, runs)).transpose()?);
            pages::print(&results, runs);
            Ok(())
        }
        Part::Load => {
            let mut results = Vec::new();
            if let Some(real) = real {
                results.push(load::measure(bench, real, None, runs, Recipe::rival)?);
            }
            for size in sizes() {
                let (whole, tenth) = (generate(size)?, generate(size / 10)?);
                results.push(load::measure(bench, &whole, Some(&tenth), runs, Recipe::rival)?);
            }
            load::print(&results, runs);
            Ok(())
        }
        Part::Memory => {
            let mut chain = Chain::generate(bench, seed, options.memory_transactions, Some("many-keys"))?;
            // Its memory is outside the limit.
            chain.has_ledger = false;
            memory::report(bench, &chain, limit)
        }
        Part::Lookups => on_real_and_generated(&|chain| lookups::report(bench, chain)),
        Part::Profiles => usual_size.map_or(Ok(()), |size| profiles::report(bench, &generate(size)?, runs)),
        Part::Parquet => on_real_and_generated(&|chain| parquet::report(bench, chain, runs)),
        Part::Seed => bitcoin::report_seed(bench, &options.bitcoin, seed, runs, limit),
        Part::Bitcoin => bitcoin::report_sync(bench, &options.bitcoin, seed, runs, limit),
        Part::Ledger => {
            // Dolos cannot leave Byron by a config's setting, so its generated chains begin in Conway.
            let devnet = |size| Chain::generate(bench, seed, size, Some("devnet"));
            let real = options.real.as_deref().map(Chain::real);
            ledger::report(bench, &options.ledger, seed, || {
                real.into_iter().chain(sizes().map(devnet)).collect()
            })
        }
        Part::Hive => hive::report(bench, &options.hive, seed, runs, limit),
        Part::Tip => tip::report(bench, &options.tip, seed, runs),
        Part::Flow => flow::report(bench, &options.flow, seed, runs),
        Part::Overview => overview::report(bench, seed),
    }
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
