//! SQL for what a schema declares.

use chainsink_engine::schema::{
    Column, DependentColumn, Event, Generated, Ids, Index, IndexKey, IndexKind, JsonStorage, Schema, SqlType,
    Table, View,
};
use itertools::Itertools;

use crate::args;
use crate::server::connection::Connection;

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A table without those of the user's that inherit from it, whose rows are not ours to read or change.
pub fn only(table: &Table) -> String {
    format!("ONLY {}", quote(table.name))
}

/// The tables that a piece of SQL mentions.
pub fn tables_in<'a>(schema: &'a Schema, sql: &'a str) -> impl Iterator<Item = &'static Table> {
    schema.tables.iter().copied().filter(move |table| mentions(sql, table.name))
}

pub fn mentions(sql: &str, name: &str) -> bool {
    sql.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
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
    let tables = schema.tables.iter().map(|table| create_table(table, schema));
    let namespaces = [schema.namespace, schema.view_namespace].into_iter().filter(|name| *name != "public");
    let namespaces = namespaces.unique().map(|name| format!("CREATE SCHEMA IF NOT EXISTS {}", quote(name)));
    let last = schema.sql_at(&Event::Created).into_iter().chain([create_views(schema)]);
    namespaces.chain(create_types(schema, existing_types)).chain(tables).chain(last).join(";\n")
}

/// Creates some of the schema's tables in a database that has the others, with the types that it lacks.
pub fn add_tables(connection: &mut Connection, schema: &Schema, tables: &[&Table]) -> anyhow::Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let tables = tables.iter().map(|table| create_table(table, schema));
    let sql = create_types(schema, &existing_types(connection, schema)?).chain(tables).join(";\n");
    connection.run(&sql).map(drop)
}

pub fn view_path(schema: &Schema, view: &View) -> String {
    format!("{}.{}", quote(schema.view_namespace), quote(view.name))
}

fn create_types(schema: &Schema, existing: &[String]) -> impl Iterator<Item = String> {
    let types = schema.custom_types().into_iter();
    types.filter(|sql| !existing.contains(&sql.to_string())).filter_map(create_type)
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
    match sql {
        SqlType::Domain { name, base } => Some(format!("CREATE DOMAIN {name} AS {base}")),
        SqlType::Enum { name, labels } => Some(format!(
            "CREATE TYPE {name} AS ENUM ({})",
            labels.iter().map(|label| literal(label)).join(", ")
        )),
        _ => None,
    }
}

/// Autovacuum would only get in the load's way. It is switched on when the table gets its indexes.
pub fn create_table(table: &Table, schema: &Schema) -> String {
    let columns = table.all_columns().sorted_by_key(|column| table.last_column == Some(column.name));
    let columns = columns.map(|column| define_column(table, column, schema)).join(", ");
    let within = if table.is_internal() { "chainsink." } else { "" };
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
    let is_unique = |index: &Index| index.kind == IndexKind::Unique && index.is_on(column.name);
    match column.sql.base() {
        None => matches!(column.sql, SqlType::Jsonb | SqlType::Bytea),
        Some(base) => *base == SqlType::Bytea && table.indexes.iter().any(is_unique),
    }
}

pub fn type_of(column: &Column, schema: &Schema) -> SqlType {
    if schema.json == JsonStorage::Text && column.is_json() { SqlType::Varchar } else { column.sql }
}

/// The name of a temporary constraint, which spares [`require`] reading the table.
pub fn proof_of(column: &DependentColumn) -> String {
    format!("chainsink_has_{}", column.name)
}

pub fn require(column: &DependentColumn, is_required: bool) -> String {
    let (table, change) = (only(column.table), if is_required { "SET" } else { "DROP" });
    let (name, proof) = (quote(column.name), proof_of(column));
    format!(
        "ALTER TABLE {table} ALTER {name} {change} NOT NULL; ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {proof}"
    )
}

pub fn define_column(table: &Table, column: &Column, schema: &Schema) -> String {
    let null = if column.nullable { "" } else { " NOT NULL" };
    let source = match column.generated {
        Some(Generated { sql, .. }) => format!(" GENERATED ALWAYS AS ({sql}) STORED"),
        None if table.ids == Ids::Serial && column.name == "id" => {
            " GENERATED BY DEFAULT AS IDENTITY".to_owned()
        }
        None => String::new(),
    };
    format!("{} {}{null}{source}", quote(column.name), type_of(column, schema))
}

pub fn keys_of(index: &Index) -> Vec<String> {
    let sql_of = |key: &IndexKey| match key {
        IndexKey::Column(name) => quote(name),
        expression => expression.to_string(),
    };
    index.keys.iter().map(sql_of).collect()
}

/// Whether the index is PostgreSQL's radix tree, SP-GiST, which takes only text.
///
/// An equality index on any other type is a hash index. That walks all the pages of a value to add one more of it, so
/// it suits only a column whose values seldom repeat.
pub fn is_radix_tree(table: &Table, index: &Index) -> bool {
    let is_text = |column: &Column| matches!(column.sql.physical(), SqlType::Varchar | SqlType::Text);
    index.kind == IndexKind::Equality
        && table.all_columns().any(|column| index.is_on(column.name) && is_text(column))
}

/// A constraint's index is built first and [attached](attach_constraint) later, since adding a constraint
/// locks out every other build on the table.
pub fn create_index(table: &Table, index: &Index) -> String {
    [define_index(table, index, &quote(&index.name))].into_iter().chain(comment_on(index)).join("; ")
}

/// The one statement that builds an index. `name` is all that stands between `INDEX` and `ON`.
pub fn define_index(table: &Table, index: &Index, name: &str) -> String {
    let columns = keys_of(index).join(", ");
    let on = format!("INDEX {name} ON {}", quote(table.name));
    match index.kind {
        IndexKind::Primary | IndexKind::Unique => format!("CREATE UNIQUE {on} ({columns})"),
        IndexKind::Tree => format!("CREATE {on} ({columns})"),
        IndexKind::Sparse => format!("CREATE {on} ({columns}) WHERE {} IS NOT NULL", keys_of(index)[0]),
        IndexKind::Prefix => format!("CREATE {on} ({columns} text_pattern_ops) WHERE {columns} IS NOT NULL"),
        IndexKind::Hex => {
            let hex = keys_of(index).iter().map(|column| format!("encode({column}, 'hex')")).join(" || ");
            format!("CREATE {on} (({hex}) text_pattern_ops)")
        }
        IndexKind::Ranges => format!("CREATE {on} USING brin ({columns}) WITH (autosummarize = on)"),
        IndexKind::Equality if is_radix_tree(table, index) => format!("CREATE {on} USING spgist ({columns})"),
        IndexKind::Equality => format!("CREATE {on} USING hash ({columns})"),
    }
}

pub fn comment_on(index: &Index) -> Option<String> {
    index.comment.map(|comment| format!("COMMENT ON INDEX {} IS {}", quote(&index.name), literal(comment)))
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
