//! The ledger at mainnet's size: loading, following across an epoch boundary, restarting, and a peer.

mod following;
mod peer;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use chainsink_testkit::cardano::{Crowd, MAINNET_DELEGATORS};
use clap::{Args, value_parser};
use tempfile::TempDir;

use super::chain::Chain;
use super::contents::Contents;
use super::restore::Dump;
use super::sync::{Input, SyncRun};
use super::workbench::{Database, Workbench};
use super::{print_table, verdict};
use following::Following;

const MEMORY: ByteSize = ByteSize::mb(1_500);
const BOUNDARY_SECONDS: f64 = 5.0;
const RESTART_SECONDS: f64 = 10.0;
const PAUSE_SECONDS: f64 = 1.0;
const TIME_OF_RESTORE: f64 = 1.25;
/// The first rewards for all delegators are paid when this one begins.
const LAST_LOADED_EPOCH: usize = 4;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The size of the ledger; pools and DReps are in mainnet's proportion
    #[arg(long, value_name = "N", default_value_t = MAINNET_DELEGATORS, value_parser = value_parser!(u32).range(500..))]
    delegators: u32,
    /// A Dolos binary, which then imports the same chains
    #[arg(long, value_name = "FILE")]
    dolos: Option<PathBuf>,
    /// Stop an import by Dolos after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 1_800)]
    dolos_limit: u64,
}

/// `others` are the chains that only the comparison with Dolos loads.
pub fn report(
    bench: &Workbench,
    options: &Options,
    seed: u64,
    others: impl FnOnce() -> Result<Vec<Chain>>,
) -> Result<()> {
    let mut crowd = Crowd::new(seed, options.delegators);
    let label = format!("{} delegators, {} pools, {} DReps", crowd.delegators, crowd.pools, crowd.dreps);
    eprintln!("{label}: generating");
    let folder = TempDir::with_prefix_in("chain-", bench.folder.path())?;
    crowd.write(crowd.blocks_per_epoch() * (4 * LAST_LOADED_EPOCH + 1) / 4, folder.path())?;
    let chain = Chain::in_folder(label.clone(), folder.path())?;

    eprintln!("{label}: loading");
    let database = bench.new_database("chainsink")?;
    let load = chain.load(&database, None)?;
    let contents = Contents::of(&database, chain.checksum())?;
    expect_rewards_for_all(&database, &crowd, LAST_LOADED_EPOCH)?;
    let dump = Dump::of(&database, &contents)?;

    eprintln!("{label}: following for an epoch");
    let following = following::measure(&database, &chain, &mut crowd)?;
    expect_rewards_for_all(&database, &crowd, LAST_LOADED_EPOCH + 1)?;
    drop(database);

    eprintln!("{label}: restoring");
    let restored = bench.new_database("restore")?;
    let restore = dump.restore(&restored)?;
    contents.expect_in(&restored)?;
    drop((restored, dump));
    print(&format!("Ledger: {label}; {} rows, one run", contents.rows()), &load, restore, &following);

    if let Some(program) = &options.dolos {
        peer::report(bench, program, options.dolos_limit, (&chain, load.seconds), &others()?)?;
    }
    Ok(())
}

/// A ledger that has stopped would be fast too.
fn expect_rewards_for_all(database: &Database, crowd: &Crowd, epoch: usize) -> Result<()> {
    let paid = format!("SELECT count(*) FROM reward WHERE spendable_epoch = {epoch}");
    let paid: u32 = database.session()?.value(&paid)?;
    ensure!(
        paid >= crowd.delegators,
        "only {paid} of {} delegators are paid in epoch {epoch}",
        crowd.delegators
    );
    Ok(())
}

fn print(title: &str, load: &SyncRun, restore: f64, following: &Following) {
    let size = |bytes| ByteSize(bytes).display().si().to_string();
    let time = |seconds: f64| format!("{seconds:.2} s");
    let plain = |name: &str, value| vec![name.to_owned(), value, String::new()];
    let judged =
        |name: &str, value, limit, met| vec![name.to_owned(), value, format!("{limit}, {}", verdict(met))];
    let timed = |name, seconds, limit| judged(name, time(seconds), format!("{limit} s"), seconds <= limit);
    let (ratio, memory) = (load.seconds / restore, following.peak_rss);
    let rows = [
        ["", "measured", "limit"].map(String::from).to_vec(),
        plain("load, until indexed and analysed", time(load.seconds)),
        plain("pg_restore and ANALYZE", time(restore)),
        judged(
            "load against restore",
            format!("{ratio:.2}x"),
            format!("{TIME_OF_RESTORE}x"),
            ratio <= TIME_OF_RESTORE,
        ),
        plain("peak RSS while loading", size(load.peak_rss)),
        judged("peak RSS while following", size(memory), size(MEMORY.as_u64()), memory <= MEMORY.as_u64()),
        timed("computing a boundary, at most", following.boundary, BOUNDARY_SECONDS),
        plain("from an epoch's first block to its last ledger row", time(following.boundary_rows)),
        timed("slowest restart at an epoch's end", following.restart, RESTART_SECONDS),
        timed("longest wait for a block's commit", following.longest_pause, PAUSE_SECONDS),
    ];
    print_table(title, rows);
}
