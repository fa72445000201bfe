//! Publishing into tables that must stay: staged rows are added, and no row that is there changes.

use anyhow::Result;
use chainsink_engine::{Phase, Progress};
use chainsink_postgres::{Connection, args};
use itertools::Itertools;

use super::layout::StoreLayout;

/// The server keeps a statement's foreign key checks in memory until it ends.
const IDS_IN_A_STATEMENT: i64 = 50_000;

/// Teranode's older versions lack some columns.
const SHARED_COLUMNS: &str = "
    SELECT array(SELECT new.attname::text FROM pg_attribute AS new JOIN pg_attribute AS old USING (attname)
                 WHERE new.attrelid = $1::regclass AND old.attrelid = $2::regclass AND new.attnum > 0)";

/// Staged tables go by their bare names, and `home` is quoted.
pub fn run(connection: &mut Connection, layout: &StoreLayout, home: &str, progress: &Progress) -> Result<()> {
    let (main, _) = layout.tables[0];
    let is_absent = format!("NOT EXISTS (SELECT FROM {home}.{main} AS old WHERE old.hash = new.hash)");
    let (first_new, last, next_free): (Option<i64>, Option<i64>, i64) = connection.one(
        &format!(
            "SELECT (SELECT id FROM {main} AS new WHERE {is_absent} ORDER BY id LIMIT 1), (SELECT max(id) FROM {main}),
                    coalesce((SELECT max(id) + 1 FROM {home}.{main}), (SELECT min(id) FROM {main}), 0)"
        ),
        args![],
    )?;
    let Some((first, last)) = first_new.zip(last) else { return Ok(()) };
    let shift = next_free - first;

    let mut inserts = Vec::new();
    for &(table, _) in layout.tables {
        let (columns,): (Vec<String>,) =
            connection.one(SHARED_COLUMNS, args![table, format!("{home}.{table}")])?;
        let values = columns.iter().map(|column| match &column[..] {
            "id" | "transaction_id" => format!("{column} + {shift}"),
            "parent_id" => {
                format!("coalesce((SELECT id FROM {home}.blocks WHERE hash = new.previous_hash), parent_id + {shift})")
            }
            _ => column.clone(),
        });
        let wanted = match table == main {
            true => format!("id >= $1 AND id < $2 AND {is_absent}"),
            false => format!(
                "transaction_id >= $1 AND transaction_id < $2
                 AND EXISTS (SELECT FROM {home}.{main} WHERE id = new.transaction_id + {shift})"
            ),
        };
        let (values, columns) = (values.format(", ").to_string(), columns.join(", "));
        inserts.push(format!(
            "INSERT INTO {home}.{table} ({columns}) SELECT {values} FROM {table} AS new WHERE {wanted}"
        ));
    }

    progress.begin(Phase::Indexing, (last - first) as u64);
    for from in (first..=last).step_by(IDS_IN_A_STATEMENT as usize) {
        for insert in &inserts {
            connection.execute(insert, args![from, from + IDS_IN_A_STATEMENT])?;
        }
        progress.advance(IDS_IN_A_STATEMENT as u64);
    }
    let raise =
        "SELECT setval(ids, greatest($2, nextval(ids)), false) FROM pg_get_serial_sequence($1, 'id') AS ids";
    connection.execute(raise, args![format!("{home}.{main}"), last + shift + 1]).map(drop)
}
