//! What a smaller profile saves, and what it costs to add a group later.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::chain::Chain;
use super::sync::{self, sync_from};
use super::workbench::{Database, Workbench, warm};
use super::{median, print_table};

const PROFILES: [&str; 9] = [
    "--preset=minimal",
    "--preset=utxo-only",
    "--preset=spo",
    "--preset=dapp",
    "",
    "--preset=everything-no-ledger",
    "--addresses=table",
    "--outputs=bootstrap",
    "--json-type=text",
];
const GROUPS: [&str; 9] = [
    "utxo",
    "tx_in",
    "multi_asset",
    "metadata",
    "scripts_datums",
    "stake_delegation",
    "pool",
    "governance",
    "cbor",
];
const EVERYTHING: &str = "--preset=everything-no-ledger";

pub fn report(bench: &Workbench, chain: &Chain, runs: usize) -> Result<()> {
    let heading = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    let mut loads = vec![heading(&["Profile", "Time", "chainsink's CPU", "Database"])];
    for flag in PROFILES {
        let name = if flag.is_empty() { "the default".to_owned() } else { format!("`{flag}`") };
        eprintln!("{}: {name}", chain.label);
        let (mut timed, mut bytes) = (Vec::new(), 0);
        for _ in 0..runs {
            let database = bench.new_database("profile")?;
            timed.push(load(&database, chain, flag)?);
            bytes = database.session()?.value("SELECT pg_database_size(current_database())")?;
        }
        loads.push([vec![name], medians(&timed), vec![ByteSize(bytes).display().si().to_string()]].concat());
    }
    print_table(&format!("Profiles, {}", chain.label), loads);

    let full = bench.new_database("everything")?;
    load(&full, chain, EVERYTHING)?;
    let expected = digests(&full)?;
    let mut back_fills = vec![heading(&["Group", "Time", "chainsink's CPU"])];
    for group in GROUPS {
        eprintln!("{}: back-filling {group}", chain.label);
        let mut timed = Vec::new();
        for _ in 0..runs {
            let database = full.copy("profile")?;
            sync::run(&database, ["drop", group].map(OsStr::new), None)?;
            database.session()?.run("VACUUM")?;
            timed.push(load(&database, chain, &format!("--with={group}"))?);
            ensure!(
                timed.len() > 1 || digests(&database)? == expected,
                "back-filling {group} gave other rows"
            );
        }
        back_fills.push([vec![format!("`{group}`")], medians(&timed)].concat());
    }
    print_table(&format!("Adding a group to all the others, {}", chain.label), back_fills);
    Ok(())
}

fn load(database: &Database, chain: &Chain, flag: &str) -> Result<sync::SyncRun> {
    warm(&chain.db)?;
    let flags = ["--node-db".as_ref(), chain.db.as_os_str(), flag.as_ref()];
    sync_from(database, &chain.config, &flags[..if flag.is_empty() { 2 } else { 3 }], None)
}

fn medians(runs: &[sync::SyncRun]) -> Vec<String> {
    let seconds =
        [median(runs.iter().map(|run| run.seconds)), median(runs.iter().map(|run| run.cpu_seconds))];
    seconds.map(|seconds| format!("{seconds:.2} s")).into()
}

/// What `verify` prints, without its log lines.
fn digests(database: &Database) -> Result<Vec<String>> {
    let log = sync::run(database, [OsStr::new("verify")], None)?.log;
    Ok(log.lines().filter(|line| line.starts_with(char::is_lowercase)).map(str::to_owned).collect())
}
