//! Which tables can be drafted, and how the server stores them.

use std::collections::HashMap;

use anyhow::Result;
use chainsink_engine::Sink;
use chainsink_engine::schema::{Column, Event, Ids, Schema, SqlType, Table};
use chainsink_pages::{Attribute, Compression, IndexLayout, Kind, Source, TableLayout, ToastOids};
use itertools::Itertools;

use crate::args;
use crate::database::Database;
use crate::server::connection::Connection;
use crate::tables::ddl;

/// Each table, and whether anybody has changed it in a way that only the server can honour.
const TABLES: &str = "
    SELECT relname::text, oid::int8, reltoastrelid::int8,
        coalesce((SELECT indexrelid::int8 FROM pg_index WHERE indrelid = reltoastrelid), 0),
        coalesce((SELECT option_value::int FROM pg_options_to_table(reloptions) WHERE option_name = 'fillfactor'), 100),
        CASE
            WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid) THEN 'an index'
            WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid) THEN 'a trigger or a foreign key'
            WHEN EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype <> 'n'
                OR contypid IN (SELECT oid FROM pg_type WHERE typnamespace = c.relnamespace)) THEN 'a constraint'
            WHEN (relkind, relpersistence, reltablespace, relispartition) <> ('r', 'p', 0, false)
                OR relam <> (SELECT oid FROM pg_am WHERE amname = 'heap')
                OR EXISTS (SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid
                    AND (attstorage <> typstorage OR attcompression <> '' OR attcollation <> typcollation))
                THEN 'been set to be stored in another way'
            WHEN pg_relation_size(oid) > 0 THEN 'had rows'
        END
    FROM pg_class c WHERE oid IN (SELECT to_regclass(quote_ident(unnest($1::text[])))) ORDER BY oid";
type TableRow = (String, i64, i64, i64, i32, Option<String>);

/// A dropped column is listed too, under a name that no table of ours has.
const COLUMNS: &str = "
    SELECT attrelid::int8, attname::text, format_type(atttypid, atttypmod), attnotnull,
        array(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = atttypid ORDER BY oid),
        array(SELECT oid::int8 FROM pg_enum WHERE enumtypid = atttypid ORDER BY oid)
    FROM pg_attribute WHERE attrelid IN (SELECT to_regclass(quote_ident(unnest($1::text[])))) AND attnum > 0
    ORDER BY attrelid, attnum";
type ColumnRow = (i64, String, String, bool, Vec<String>, Vec<i64>);

/// Raise it when the draft's files or manifest change their form. A draft of another version is made again.
const DRAFT_VERSION: u32 = 1;

pub struct DraftedTable {
    pub table: &'static Table,
    pub oid: u32,
    pub layout: TableLayout,
}

pub struct Catalog {
    /// By the tables' ordinals in the schema.
    pub tables: Vec<Option<DraftedTable>>,
    pub has_checksums: bool,
    /// All that the draft's files depend on. They hold OIDs, so they are good for these very tables only.
    pub fingerprint: String,
}

impl Catalog {
    /// The inner error says why the tables must be loaded by `COPY`.
    pub fn read(connection: &mut Connection, database: &Database<'_>) -> Result<Result<Self, String>> {
        let (schema, scope) = (database.schema, database.scope());
        let drafted = scope.written().iter().filter(|table| can_be_drafted(table, schema));
        let names = drafted.map(|table| table.name).collect_vec();
        let table_rows: Vec<TableRow> = connection.all(TABLES, args![&names])?;
        let column_rows: Vec<ColumnRow> = connection.all(COLUMNS, args![&names])?;
        let (cluster, has_checksums, compression): (i64, bool, String) = connection.one(
            "SELECT system_identifier, current_setting('data_checksums')::bool, current_setting('default_toast_compression')
             FROM pg_control_system()",
            args![],
        )?;
        let rows_by_name: HashMap<&str, &TableRow> = table_rows.iter().map(|row| (&row.0[..], row)).collect();
        let describe = |table: &&'static Table| {
            rows_by_name
                .get(table.name)
                .map(|row| describe_table(table, schema, row, &column_rows, Compression::named(&compression)))
                .transpose()
        };
        let tables: Vec<Option<DraftedTable>> = match schema.tables.iter().map(describe).collect() {
            Ok(tables) => tables,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let indexes = tables.iter().flatten().flat_map(|drafted| {
            drafted.layout.indexes.iter().map(|layout| ddl::create_index(drafted.table, &layout.index))
        });
        let fingerprint = format!(
            "{} {DRAFT_VERSION} {cluster} {has_checksums} {compression} {} {} {} {table_rows:?} {column_rows:?} {}",
            env!("CARGO_PKG_VERSION"),
            hex::encode(database.identity.genesis),
            schema.layout,
            database.context().groups_by_lane.main.join(","),
            { indexes }.join(";"),
        );
        Ok(Ok(Self { tables, has_checksums, fingerprint }))
    }
}

/// Whether the table's rows are final when they are written, and its pages can be made without a server.
fn can_be_drafted(table: &'static Table, schema: &Schema) -> bool {
    let spent_mark = schema.spends.as_ref().map(|spends| spends.mark);
    let known_ahead = usize::from(spent_mark.is_some_and(|mark| mark.table == table));
    // The chain's own SQL runs before the files are attached, so it must find all its rows on the server.
    let events = schema.tables.iter().map(|table| Event::RowsAdded(table)).chain([Event::BlocksAdded(0..=0)]);
    let sql = events.flat_map(|event| schema.sql_at(&event)).join(";");
    table.marks.len() == known_ahead
        && table.ids != Ids::Serial
        && !ddl::tables_in(schema, &sql).any(|mentioned| mentioned == table)
        && table.all_columns().all(|column| kind_of(column, schema).is_some())
}

/// An enum's labels are left to be filled in.
fn kind_of(column: &Column, schema: &Schema) -> Option<Kind> {
    let sql = ddl::type_of(column, schema);
    if let Some(generated) = column.generated {
        return (generated.compute.is_some() && sql == SqlType::BigInt).then_some(Kind::Integer(8));
    }
    Some(match *sql.physical() {
        SqlType::Bool => Kind::Bool,
        SqlType::SmallInt => Kind::Integer(2),
        SqlType::Integer => Kind::Integer(4),
        SqlType::BigInt => Kind::Integer(8),
        SqlType::Double => Kind::Double,
        SqlType::Timestamp => Kind::Timestamp,
        SqlType::Numeric { precision, scale } => {
            Kind::Numeric { precision: precision.into(), scale: scale.into() }
        }
        SqlType::Varchar | SqlType::Text => Kind::Text,
        SqlType::Bytea => Kind::Bytea,
        SqlType::Jsonb => Kind::Jsonb,
        SqlType::Array(SqlType::Bytea) => Kind::ByteaArray,
        SqlType::Enum { .. } if sql.base().is_none() => Kind::Enum(Vec::new()),
        _ => return None,
    })
}

fn describe_table(
    table: &'static Table,
    schema: &Schema,
    (_, oid, toast_table, toast_index, fill_factor, change): &TableRow,
    column_rows: &[ColumnRow],
    compression: Compression,
) -> Result<DraftedTable, String> {
    if let Some(change) = change {
        return Err(format!("the table {} has {change}", table.name));
    }
    let fields = table.copied_columns().map(|column| column.name).collect_vec();
    let describe_column = |(_, name, sql_type, is_required, labels, label_oids): &ColumnRow| {
        let column = table.all_columns().find(|column| column.name == name)?;
        let kind = match kind_of(column, schema)? {
            Kind::Enum(_) => {
                Kind::Enum(labels.iter().cloned().zip(label_oids.iter().map(|&oid| oid as u32)).collect())
            }
            kind => kind,
        };
        let source = match fields.iter().position(|field| field == name) {
            Some(field) => Source::Field(field),
            None => Source::Generated(table.generated.iter().position(|generated| generated.name == name)?),
        };
        let attribute = Attribute { name: column.name, kind, is_nullable: !is_required, source };
        (*sql_type == ddl::type_of(column, schema).to_string()).then_some(attribute)
    };
    let attributes: Option<Vec<_>> =
        column_rows.iter().filter(|row| row.0 == *oid).map(describe_column).collect();
    let Some(attributes) = attributes.filter(|attributes| attributes.len() == table.all_columns().count())
    else {
        return Err(format!("the columns of the table {} have been changed", table.name));
    };
    let layout = TableLayout {
        name: table.name,
        fields,
        generated: table.generated.iter().filter_map(|column| column.generated?.compute).collect(),
        fill_factor: *fill_factor as usize,
        toast: (*toast_table != 0)
            .then_some(ToastOids { table: *toast_table as u32, index: *toast_index as u32 }),
        compression,
        indexes: table.all_indexes().filter_map(|index| IndexLayout::new(index, &attributes)).collect(),
        attributes,
    };
    Ok(DraftedTable { table, oid: *oid as u32, layout })
}
