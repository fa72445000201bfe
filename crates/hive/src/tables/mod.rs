//! HAF's tables. Each file declares some, and writes their rows.

pub mod accounts;
pub mod blocks;
mod checks;
mod events;
pub(crate) mod lengths;
pub mod operations;
mod tally;
mod views;

use std::sync::Arc;

use anyhow::Result;
use chainsink_engine::Rows;
use chainsink_engine::schema::{FlagNames, Group, PrunedRows, Pruning, Row, Schema};

use self::accounts::Accounts;
use crate::{Decoded, Hive, Profile};

pub static CORE: Group = Group {
    name: "core",
    about: "Everything, in the SQL schema `hafd`. The views are in `hive`. Times are in UTC.",
    by_default: true,
    growth: 9.0,
};

pub fn schema(profile: &Profile) -> Schema {
    // A rollback goes in this order, and finds signatures through their transactions.
    let mut tables = vec![
        blocks::Block::table(),
        blocks::ExtraSignature::table(),
        blocks::Transaction::table(),
        operations::OperationType::table(),
        operations::Operation::table(),
        operations::AppliedHardfork::table(),
        accounts::Account::table(),
        accounts::AccountOperation::table(),
    ];
    let hides = profile.hides_sequence_numbers();
    if hides {
        tables.extend(tally::tables());
    }
    let layout = serde_json::Value::Object(profile.settings()).to_string();
    // Accounts are never pruned.
    let pruned =
        tables.iter().copied().filter(|table| table.undo.is_some() && *table != accounts::Account::table());
    let pruning = profile.prune_blocks.map(|blocks| Pruning {
        depth: blocks.into(),
        rows: PrunedRows::OldBlocks,
        tables: pruned.collect(),
        flag: "--prune-blocks",
    });
    let for_events = profile.clone();
    Schema {
        namespace: "hafd",
        views: &views::ALL,
        key_spaces: vec![accounts::keys(profile)],
        view_namespace: "hive",
        layout,
        pruning,
        event_sql: Arc::new(move |event| events::sql_at(&for_events, event)),
        checks: if hides { &checks::ALL[1..] } else { &checks::ALL },
        flags: FlagNames { network: "the source", files: Some("--block-log") },
        tip_time: "SELECT created_at FROM blocks ORDER BY num DESC LIMIT 1",
        first_height: profile.first_block.map_or(0, u64::from),
        predecessor: Some(("HAF", ("operations", "body_binary"))),
        ..Schema::of_tables(tables)
    }
}

pub(crate) fn write(hive: &Hive, block: &Decoded<'_>, rows: &mut Rows) -> Result<()> {
    let mut accounts = Accounts::look_up(hive, block, rows);
    if rows.is_dry_run() {
        return Ok(());
    }
    accounts.create_implied(rows)?;
    for operation in &block.operations {
        operations::write(block, operation, rows);
        accounts.apply(operation, rows)?;
    }
    if block.is_kept {
        blocks::write(block, accounts.producer()?, rows);
    }
    accounts.finish(rows);
    Ok(())
}
