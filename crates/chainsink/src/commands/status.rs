//! `chainsink status`

use std::io::Write;

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::{Stage, Stop, name_of};
use chainsink_postgres::{Reader, Status};
use indicatif::{HumanCount, HumanDuration};
use serde_json::json;

use crate::{chains, location};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    choice: location::Choice,
}

pub fn run(options: &Options, location: &location::Options, stop: &Stop) -> Result<()> {
    let location = location.existing(&options.choice, stop)?;
    let mut reader = Reader::open(&location.target()?, stop)?;
    let status = reader.status(&chains::schema_of(reader.chain())?)?;
    let text = if options.json { format!("{:#}\n", as_json(&status)) } else { as_text(&status) };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

fn phase(status: &Status) -> &'static str {
    match status.stage {
        Stage::Loading => "loading",
        Stage::Indexing => "indexing",
        Stage::Ready if status.running => "following",
        Stage::Ready => "ready",
    }
}

fn lag_blocks(status: &Status) -> Option<u64> {
    Some(status.node_height?.saturating_sub(status.tip.map_or(0, |tip| tip.height)))
}

fn as_json(status: &Status) -> serde_json::Value {
    let tables =
        status.tables.iter().map(|(name, rows, bytes)| (*name, json!({"rows": rows, "bytes": bytes})));
    json!({
        "chain": status.identity.chain,
        "network": status.identity.network,
        "phase": phase(status),
        "running": status.running,
        "height": status.tip.map(|tip| tip.height),
        "slot": status.tip.map(|tip| tip.slot),
        "hash": status.tip.map(|tip| hex::encode(tip.hash)),
        "node_height": status.node_height,
        "lag_blocks": lag_blocks(status),
        "lag_seconds": status.lag_seconds,
        "groups": status.groups,
        "database_bytes": status.database_bytes,
        "tables": tables.collect::<serde_json::Value>(),
    })
}

fn as_text(status: &Status) -> String {
    let size = |bytes: u64| ByteSize(bytes).display().si().to_string();
    let behind = lag_blocks(status).map(|blocks| format!("{blocks} blocks behind the node when last heard"));
    let age = status.lag_seconds.map(|seconds| std::time::Duration::from_secs(seconds.max(0) as u64));
    let lag: Vec<_> = behind
        .into_iter()
        .chain(age.map(|age| format!("the last block is {} old", HumanDuration(age))))
        .collect();
    let facts = [
        ("chain", status.identity.chain.clone()),
        ("network", status.identity.network.clone()),
        ("phase", format!("{}{}", phase(status), if status.running { "" } else { "; no sync is running" })),
        ("height", name_of(status.tip)),
        ("lag", if lag.is_empty() { "unknown".to_owned() } else { lag.join("; ") }),
        ("groups", status.groups.join(", ")),
        ("size", size(status.database_bytes)),
    ];
    let facts = facts.into_iter().map(|(name, value)| format!("{name:9}{value}\n"));
    let row = |name: &str, rows: &str, bytes: &str| format!("{name:28}{rows:>15}{bytes:>11}\n");
    let mut tables = status.tables.clone();
    tables.sort_by_key(|(.., bytes)| std::cmp::Reverse(*bytes));
    let tables =
        tables.into_iter().map(|(name, rows, bytes)| row(name, &HumanCount(rows).to_string(), &size(bytes)));
    facts.chain(["\n".to_owned(), row("table", "rows", "size")]).chain(tables).collect()
}
