//! A declared table as Parquet has it.

use std::sync::Arc;

use anyhow::Result;
use chainsink_engine::refuse;
use chainsink_engine::schema::{Column, Compute, JsonStorage, Mark, Schema, SqlType, Table};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{SchemaDescriptor, Type};

/// Spark and DuckDB have no wider decimal.
const MAX_DIGITS: u8 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int16,
    Int32,
    Int64,
    Double,
    Timestamp,
    Decimal {
        digits: u8,
        scale: u8,
    },
    Text,
    /// Text after a byte that names the format.
    Jsonb,
    Bytes,
}

impl Kind {
    fn of(sql: &SqlType) -> Option<Self> {
        Some(match *sql {
            SqlType::Bool => Self::Bool,
            SqlType::SmallInt => Self::Int16,
            SqlType::Integer => Self::Int32,
            SqlType::BigInt => Self::Int64,
            SqlType::Double => Self::Double,
            SqlType::Timestamp => Self::Timestamp,
            SqlType::Text | SqlType::Varchar | SqlType::Enum { .. } => Self::Text,
            SqlType::Jsonb => Self::Jsonb,
            SqlType::Bytea => Self::Bytes,
            // 128 bits reach into a 39th digit, but no sum of real amounts does.
            SqlType::Numeric { precision, scale } if precision <= MAX_DIGITS + 1 => {
                Self::Decimal { digits: precision.min(MAX_DIGITS), scale }
            }
            SqlType::Domain { base, .. } => return Self::of(base),
            SqlType::Numeric { .. } | SqlType::Array(_) => return None,
        })
    }

    pub fn decimal_bytes(digits: u8) -> usize {
        if digits <= 21 { 9 } else { 16 }
    }

    fn leaf(self, name: &str, repetition: Repetition) -> Result<Type> {
        let of = |physical| Type::primitive_type_builder(name, physical).with_repetition(repetition);
        let leaf = match self {
            Self::Bool => of(Physical::BOOLEAN),
            Self::Int16 => of(Physical::INT32).with_logical_type(Some(LogicalType::integer(16, true))),
            Self::Int32 => of(Physical::INT32),
            Self::Int64 => of(Physical::INT64),
            Self::Double => of(Physical::DOUBLE),
            Self::Timestamp => {
                of(Physical::INT64).with_logical_type(Some(LogicalType::timestamp(false, TimeUnit::MICROS)))
            }
            Self::Decimal { digits, scale } => of(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(Self::decimal_bytes(digits) as i32)
                .with_logical_type(Some(LogicalType::decimal(scale.into(), digits.into())))
                .with_precision(digits.into())
                .with_scale(scale.into()),
            Self::Text | Self::Jsonb => of(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)),
            Self::Bytes => of(Physical::BYTE_ARRAY),
        };
        Ok(leaf.build()?)
    }
}

pub struct Field {
    pub name: &'static str,
    pub kind: Kind,
    pub is_list: bool,
    pub nullable: bool,
    /// Set for a field that the rows lack. It comes last.
    pub generate: Option<Compute>,
}

impl Field {
    fn plain(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, is_list: false, nullable: false, generate: None }
    }

    fn of(schema: &Schema, table: &Table, column: &'static Column) -> Result<Self> {
        let (item, is_list) = match column.sql.physical() {
            SqlType::Array(item) => (*item, true),
            sql => (sql, false),
        };
        let kind = match Kind::of(item) {
            Some(_) if schema.json == JsonStorage::Text && column.is_json() => Kind::Text,
            Some(kind) => kind,
            None => refuse!(
                "{}.{} is of the type {}, which has no form in Parquet", table.name, column.name, column.sql;
                "leave out the group {}, or give the column another type", table.group.name
            ),
        };
        Ok(Self { is_list, nullable: column.nullable, ..Self::plain(column.name, kind) })
    }

    fn node(&self) -> Result<Type> {
        let repetition = if self.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        if !self.is_list {
            return self.kind.leaf(self.name, repetition);
        }
        let item = Arc::new(self.kind.leaf("element", Repetition::OPTIONAL)?);
        let items =
            Type::group_type_builder("list").with_repetition(Repetition::REPEATED).with_fields(vec![item]);
        let list = Type::group_type_builder(self.name).with_logical_type(Some(LogicalType::List));
        Ok(list.with_repetition(repetition).with_fields(vec![Arc::new(items.build()?)]).build()?)
    }

    /// As DuckDB would declare it.
    pub fn declaration(&self) -> String {
        let kind = match self.kind {
            Kind::Bool => "BOOLEAN",
            Kind::Int16 => "SMALLINT",
            Kind::Int32 => "INTEGER",
            Kind::Int64 => "BIGINT",
            Kind::Double => "DOUBLE",
            Kind::Timestamp => "TIMESTAMP",
            Kind::Decimal { digits, scale } => &format!("DECIMAL({digits},{scale})"),
            Kind::Text | Kind::Jsonb => "VARCHAR",
            Kind::Bytes => "BLOB",
        };
        format!("{} {kind}{}", self.name, if self.is_list { "[]" } else { "" })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Rows,
    /// The table's marks, as `(id, mark, value)`.
    Marks,
}

pub struct Shape {
    pub name: String,
    /// The ordinal in the schema of the table that the rows come from.
    pub ordinal: usize,
    pub content: Content,
    pub fields: Vec<Field>,
    pub descriptor: SchemaDescriptor,
}

impl Shape {
    pub fn all(schema: &Schema, tables: &[&'static Table]) -> Result<Vec<Arc<Self>>> {
        let mut shapes = Vec::new();
        for &table in tables {
            let ordinal = schema.ordinal_of(table);
            let columns = table.copied_columns().take(table.copied_columns().count() - table.marks.len());
            let mut fields =
                columns.map(|column| Field::of(schema, table, column)).collect::<Result<Vec<_>>>()?;
            for column in table.generated {
                let Some(compute) = column.generated.and_then(|generated| generated.compute) else {
                    refuse!(
                        "only PostgreSQL can compute the generated columns of {}", table.name;
                        "declare them as plain columns"
                    );
                };
                fields.push(Field { generate: Some(compute), ..Field::plain(column.name, Kind::Int64) });
            }
            shapes.push(Self::new(table.name.to_owned(), ordinal, Content::Rows, fields)?);
            let spend = schema.spends.as_ref().map(|spends| spends.mark);
            if (0..table.marks.len()).any(|column| Some(Mark { table, column }) != spend) {
                let fields = [("id", Kind::Int64), ("mark", Kind::Text), ("value", Kind::Int64)];
                let fields = fields.map(|(name, kind)| Field::plain(name, kind));
                shapes.push(Self::new(
                    format!("{}_mark", table.name),
                    ordinal,
                    Content::Marks,
                    fields.into(),
                )?);
            }
        }
        Ok(shapes)
    }

    fn new(name: String, ordinal: usize, content: Content, fields: Vec<Field>) -> Result<Arc<Self>> {
        let nodes = fields.iter().map(|field| field.node().map(Arc::new)).collect::<Result<_>>()?;
        let root = Type::group_type_builder(&name).with_fields(nodes).build()?;
        Ok(Arc::new(Self {
            name,
            ordinal,
            content,
            fields,
            descriptor: SchemaDescriptor::new(Arc::new(root)),
        }))
    }
}
