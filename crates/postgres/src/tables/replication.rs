//! Keeps our tables fit for logical replication.
//!
//! PostgreSQL refuses to update or delete a row of a published table unless it can name that row to a subscriber,
//! which by default it does by the primary key. Our tables have no keys until they are loaded, and some never get
//! one. Such a table names a row by all its columns, which costs nothing unless `wal_level` is `logical`.

use anyhow::Result;
use chainsink_engine::schema::{Index, IndexKey, IndexKind, Schema, Table};
use itertools::Itertools;
use tracing::info;

use crate::args;
use crate::server::connection::Connection;
use crate::server::locks;
use crate::tables::ddl::quote;

/// Gives a replica identity to each table of ours that lacks one. Part of a transaction.
pub fn give_identities(connection: &mut Connection, schema: &Schema) -> Result<()> {
    const WITHOUT_IDENTITY: &str = "
        SELECT oid::regclass::text FROM pg_class
        WHERE (oid IN (SELECT to_regclass(quote_ident(unnest($1::text[])))) OR relnamespace = to_regnamespace('chainsink'))
            AND relkind = 'r' AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')
            AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)";
    let names = schema.tables.iter().map(|table| table.name).collect_vec();
    let tables = connection.all::<(String,)>(WITHOUT_IDENTITY, args![names])?;
    if !tables.is_empty() {
        let changes = tables.iter().map(|(table,)| format!("ALTER TABLE {table} REPLICA IDENTITY FULL"));
        locks::run_ddl(connection, &{ changes }.join("; "))?;
    }
    let with_generated = schema.tables.iter().filter(|table| !table.generated.is_empty());
    with_generated.into_iter().try_for_each(|table| compute_by_trigger(connection, table))
}

/// A statement that makes a table name its rows by its key, for when the key is attached. A table that is published
/// by then goes on naming them by all columns, since its subscribers have copied it without the key.
pub fn identify_by_key(table: &Table) -> Option<String> {
    let is_required = |key: &IndexKey| {
        table.all_columns().any(|column| *key == IndexKey::Column(column.name) && !column.nullable)
    };
    let is_key = |index: &Index| index.kind == IndexKind::Unique && index.keys.iter().all(is_required);
    let identity = if table.all_indexes().any(|index| index.kind == IndexKind::Primary) {
        "DEFAULT".to_owned()
    } else {
        format!("USING INDEX {}", quote(&table.all_indexes().find(is_key)?.name))
    };
    Some(format!("ALTER TABLE {} REPLICA IDENTITY {identity}", quote(table.name)))
}

/// The name of the function that [`compute_by_trigger`] makes.
pub fn trigger_function(table: &Table) -> String {
    quote(&format!("chainsink_compute_{}", table.name))
}

/// From version 18 on, PostgreSQL refuses to delete from a published table whose rows are named by all their columns
/// if one of them is generated. On a server that can publish, a trigger therefore computes such a column.
fn compute_by_trigger(connection: &mut Connection, table: &Table) -> Result<()> {
    const IS_AFFECTED: &str = "
        SELECT current_setting('server_version_num')::int >= 180000 AND current_setting('wal_level') = 'logical'
            AND EXISTS (SELECT FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
                        WHERE pg_class.oid = to_regclass($1) AND relreplident = 'f' AND attgenerated <> '')";
    let (name, function) = (quote(table.name), trigger_function(table));
    if !connection.value::<bool>(IS_AFFECTED, args![&name])? {
        return Ok(());
    }
    let (mut assignments, mut changes) = (String::new(), Vec::new());
    for column in table.generated {
        let (column, expression) =
            (quote(column.name), column.generated.map_or("NULL", |generated| generated.sql));
        assignments += &format!("NEW.{column} := (SELECT {expression} FROM (SELECT NEW.*) AS added);");
        changes.push(format!("ALTER {column} DROP EXPRESSION"));
    }
    let sql = format!(
        "ALTER TABLE {name} {};
         CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN {assignments} RETURN NEW; END $$;
         CREATE TRIGGER chainsink_compute BEFORE INSERT OR UPDATE ON {name} FOR EACH ROW EXECUTE FUNCTION {function}()",
        changes.join(", ")
    );
    locks::run_ddl(connection, &sql)?;
    info!("a trigger computes the generated columns of {}, so that it can be published", table.name);
    Ok(())
}
