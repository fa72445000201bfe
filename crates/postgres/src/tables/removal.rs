//! Drops objects that we made, and nothing of the user's without asking.

use anyhow::Result;
use chainsink_engine::refuse;
use chainsink_engine::schema::{Role, Schema, Table};
use itertools::Itertools;

use crate::args;
use crate::server::connection::Connection;
use crate::server::errors::HAS_DEPENDENTS;
use crate::server::locks;
use crate::server::pool::Pool;
use crate::tables::ddl;
use crate::tables::ddl::quote;

/// Asks the user a question. With nobody to ask, the answer is no.
pub type Confirm<'a> = &'a dyn Fn(&str) -> Result<bool>;

/// Statements that drop objects, to which the user has agreed as far as that was needed.
pub struct Removal(String);

pub fn drop_views(schema: &Schema) -> Option<String> {
    let views = schema.views.iter().map(|view| ddl::view_path(schema, view)).join(", ");
    (!views.is_empty()).then(|| format!("DROP VIEW IF EXISTS {views}"))
}

pub fn drop_tables(schema: &Schema) -> String {
    format!("DROP TABLE IF EXISTS {}", schema.tables.iter().map(|table| quote(table.name)).join(", "))
}

impl Removal {
    /// For the chain's views and tables. Types stay, since users' columns may have them.
    pub fn of_tables(pool: &Pool, schema: &Schema, confirm: Confirm<'_>) -> Result<Self> {
        Self::plan(pool, &drop_views(schema).into_iter().chain([drop_tables(schema)]).collect_vec(), confirm)
    }

    /// Changes nothing. It finds what would go too by trying, since only the server knows every kind of dependency.
    pub fn plan(pool: &Pool, drops: &[String], confirm: Confirm<'_>) -> Result<Self> {
        let dependents = pool.change_tables(|connection| {
            let mut dependents = Vec::new();
            connection.run("SAVEPOINT trial")?;
            for statement in drops {
                connection.run("SAVEPOINT statement")?;
                if let Some(detail) = connection.run_expecting(statement, HAS_DEPENDENTS)? {
                    dependents.extend(detail.lines().map(|line| format!("\n    {line}")));
                    connection.run(&format!("ROLLBACK TO statement; {statement} CASCADE"))?;
                }
            }
            connection.run("ROLLBACK TO trial")?;
            Ok(dependents.concat())
        })?;
        if dependents.is_empty() {
            return Ok(Self(drops.join("; ")));
        }
        let target = pool.target();
        if !confirm(&format!(
            "These are not chainsink's, and would be dropped from {target} too:{dependents}"
        ))? {
            refuse!(
                "nothing was dropped, because other objects in {target} depend on chainsink's tables:{dependents}";
                "drop them yourself, or run the command on a terminal and answer yes"
            );
        }
        Ok(Self(drops.iter().map(|statement| format!("{statement} CASCADE")).join("; ")))
    }

    /// Part of a transaction.
    pub fn run(&self, connection: &mut Connection) -> Result<()> {
        locks::run_ddl(connection, &self.0)
    }

    /// Drops the tables, and makes those of `schema` in their place. Part of a transaction.
    pub fn replace_with(&self, connection: &mut Connection, schema: &Schema) -> Result<()> {
        let by_hand = schema.tables.iter().filter(|table| table.role == Role::ByHand).collect_vec();
        let kept: Vec<_> = by_hand.iter().map(|table| rows_of(connection, table)).try_collect()?;
        self.run(connection)?;
        let types = ddl::existing_types(connection, schema)?;
        locks::run_ddl(connection, &ddl::create_schema(schema, &types))?;
        for (table, rows) in by_hand.iter().zip(kept) {
            let (name, columns) =
                (quote(table.name), table.columns.iter().map(|column| quote(column.name)).join(", "));
            let sql = format!(
                "INSERT INTO {name} ({columns}) SELECT {columns} FROM json_populate_recordset(NULL::{name}, $1::json)"
            );
            connection.execute(&sql, args![rows])?;
        }
        Ok(())
    }
}

/// A table's rows as JSON. The table may be missing: a resync is also the way to mend that.
fn rows_of(connection: &mut Connection, table: &Table) -> Result<Option<String>> {
    let name = quote(table.name);
    if !connection.value::<bool>("SELECT to_regclass($1) IS NOT NULL", args![&name])? {
        return Ok(None);
    }
    connection.value(&format!("SELECT json_agg(kept)::text FROM ONLY {name} AS kept"), args![])
}
