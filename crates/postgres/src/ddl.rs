//! SQL for what a schema declares.

use chainsink_engine::schema::{
    Column, Definition, Ids, Index, IndexKind, Schema, SqlType, Storage, Table, TiedColumn, View,
};
use itertools::Itertools;

use crate::connection::{Connection, args};

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A table without those of the user's that inherit from it, whose rows are not ours to read or change.
pub fn only(table: &Table) -> String {
    format!("ONLY {}", quote(table.name))
}

/// The tables that a piece of SQL mentions.
pub fn tables_in<'a>(schema: &'a Schema, sql: &'a str) -> impl Iterator<Item = &'static Table> {
    let words = || sql.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    schema.tables.iter().copied().filter(move |table| words().any(|word| word == table.name))
}

/// Makes a query that a chain has written, and that does not begin with `WITH`, read [`only`] our own rows. Of each
/// table in `ends`, it then sees only the rows below the id.
pub fn on_own_rows(schema: &Schema, ends: &[(&str, u64)], query: &str) -> String {
    let definitions = tables_in(schema, query).map(|table| {
        let end = ends.iter().find(|(name, _)| *name == table.name);
        let condition = end.map(|(_, end)| format!(" WHERE id < {end}")).unwrap_or_default();
        format!("{} AS NOT MATERIALIZED (SELECT * FROM {}{condition})", quote(table.name), only(table))
    });
    match { definitions }.join(", ") {
        definitions if definitions.is_empty() => query.to_owned(),
        definitions => format!("WITH {definitions} {query}"),
    }
}

/// A chain's internal tables are found by their bare names too.
pub fn search_path(namespace: &str) -> String {
    format!("{}, chainsink", quote(namespace))
}

fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Types, tables and views, without indexes.
pub fn create_schema(schema: &Schema, existing_types: &[String]) -> String {
    let tables = schema.tables.iter().map(|table| create_table(table, &schema.storage));
    let namespaces = [schema.namespace, schema.view_namespace()].into_iter().filter(|name| *name != "public");
    let namespaces = namespaces.unique().map(|name| format!("CREATE SCHEMA IF NOT EXISTS {}", quote(name)));
    let last = [schema.scripts.definitions.clone(), create_views(schema)];
    namespaces.chain(create_types(schema, existing_types)).chain(tables).chain(last).join(";\n")
}

pub fn view_path(schema: &Schema, view: &View) -> String {
    format!("{}.{}", quote(schema.view_namespace()), quote(view.name))
}

pub fn create_types(schema: &Schema, existing: &[String]) -> impl Iterator<Item = String> {
    let types = schema.custom_types().into_iter();
    types.filter(|sql| !existing.iter().any(|name| name == sql.name)).filter_map(create_type)
}

pub fn existing_types(connection: &mut Connection, schema: &Schema) -> anyhow::Result<Vec<String>> {
    let sql = "SELECT array(SELECT typname::text FROM pg_type WHERE typnamespace = to_regnamespace(quote_ident($1)))";
    Ok(connection.one::<(Vec<String>,)>(sql, args![schema.namespace])?.0)
}

pub fn create_views(schema: &Schema) -> String {
    schema
        .views
        .iter()
        .map(|view| format!("CREATE VIEW {} AS {}", view_path(schema, view), view.query))
        .join(";\n")
}

fn create_type(sql: &SqlType) -> Option<String> {
    match sql.definition {
        Definition::BuiltIn => None,
        Definition::Domain(base) => Some(format!("CREATE DOMAIN {} AS {}", sql.name, base.name)),
        Definition::Enum(labels) => Some(format!(
            "CREATE TYPE {} AS ENUM ({})",
            sql.name,
            labels.iter().map(|label| literal(label)).join(", ")
        )),
    }
}

/// Autovacuum would only get in the load's way. Its being off also marks the table as not yet prepared.
pub fn create_table(table: &Table, storage: &Storage) -> String {
    let columns = table.all_columns().sorted_by_key(|column| storage.last_columns.contains(&column.name));
    let columns = columns.map(|column| define_column(table, column, storage)).join(", ");
    let within = if storage.upkeep.internal.contains(&table) { "chainsink." } else { "" };
    let name = format!("{within}{}", quote(table.name));
    // With room on its page, setting a mark later touches no index.
    let room = if table.marks.is_empty() { "" } else { ", fillfactor = 95" };
    let create = format!("CREATE TABLE {name} ({columns}) WITH (autovacuum_enabled = false{room})");
    let opaque = table.all_columns().filter(|column| is_opaque(table, column));
    match opaque.map(|column| format!("ALTER {} SET STATISTICS 0", quote(column.name))).join(", ") {
        changes if changes.is_empty() => create,
        changes => format!("{create}; ALTER TABLE {name} {changes}"),
    }
}

/// Statistics on payloads and unique hashes tell the planner nothing, and are the slowest to gather.
fn is_opaque(table: &Table, column: &Column) -> bool {
    let is_unique = |index: &Index| index.kind == IndexKind::Unique && index.columns == [column.name];
    match column.sql.base() {
        None => matches!(column.sql.name, "jsonb" | "bytea"),
        Some(base) => base.name == "bytea" && table.indexes.iter().any(is_unique),
    }
}

pub fn type_of(column: &Column, storage: &Storage) -> &'static str {
    if storage.json_as_text && column.is_json() { "character varying" } else { column.sql.name }
}

/// The name of a passing constraint, which spares [`require`] reading the table.
pub fn proof_of(column: &TiedColumn) -> String {
    format!("chainsink_has_{}", column.name)
}

pub fn require(column: &TiedColumn, is_required: bool) -> String {
    let (table, change) = (only(column.table), if is_required { "SET" } else { "DROP" });
    let (name, proof) = (quote(column.name), proof_of(column));
    format!(
        "ALTER TABLE {table} ALTER {name} {change} NOT NULL; ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {proof}"
    )
}

pub fn define_column(table: &Table, column: &Column, storage: &Storage) -> String {
    let null = if column.nullable { "" } else { " NOT NULL" };
    let source = match column.generated {
        Some(expression) => format!(" GENERATED ALWAYS AS ({expression}) STORED"),
        None if table.ids == Ids::Serial && column.name == "id" => {
            " GENERATED BY DEFAULT AS IDENTITY".to_owned()
        }
        None => String::new(),
    };
    format!("{} {}{null}{source}", quote(column.name), type_of(column, storage))
}

/// A constraint's index is built first and [attached](attach_constraint) later, since adding a constraint
/// locks out every other build on the table.
pub fn create_index(table: &Table, index: &Index, equality_method: &str) -> String {
    let key = |key: &&str| if key.starts_with('(') { (*key).to_owned() } else { quote(key) };
    let (name, columns) = (quote(&index.name), index.columns.iter().map(key).join(", "));
    let on = format!("INDEX {name} ON {}", quote(table.name));
    let create = match index.kind {
        IndexKind::Primary | IndexKind::Unique => format!("CREATE UNIQUE {on} ({columns})"),
        IndexKind::Tree => format!("CREATE {on} ({columns})"),
        IndexKind::Sparse => format!("CREATE {on} ({columns}) WHERE {} IS NOT NULL", quote(index.columns[0])),
        IndexKind::Prefix => format!("CREATE {on} ({columns} text_pattern_ops) WHERE {columns} IS NOT NULL"),
        IndexKind::Hex => {
            let hex =
                index.columns.iter().map(|column| format!("encode({}, 'hex')", quote(column))).join(" || ");
            format!("CREATE {on} (({hex}) text_pattern_ops)")
        }
        IndexKind::Ranges => format!("CREATE {on} USING brin ({columns}) WITH (autosummarize = on)"),
        IndexKind::Equality => format!("CREATE {on} USING {equality_method} ({columns})"),
    };
    match index.comment {
        Some(comment) => format!("{create}; COMMENT ON INDEX {name} IS {}", literal(comment)),
        None => create,
    }
}

/// A clause for `ALTER TABLE`.
pub fn attach_constraint(index: &Index) -> Option<String> {
    let kind = match index.kind {
        IndexKind::Primary => "PRIMARY KEY",
        IndexKind::Unique => "UNIQUE",
        _ => return None,
    };
    Some(format!("ADD CONSTRAINT {name} {kind} USING INDEX {name}", name = quote(&index.name)))
}

pub fn copy_into(target: &str, table: &Table) -> String {
    let columns = table.copied_columns().map(|column| quote(column.name)).join(", ");
    format!("COPY {target} ({columns}) FROM STDIN (FORMAT binary)")
}
