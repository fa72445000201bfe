//! `chainsink status --parquet`

use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::name_of;
use chainsink_parquet::{Manifest, Target};
use indicatif::HumanCount;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::chains::GroupReport;
use crate::program::Program;

pub fn describe(program: &Program, files: &Path, in_json: bool) -> Result<String> {
    let manifest = Manifest::read_checked(&Target::new(files, &std::env::temp_dir(), 0)?)?;
    let report = program.report_on(&manifest.chain, &manifest.groups, manifest.state())?;
    if !in_json {
        return Ok(as_text(&manifest, report));
    }
    let mut json = as_json(&manifest);
    if let Some(report) = report {
        json[report.group.name] = report.json;
    }
    Ok(format!("{json:#}\n"))
}

fn bytes(manifest: &Manifest) -> u64 {
    manifest.totals().values().fold(0, |sum, [.., bytes]| sum.saturating_add(*bytes))
}

fn as_json(manifest: &Manifest) -> Value {
    let tables = manifest.totals().into_iter();
    let tables = tables
        .map(|(name, [files, rows, bytes])| (name, json!({"files": files, "rows": rows, "bytes": bytes})));
    json!({
        "chain": manifest.chain,
        "network": manifest.network,
        "height": manifest.tip().map(|tip| tip.height),
        "slot": manifest.tip().map(|tip| tip.slot),
        "hash": manifest.tip().map(|tip| hex::encode(tip.id())),
        "groups": manifest.groups,
        "partition_blocks": manifest.partition_blocks,
        "bytes": bytes(manifest),
        "tables": tables.collect::<Value>(),
    })
}

fn as_text(manifest: &Manifest, report: Option<GroupReport>) -> String {
    let size = |bytes: u64| ByteSize(bytes).display().si().to_string();
    let facts = [
        ("chain", manifest.chain.clone()),
        ("network", manifest.network.clone()),
        ("height", name_of(manifest.tip())),
        ("groups", manifest.groups.join(", ")),
        ("size", size(bytes(manifest))),
    ];
    let row = |[name, files, rows, bytes]: [&str; 4]| format!("{name:28}{files:>8}{rows:>15}{bytes:>11}\n");
    let tables = manifest.totals().into_iter().sorted_by_key(|(_, [.., bytes])| std::cmp::Reverse(*bytes));
    let tables = tables.map(|(name, [files, rows, bytes])| {
        row([name, &files.to_string(), &HumanCount(rows).to_string(), &size(bytes)])
    });
    let report =
        report.iter().flat_map(|report| report.lines.iter().map(|line| (report.group.name, line.clone())));
    let facts = facts.into_iter().chain(report).map(|(name, value)| format!("{name:9}{value}\n"));
    facts.chain(["\n".to_owned(), row(["table", "files", "rows", "size"])]).chain(tables).collect()
}
