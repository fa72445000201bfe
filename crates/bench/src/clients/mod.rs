//! Blockfrost's most common queries, on our indexes and on cardano-db-sync's.

mod databases;
mod timing;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use chainsink_testkit::cardano::{ChainSpec, blake2b_256};
use databases::Databases;
use timing::Timing;
use workload::QUERIES;

use super::{print_table, verdict};

const SLOWEST_RATIO: f64 = 1.2;

#[derive(clap::Args)]
pub struct Options {
    /// The folder src/sql of blockfrost-backend-ryo
    #[arg(long, value_name = "FOLDER")]
    queries: PathBuf,
    /// Also compare after running this SQL on both sides, such as the indexes that the client asks for
    #[arg(long, value_name = "FILE")]
    extra_indexes: Option<PathBuf>,
    /// Where the databases stay, for the next run. Delete it after a change to chainsink
    #[arg(long, value_name = "FOLDER")]
    keep: PathBuf,
    /// The size of the generated chain
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    transactions: u64,
    /// About how long to spend on each query
    #[arg(long, value_name = "N", default_value_t = 2)]
    seconds: u64,
}

/// A missed target is no error; two answers to one query are.
pub fn run(options: &Options) -> Result<()> {
    let read = |path: &Path, hint: &str| {
        fs::read_to_string(path).with_context(|| format!("cannot read {}\n  hint: {hint}", path.display()))
    };
    let files = QUERIES.iter().map(|(name, ..)| options.queries.join(name).with_extension("sql"));
    let queries = files.map(|file| read(&file, "--queries takes src/sql of blockfrost-backend-ryo 6.7"));
    let queries = queries.collect::<Result<Vec<_>>>()?;
    let extra = options.extra_indexes.as_deref().map(|file| read(file, "name a file of SQL")).transpose()?;

    let databases = Databases::open(&options.keep)?;
    let plain = ["chainsink", "classic"].map(|side| format!("{side}_{}", options.transactions));
    databases.load(&plain[0], &ChainSpec::new(1, options.transactions))?;
    databases.with_classic_indexes(&plain[1], &plain[0])?;
    let mut pairs = vec![("as loaded", plain.clone())];
    if let Some(script) = extra {
        let version = hex::encode(&blake2b_256(script.as_bytes())[..4]);
        let names = plain.clone().map(|name| format!("{name}_{version}"));
        names.iter().zip(&plain).try_for_each(|(name, from)| databases.with_script(name, from, &script))?;
        pairs.push(("with the extra indexes on both sides", names));
    }
    for (label, [ours, classic]) in pairs {
        let mut sessions = [databases.session(&ours)?, databases.session(&classic)?];
        let mut timings = Vec::new();
        for ((name, key, arguments), sql) in QUERIES.into_iter().zip(&queries) {
            let time = Duration::from_secs(options.seconds);
            timings.push(timing::measure(&mut sessions, sql, key, arguments, time).context(name)?);
        }
        print(&format!("Blockfrost's queries on {} transactions, {label}", options.transactions), &timings);
    }
    Ok(())
}

fn print(title: &str, timings: &[Timing]) {
    let head = ["Query", "chainsink, ms", "Classic's, ms", "Ratio", "Pages", "Classic's pages", "We scan"];
    let rows = QUERIES.iter().zip(timings).map(|((name, ..), Timing { sides: [ours, classic], ratio })| {
        vec![
            format!("`{}`", name.rsplit('/').next().unwrap_or(name)),
            format!("{:.2}", ours.milliseconds),
            format!("{:.2}", classic.milliseconds),
            format!("{ratio:.*}", if *ratio < 0.1 { 4 } else { 2 }),
            format!("{:.0}", ours.pages),
            format!("{:.0}", classic.pages),
            ours.scanned.join(", "),
        ]
    });
    print_table(title, [head.map(String::from).to_vec()].into_iter().chain(rows));
    let worst = timings.iter().map(|timing| timing.ratio).fold(0.0, f64::max);
    println!("\nThe highest ratio is {worst:.2}; limit {SLOWEST_RATIO}, {}", verdict(worst <= SLOWEST_RATIO));
    let lookups = QUERIES.iter().zip(timings).filter(|((_, key, _), _)| key.needs_no_extra_index());
    let scanning = lookups.filter(|(_, timing)| !timing.sides[0].scanned.is_empty()).count();
    println!(
        "{scanning} look-ups of an address, an account or an asset scan a table, {}",
        verdict(scanning == 0)
    );
}
