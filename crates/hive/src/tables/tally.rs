//! Each account's next sequence number, for a database whose filters or pruning leave gaps in its history.
//!
//! Usually the next number follows from an account's last row. But if only transfers are kept, a vote takes a
//! number and leaves no row. So each block lists the numbers that it gave out in `account_counts`. A commit adds
//! those to `account_tally` and a rollback subtracts them, in the same transaction as the blocks, so the tally
//! always matches the stored tip.

use chainsink_engine::schema::{Integer, Row, Table, Text};
use chainsink_engine::{Rows, table};
use itertools::Itertools;

use super::CORE;

table! {
    /// The sequence numbers that a block gave out. Only with pruning, or a filter by type or body.
    Counted = account_counts in CORE, ids Own, role Internal, undo "block_num > {height}" {
        block_num: Integer,
        /// An array, with an account's id once for each number.
        account_ids: Text,
    }
    indexes { account_counts_pkey: Primary(block_num) }
}

table! {
    /// The sum of `account_counts`, pruned rows included.
    Tally = account_tally in CORE, ids None, role Internal {
        account_id: Integer => accounts,
        operations: Integer,
    }
    indexes { account_tally_pkey: Primary(account_id) }
}

pub(super) const ADD: &str = "
    INSERT INTO account_tally SELECT id, count(*) FROM account_counts, unnest(account_ids::integer[]) AS id
    WHERE block_num BETWEEN {first} AND {height} GROUP BY id
    ON CONFLICT (account_id) DO UPDATE SET operations = account_tally.operations + excluded.operations";

pub(super) const SUBTRACT: &str = "
    MERGE INTO account_tally USING (
        SELECT id, count(*) AS undone FROM account_counts, unnest(account_ids::integer[]) AS id
        WHERE block_num > {height} GROUP BY id
    ) AS gone ON account_id = id
    WHEN MATCHED AND operations = undone THEN DELETE
    WHEN MATCHED THEN UPDATE SET operations = operations - undone";

pub(super) fn tables() -> [&'static Table; 2] {
    [Counted::table(), Tally::table()]
}

pub(super) fn write(block: u32, account_ids: &[u64], rows: &mut Rows) {
    if !account_ids.is_empty() {
        let account_ids = &format!("{{{}}}", account_ids.iter().format(","));
        rows.push(Counted { block_num: block.into(), account_ids });
    }
}
