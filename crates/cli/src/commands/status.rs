//! `chainsink status`

use std::io::Write;

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::{Point, Stage, name_of};
use chainsink_postgres::{BackFill, DraftProgress, Reader, Status};
use indicatif::{HumanCount, HumanDuration};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::chains::GroupReport;
use crate::commands::{Command, Environment};
use crate::location::Choice;

/// Show what a database holds, and how far behind it is
#[derive(clap::Parser)]
#[command(name = "status")]
#[group(skip)]
pub struct Options {
    /// Print one JSON object. If several databases match, it has a list of them, called databases
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    choice: Choice,
}

impl Command for Options {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { program, location, stop, .. } = *environment;
        if let Some(files) = &self.choice.files.parquet {
            return Ok(std::io::stdout()
                .write_all(super::status_of_files::describe(program, files, self.json)?.as_bytes())?);
        }
        let locations = location.all_existing(&self.choice, stop)?;
        let (mut texts, mut objects) = (Vec::new(), Vec::new());
        for location in &locations {
            let target = location.target()?;
            let mut reader = Reader::open(&target, stop)?;
            let schema = program.schema_in(&reader)?;
            let status = reader.status(&schema)?;
            let draft = location.draft_folder()?.filter(|_| status.tip.is_none()).and_then(|folder| {
                folder.progress().map(|DraftProgress { tip, stage }| Draft {
                    tip,
                    stage,
                    bytes: folder.bytes(),
                })
            });
            let layout = serde_json::from_str(&schema.layout).unwrap_or_default();
            let report = program.report_on(reader.chain(), &status.groups, status.state.as_deref())?;
            texts.push(as_text(target.database(), &status, draft, &layout, report.as_ref()));
            objects.push(as_json(target.database(), &status, draft, &layout, report.as_ref()));
        }
        let text = match &objects[..] {
            _ if !self.json => texts.join("\n"),
            [only] => format!("{only:#}\n"),
            several => format!("{:#}\n", json!({"databases": several})),
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}

/// A load by pages, whose rows are not in the tables yet.
#[derive(Clone, Copy)]
struct Draft {
    tip: Option<Point>,
    stage: Stage,
    bytes: u64,
}

fn phase(status: &Status) -> &'static str {
    match status.stage {
        Stage::Loading => "loading",
        Stage::Indexing => "indexing",
        Stage::Ready if status.running => "following",
        Stage::Ready if !status.missing_indexes.is_empty() => "indexing",
        Stage::Ready => "ready",
    }
}

fn lag_blocks(status: &Status) -> Option<u64> {
    Some(status.node_height?.saturating_sub(status.tip.map_or(0, |tip| tip.height)))
}

fn as_json(
    database: &str,
    status: &Status,
    draft: Option<Draft>,
    layout: &Map<String, Value>,
    report: Option<&GroupReport>,
) -> Value {
    let back_fills = status
        .back_fills
        .iter()
        .map(|BackFill { groups, tip }| json!({"groups": groups, "height": tip.map(|tip| tip.height)}));
    let tables =
        status.tables.iter().map(|(name, rows, bytes)| (*name, json!({"rows": rows, "bytes": bytes})));
    let mut json = json!({
        "database": database,
        "chain": status.identity.chain,
        "network": status.identity.network,
        "phase": phase(status),
        "running": status.running,
        "blocked": status.blocked,
        "missing_indexes": status.missing_indexes,
        "height": status.tip.map(|tip| tip.height),
        "slot": status.tip.map(|tip| tip.slot),
        "hash": status.tip.map(|tip| hex::encode(tip.id())),
        "draft": draft.map(|Draft { tip, stage, bytes }| {
            json!({"height": tip.map(|tip| tip.height), "indexing": stage == Stage::Indexing, "bytes": bytes})
        }),
        "node_height": status.node_height,
        "final_height": status.final_height,
        "lag_blocks": lag_blocks(status),
        "lag_seconds": status.lag_seconds,
        "groups": status.groups,
        "back_fills": back_fills.collect::<Value>(),
        "layout": layout,
        "rollback_floor": status.floor.map(|floor| floor.height),
        "database_bytes": status.database_bytes,
        "tables": tables.collect::<Value>(),
    });
    if let Some(report) = report {
        json[report.group.name] = report.json.clone();
    }
    json
}

/// Each setting as its flag would give it.
fn as_flags(layout: &Map<String, Value>) -> String {
    let mut flags = layout.iter().map(|(key, value)| {
        let value = match value {
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().join(","),
            Value::Number(number) => number.to_string(),
            Value::Bool(true) => return format!("--{}", key.replace('_', "-")),
            _ => "all".to_owned(),
        };
        format!("--{} {value}", key.replace('_', "-"))
    });
    flags.join(" ")
}

fn as_text(
    database: &str,
    status: &Status,
    draft: Option<Draft>,
    layout: &Map<String, Value>,
    report: Option<&GroupReport>,
) -> String {
    let size = |bytes: u64| ByteSize(bytes).display().si().to_string();
    let behind = lag_blocks(status).map(|blocks| format!("{blocks} blocks behind the node when last heard"));
    let age = status.lag_seconds.map(|seconds| std::time::Duration::from_secs(seconds.max(0) as u64));
    let lag: Vec<_> = behind
        .into_iter()
        .chain(age.map(|age| format!("the last block is {} old", HumanDuration(age))))
        .collect();
    let facts = [
        ("database", database.to_owned()),
        ("chain", status.identity.chain.clone()),
        ("network", status.identity.network.clone()),
        ("phase", format!("{}{}", phase(status), if status.running { "" } else { "; no sync is running" })),
        ("height", name_of(status.tip)),
        ("lag", if lag.is_empty() { "unknown".to_owned() } else { lag.join("; ") }),
        ("groups", status.groups.join(", ")),
        ("size", size(status.database_bytes)),
    ];
    let layout = (!layout.is_empty()).then(|| ("layout", as_flags(layout)));
    let floor =
        status.floor.map(|floor| ("floor", format!("rows are pruned, so no rollback goes below {floor}")));
    let back_fills = status.back_fills.iter().map(|BackFill { groups, tip }| {
        let state =
            tip.map_or("waits to be back-filled".to_owned(), |tip| format!("back-filled up to {tip}"));
        ("adding", format!("{}: {state}", groups.join(", ")))
    });
    let draft = draft.map(|Draft { tip, stage, bytes }| {
        let work = if stage == Stage::Indexing { ", and their indexes are being written" } else { "" };
        let (bytes, tip) = (size(bytes), name_of(tip));
        ("draft", format!("{bytes} of files reach {tip}{work}; the tables are empty until the load ends"))
    });
    let indexes = (!status.missing_indexes.is_empty())
        .then(|| ("indexes", format!("not built yet: {}", status.missing_indexes.join(", "))));
    let report = report
        .into_iter()
        .flat_map(|report| report.lines.iter().map(|line| (report.group.name, line.clone())));
    let facts = facts
        .into_iter()
        .chain(status.blocked.clone().map(|blocked| ("waiting", blocked)))
        .chain(draft)
        .chain(indexes)
        .chain(status.final_height.map(|height| ("final", format!("up to block {height}"))))
        .chain(report)
        .chain(back_fills)
        .chain(layout)
        .chain(floor)
        .map(|(name, value)| format!("{name:9}{value}\n"));
    let row = |name: &str, rows: &str, bytes: &str| format!("{name:28}{rows:>15}{bytes:>11}\n");
    let mut tables = status.tables.clone();
    tables.sort_by_key(|(.., bytes)| std::cmp::Reverse(*bytes));
    let tables =
        tables.into_iter().map(|(name, rows, bytes)| row(name, &HumanCount(rows).to_string(), &size(bytes)));
    facts.chain(["\n".to_owned(), row("table", "rows", "size")]).chain(tables).collect()
}
