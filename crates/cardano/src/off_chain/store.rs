//! Writes the outcome of a download. Each is one statement, so no lock is held while the server waits for us.
//!
//! JSON goes in as `jsonb`, which the server also assigns to a column of text.

use anyhow::Result;
use chainsink_engine::schema::{Row, Table};
use chainsink_postgres::{SideConnection, args};

use crate::off_chain::document::pool::Pool;
use crate::off_chain::document::vote::Vote;
use crate::off_chain::failure::Failure;
use crate::off_chain::link::{LAST_POOL_FAILURE, LAST_VOTE_FAILURE, Link, LinkKind};
use crate::tables::off_chain::{
    VoteAuthor, VoteDrepData, VoteExternalUpdate, VoteGovActionData, VoteReference,
};

/// The link, if it is still the one that was downloaded and no rollback is deleting it. A rollback that
/// comes later waits for this statement, and so sees its rows.
fn with_parent(link: &Link) -> String {
    format!(
        "WITH parent AS (SELECT * FROM {} WHERE id = $1 AND url = $2 AND hash = $3 AND role = $4
                         FOR KEY SHARE SKIP LOCKED)",
        link.kind.parents()
    )
}

pub fn pool(connection: &mut SideConnection, link: &Link, bytes: &[u8], pool: &Pool) -> Result<()> {
    let sql = format!(
        "{} INSERT INTO off_chain_pool_data (pool_id, pmr_id, hash, bytes, json, ticker_name)
         SELECT pool_id, id, hash, $5, $6::jsonb, $7 FROM parent ON CONFLICT DO NOTHING",
        with_parent(link)
    );
    let Link { id, url, hash, role, .. } = link;
    connection.execute(&sql, args![id, url, hash, role, bytes, &pool.json, &pool.ticker])
}

pub fn vote(connection: &mut SideConnection, link: &Link, bytes: &[u8], vote: &Vote) -> Result<()> {
    let tables = [
        VoteAuthor::table(),
        VoteDrepData::table(),
        VoteExternalUpdate::table(),
        VoteGovActionData::table(),
        VoteReference::table(),
    ];
    let sql = format!(
        "{}, document AS (
             INSERT INTO off_chain_vote_data (voting_anchor_id, hash, bytes, json, is_valid, warning, language, comment)
             SELECT id, hash, $5, $6::jsonb, $7, $8, $9, $10 FROM parent ON CONFLICT DO NOTHING
             RETURNING id AS off_chain_vote_data_id
         ), {} SELECT",
        with_parent(link),
        tables.map(insert_details).join(", ")
    );
    let Link { id, url, hash, role, .. } = link;
    let Vote { json, is_valid, warning, language, comment, details } = vote;
    let details = details.to_string();
    connection
        .execute(&sql, args![id, url, hash, role, bytes, json, is_valid, warning, language, comment, details])
}

fn insert_details(table: &Table) -> String {
    let own = table.columns.iter().filter(|column| column.references.is_none());
    let (name, columns) = (table.name, own.map(|column| column.name).collect::<Vec<_>>().join(", "));
    format!(
        "into_{name} AS (
             INSERT INTO {name} (off_chain_vote_data_id, {columns}) SELECT document.*, {columns}
             FROM document, jsonb_populate_recordset(NULL::{name}, $11::jsonb -> '{name}'))"
    )
}

/// `now` is in seconds since 1970.
pub fn failure(connection: &mut SideConnection, link: &Link, failure: &Failure, now: f64) -> Result<()> {
    const NOW: &str = "to_timestamp($6) AT TIME ZONE 'UTC'";
    let insert = match link.kind {
        // The time orders a pool's failures, so it rises even if the clock is set back.
        LinkKind::Pool => format!(
            "off_chain_pool_fetch_error (pool_id, pmr_id, fetch_error, fetch_time, retry_count)
             SELECT pool_id, id, $5, greatest({NOW}, last.fetch_time + interval '1 microsecond'),
                 CASE last.pmr_id WHEN id THEN last.retry_count + 1 ELSE 0 END
             FROM parent LEFT JOIN {LAST_POOL_FAILURE} ON true"
        ),
        LinkKind::Vote => format!(
            "off_chain_vote_fetch_error (voting_anchor_id, fetch_error, fetch_time, retry_count)
             SELECT id, $5, {NOW}, coalesce(last.retry_count + 1, 0)
             FROM parent LEFT JOIN {LAST_VOTE_FAILURE} ON true"
        ),
    };
    let Link { id, url, hash, role, .. } = link;
    let sql = format!("{} INSERT INTO {insert}", with_parent(link));
    connection.execute(&sql, args![id, url, hash, role, failure.describe(link), now])
}
