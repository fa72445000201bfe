//! Notices when our tables are no longer as we made them. What users add around them is their own business.

use std::collections::BTreeMap;

use anyhow::Result;
use chainsink_engine::refuse;
use chainsink_engine::schema::{Schema, Table};
use itertools::Itertools;

use crate::args;
use crate::server::connection::Connection;
use crate::tables::{ddl, indexes};

const SHOWN: usize = 6;

/// `new_tables` are those that are not created yet, and need not be.
pub fn check(
    connection: &mut Connection,
    schema: &Schema,
    whole_groups: &[String],
    new_tables: &[&Table],
) -> Result<()> {
    let names: Vec<&str> = schema
        .tables
        .iter()
        .map(|table| table.name)
        .chain(schema.views.iter().map(|view| view.name))
        .collect();
    let views: Vec<&str> = schema.views.iter().map(|view| view.name).collect();
    let internal: Vec<&str> =
        schema.tables.iter().filter(|table| table.is_internal()).map(|table| table.name).collect();
    let relations: Vec<(String, String, Vec<String>, Vec<String>)> = connection.all(
        "SELECT relname::text, relkind::text || relpersistence::text, columns.*
         FROM unnest($2::text[]) AS name JOIN pg_class c ON c.oid = to_regclass(
                 format('%I.%I', CASE WHEN name = ANY ($3) THEN 'chainsink' WHEN name = ANY ($4) THEN $5 ELSE $1 END, name)),
             LATERAL (
                 SELECT coalesce(array_agg(attname::text), '{}'), coalesce(array_agg(
                     format_type(atttypid, atttypmod) || CASE WHEN attnotnull THEN ' NOT NULL' ELSE '' END), '{}')
                 FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             ) AS columns",
        args![schema.namespace, names, internal, views, schema.view_namespace],
    )?;
    let relation = |name: &str| relations.iter().find(|found| found.0 == name);
    let mut faults = Vec::new();
    for table in schema.tables.iter().filter(|table| !new_tables.contains(table)) {
        let name = table.name;
        let Some((_, kind, columns, types)) = relation(name) else {
            faults.push(format!("the table {name} is missing"));
            continue;
        };
        if kind != "rp" {
            faults.push(format!("{name} is not a plain, logged table"));
        }
        let mut found: BTreeMap<&str, &String> = columns.iter().map(String::as_str).zip(types).collect();
        for column in table.all_columns() {
            let sql = ddl::type_of(column, schema);
            let nullable = match schema.requiring(table, column) {
                Some(dependent) => {
                    !dependent.needs.is_in(whole_groups) || indexes::awaits_proof(connection, dependent)?
                }
                None => column.nullable,
            };
            let expected = format!("{sql}{}", if nullable { "" } else { " NOT NULL" });
            match found.remove(column.name) {
                None => faults.push(format!("the column {name}.{} is missing", column.name)),
                Some(actual) if *actual != expected => {
                    faults.push(format!("{name}.{} is {actual}, not {expected}", column.name))
                }
                Some(_) => {}
            }
        }
        faults.extend(found.keys().map(|extra| format!("{name} has an extra column {extra}")));
    }
    let lost_views = schema.views.iter().filter(|view| relation(view.name).is_none());
    faults.extend(lost_views.map(|view| format!("the view {} is missing", view.name)));
    if faults.is_empty() {
        return Ok(());
    }
    let more =
        if faults.len() > SHOWN { format!("; and {} more", faults.len() - SHOWN) } else { String::new() };
    refuse!(
        "the database's schema has drifted: {}{more}", faults.iter().take(SHOWN).join("; ");
        "undo the change, restore a backup, or load again: run chainsink reset, or sync with --resync-from-genesis"
    )
}
