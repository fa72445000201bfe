//! The SQL that Cardano adds when something happens to a database, such as a change of layout or a back-fill.

use chainsink_engine::Scope;
use chainsink_engine::schema::{Event, Table};

use super::ledger::{self, LedgerOutputs, LedgerSnapshot};
use super::off_chain::*;
use super::prelude::*;
use crate::profile::{EpochView, Layout};

pub fn sql_at(layout: &Layout, event: &Event<'_>) -> Vec<String> {
    match *event {
        Event::LayoutChanged => {
            vec![format!("UPDATE epoch_sync_enabled SET enabled = {}", layout.epoch_view == EpochView::On)]
        }
        Event::RowsAdded(table) if table == LedgerSnapshot::table() => {
            vec![delete(table, ledger::SPARE_SNAPSHOTS)]
        }
        Event::TableNeeded(table) if table == LedgerOutputs::table() => {
            vec![ledger::outputs::from_tx_out(super::dependencies::is_pointer(layout.addresses))]
        }
        Event::BackFilled(scope) => delete_stale_downloads(scope),
        _ => Vec::new(),
    }
}

fn delete(table: &Table, condition: &str) -> String {
    format!("DELETE FROM ONLY {} AS t WHERE {condition}", table.name)
}

/// Downloads outlast the dropping of the group that links to them. A fork may have undone a link meanwhile, and another
/// may have its id now. An error does not tell which link it was for, so each is tried again.
fn delete_stale_downloads(scope: &Scope) -> Vec<String> {
    const STALE_POOL: &str = "NOT EXISTS (SELECT FROM pool_metadata_ref p \
        WHERE p.id = t.pmr_id AND p.pool_id = t.pool_id AND p.hash = t.hash)";
    const STALE_VOTE: &str =
        "NOT EXISTS (SELECT FROM voting_anchor a WHERE a.id = t.voting_anchor_id AND a.data_hash = t.hash)";
    const PART_OF_NO_VOTE: &str =
        "NOT EXISTS (SELECT FROM off_chain_vote_data d WHERE d.id = t.off_chain_vote_data_id)";
    let mut statements = Vec::new();
    if scope.adds(&POOL) {
        statements.extend([delete(PoolData::table(), STALE_POOL), delete(PoolFetchError::table(), "true")]);
    }
    if scope.adds(&GOVERNANCE) {
        statements.extend([delete(VoteData::table(), STALE_VOTE), delete(VoteFetchError::table(), "true")]);
        let parts = [
            VoteAuthor::table(),
            VoteDrepData::table(),
            VoteExternalUpdate::table(),
            VoteGovActionData::table(),
            VoteReference::table(),
        ];
        statements.extend(parts.map(|table| delete(table, PART_OF_NO_VOTE)));
    }
    statements
}
