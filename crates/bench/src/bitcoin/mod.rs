//! `seed` and `sync bitcoin`, on generated inputs and a tenth of them.

mod input;
mod seeder;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, value_parser};

use super::load::{self, Rival};
use super::memory;
use super::workbench::Workbench;
pub use input::BlockChain;
use input::Seed;
use seeder::Seeder;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The outputs in the generated seed, and in the generated Bitcoin chain
    #[arg(long, value_name = "N", default_value_t = 5_000_000, value_parser = value_parser!(u64).range(10..))]
    pub outputs: u64,
    /// How many times the seeder's slow write pattern is replayed, if less often than --runs
    #[arg(long, value_name = "N")]
    seeder_runs: Option<usize>,
    /// Replay it only on the tenth
    #[arg(long)]
    seeder_on_tenth: bool,
}

pub fn report_seed(
    bench: &Workbench,
    options: &Options,
    seed: u64,
    runs: usize,
    limit: ByteSize,
) -> Result<()> {
    let (whole, tenth) =
        (Seed::generate(bench, seed, options.outputs)?, Seed::generate(bench, seed, options.outputs / 10)?);
    let measure = |input: &Seed, tenth, seeder_runs| {
        load::measure(bench, input, tenth, runs, |finished, _| {
            let seeder = Seeder::of(finished, input)?;
            Ok(Some(Rival {
                name: "the seeder's write pattern",
                target: seeder::SPEEDUP,
                runs: seeder_runs,
                replay: Box::new(move |target| Ok(vec![("writing", seeder.replay(target)?)])),
            }))
        })
    };
    let seeder_runs = options.seeder_runs.unwrap_or(runs);
    let results = match options.seeder_on_tenth {
        true => vec![measure(&whole, Some(&tenth), 0)?, measure(&tenth, None, seeder_runs)?],
        false => vec![measure(&whole, Some(&tenth), seeder_runs)?],
    };
    load::print(&results, runs);
    memory::report(bench, &whole, limit)
}

pub fn report_sync(
    bench: &Workbench,
    options: &Options,
    seed: u64,
    runs: usize,
    limit: ByteSize,
) -> Result<()> {
    let generate = |outputs| BlockChain::generate(bench, seed, outputs);
    let (whole, tenth) = (generate(options.outputs)?, generate(options.outputs / 10)?);
    load::print(&[load::measure(bench, &whole, Some(&tenth), runs, |_, _| Ok(None))?], runs);
    memory::report(bench, &whole, limit)
}
