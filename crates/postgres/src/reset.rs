//! `--resync-from-genesis`: drops the tables and views that we made, and nothing else without asking.

use anyhow::Result;
use chainsink_engine::refuse;
use chainsink_engine::schema::{Schema, Table};
use itertools::Itertools;

use crate::connection::{Connection, args};
use crate::ddl::{self, quote};

const HAS_DEPENDENTS: &str = "2BP01";

pub fn drop_statements(schema: &Schema) -> Vec<String> {
    let views = schema.views.iter().map(|view| ddl::view_path(schema, view)).join(", ");
    let tables = schema.tables.iter().map(|table| quote(table.name)).join(", ");
    let kinds = [("VIEW", views), ("TABLE", tables)].into_iter().filter(|(_, names)| !names.is_empty());
    kinds.map(|(kind, names)| format!("DROP {kind} IF EXISTS {names}")).collect()
}

/// What would have to go with our tables, in the server's words: it knows every kind of dependency.
fn dependents(connection: &mut Connection, schema: &Schema) -> Result<Vec<String>> {
    let mut dependents = Vec::new();
    connection.run("BEGIN")?;
    for statement in drop_statements(schema) {
        connection.run("SAVEPOINT trial")?;
        if let Some(detail) = connection.run_expecting(&statement, HAS_DEPENDENTS)? {
            dependents.extend(detail.lines().map(str::to_owned));
            connection.run(&format!("ROLLBACK TO trial; {statement} CASCADE"))?;
        }
    }
    connection.run("ROLLBACK")?;
    Ok(dependents)
}

/// Begins a transaction in which the `former` tables make way for new ones. Types stay: users' columns may have them.
pub fn begin(
    connection: &mut Connection,
    former: &Schema,
    schema: &Schema,
    confirm: &dyn Fn(&str) -> Result<bool>,
) -> Result<()> {
    let dependents = dependents(connection, former)?;
    let listed = dependents.iter().map(|line| format!("\n    {line}")).join("");
    if !dependents.is_empty()
        && !confirm(&format!("These are not chainsink's, and would be dropped too:{listed}"))?
    {
        refuse!(
            "nothing was dropped, because other objects depend on chainsink's tables:{listed}";
            "drop them yourself, or run the command on a terminal and answer yes"
        );
    }
    let kept =
        schema.filled_by_hand.iter().map(|table| rows_of(connection, table)).collect::<Result<Vec<_>>>()?;
    let cascade = if dependents.is_empty() { "" } else { " CASCADE" };
    connection.run(&format!(
        "BEGIN; {}",
        drop_statements(former).iter().map(|drop| format!("{drop}{cascade}")).join("; ")
    ))?;
    let types = ddl::existing_types(connection, schema)?;
    connection.run(&ddl::create_schema(schema, &types))?;
    for (table, rows) in schema.filled_by_hand.iter().zip(kept) {
        let (name, columns) =
            (quote(table.name), table.columns.iter().map(|column| quote(column.name)).join(", "));
        let sql = format!(
            "INSERT INTO {name} ({columns}) SELECT {columns} FROM json_populate_recordset(NULL::{name}, $1::json)"
        );
        connection.execute(&sql, args![rows])?;
    }
    Ok(())
}

/// As JSON. The table may be missing: a resync is also the way to mend that.
fn rows_of(connection: &mut Connection, table: &Table) -> Result<Option<String>> {
    let name = quote(table.name);
    let (exists,): (bool,) = connection.one("SELECT to_regclass($1) IS NOT NULL", args![&name])?;
    if !exists {
        return Ok(None);
    }
    connection.one(&format!("SELECT json_agg(kept)::text FROM {name} AS kept"), args![]).map(|(rows,)| rows)
}
