//! Finds the documents that are due. Each search goes by index, so the error rows that pile up over the
//! years cost nothing.

use anyhow::Result;
use chainsink_engine::schema::{Row, Table};
use chainsink_postgres::{SideConnection, args};

use crate::tables::off_chain::{PoolData, VoteData};

/// cardano-db-sync's schedule: 2.5, 4.5, 8.5 and 16.5 minutes after a failure, and then a day.
const IS_DUE: &str = "last.fetch_time IS NULL OR extract(epoch FROM last.fetch_time)
    + CASE WHEN last.retry_count < 4 THEN 30 + (120 << last.retry_count) ELSE 86400 END <= $1::float8";

/// The last failure of `parent`. Only a pool's newest reference is tried, so it is the pool's last too.
pub const LAST_POOL_FAILURE: &str = "LATERAL (
    SELECT pmr_id, fetch_time, retry_count FROM off_chain_pool_fetch_error
    WHERE pool_id = parent.pool_id ORDER BY fetch_time DESC LIMIT 1) AS last";

pub const LAST_VOTE_FAILURE: &str = "LATERAL (
    SELECT fetch_time, retry_count FROM off_chain_vote_fetch_error
    WHERE voting_anchor_id = parent.id ORDER BY retry_count DESC LIMIT 1) AS last";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkKind {
    Pool,
    Vote,
}

/// A link on the chain. A rollback frees its id, so only all the fields together name it.
#[derive(Clone, PartialEq)]
pub struct Link {
    pub kind: LinkKind,
    pub id: i64,
    pub url: String,
    pub hash: Vec<u8>,
    /// An anchor's type, or a pool's id.
    pub role: String,
    pub is_new: bool,
}

impl LinkKind {
    pub const ALL: [Self; 2] = [Self::Pool, Self::Vote];

    /// Where its documents go.
    pub fn table(self) -> &'static Table {
        match self {
            Self::Pool => PoolData::table(),
            Self::Vote => VoteData::table(),
        }
    }

    pub(crate) fn size_limit(self) -> u64 {
        match self {
            Self::Pool => 512,
            Self::Vote => 3_000_000,
        }
    }

    /// The links on the chain.
    pub(crate) fn parents(self) -> &'static str {
        match self {
            Self::Pool => {
                "(SELECT id, url, hash, pool_id::text AS role, pool_id FROM pool_metadata_ref) AS parent"
            }
            Self::Vote => {
                "(SELECT id, url, data_hash AS hash, type::text AS role FROM voting_anchor) AS parent"
            }
        }
    }

    /// Changes whenever links are added or rolled back, even if their ids are used again.
    pub(crate) fn version(self, connection: &mut SideConnection) -> Result<Option<(i64, String)>> {
        let table = match self {
            Self::Pool => "pool_metadata_ref",
            Self::Vote => "voting_anchor",
        };
        Ok(connection
            .all(&format!("SELECT id, xmin::text FROM {table} ORDER BY id DESC LIMIT 1"), args![])?
            .pop())
    }

    /// Oldest first. `now` is in seconds since 1970.
    pub(crate) fn due(self, connection: &mut SideConnection, now: f64) -> Result<Vec<Link>> {
        let unstored = match self {
            Self::Pool => format!(
                "{LAST_POOL_FAILURE} ON last.pmr_id = parent.id
                 WHERE parent.id IN (SELECT max(id) FROM pool_metadata_ref GROUP BY pool_id)
                     AND NOT EXISTS (SELECT FROM off_chain_pool_data WHERE pmr_id = parent.id)"
            ),
            // A constitution is prose, not metadata.
            Self::Vote => format!(
                "{LAST_VOTE_FAILURE} ON true
                 WHERE role <> 'constitution'
                     AND NOT EXISTS (SELECT FROM off_chain_vote_data WHERE voting_anchor_id = parent.id)"
            ),
        };
        let sql = format!(
            "SELECT id, url, hash::bytea, role, last.fetch_time IS NULL
             FROM {} LEFT JOIN {unstored} AND ({IS_DUE}) ORDER BY id",
            self.parents()
        );
        let link = |(id, url, hash, role, is_new)| Link { kind: self, id, url, hash, role, is_new };
        Ok(connection.all(&sql, args![now])?.into_iter().map(link).collect())
    }
}
