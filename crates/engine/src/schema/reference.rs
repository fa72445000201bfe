//! A schema's reference page, in Markdown.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::{IndexKind, Schema, SqlType, Table};

impl Schema {
    pub fn write_reference(&self, out: &mut impl Write) -> fmt::Result {
        for group in self.groups() {
            writeln!(out, "\n## Group `{}`\n\n{}", group.name, group.about)?;
            for table in self.tables.iter().filter(|table| table.group.name == group.name) {
                write_table(self, table, out)?;
            }
        }
        writeln!(out, "\n## Views\n\n| View | Holds |\n|---|---|")?;
        for view in self.views {
            writeln!(out, "| `{}` | {} |", view.name, view.about)?;
        }
        if self.custom_types().is_empty() {
            return Ok(());
        }
        writeln!(out, "\n## Types\n\n| Type | Is |\n|---|---|")?;
        for sql in self.custom_types().into_iter().sorted_by_key(ToString::to_string) {
            match sql {
                SqlType::Domain { base, .. } => writeln!(out, "| `{sql}` | `{base}` |")?,
                SqlType::Enum { labels, .. } => {
                    writeln!(out, "| `{sql}` | one of `{}` |", labels.join("`, `"))?
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn write_table(schema: &Schema, table: &Table, out: &mut impl Write) -> fmt::Result {
    let within = if table.is_internal() { "chainsink." } else { "" };
    writeln!(
        out,
        "\n### `{within}{}`\n\n{}\n\n| Column | Type | Notes |\n|---|---|---|",
        table.name, table.about
    )?;
    for column in table.all_columns() {
        let null = if column.nullable && schema.requiring(table, column).is_none() { " or NULL" } else { "" };
        let target = column.references.map(|table| format!("→ [`{table}`](#{table}). ")).unwrap_or_default();
        writeln!(out, "| `{}` | `{}`{null} | {} |", column.name, column.sql, (target + column.about).trim())?;
    }
    let indexes = table.all_indexes().map(|index| {
        let kind = match index.kind {
            IndexKind::Primary => " primary key",
            IndexKind::Unique => " unique",
            IndexKind::Tree => "",
            IndexKind::Sparse | IndexKind::Prefix => " where not NULL",
            IndexKind::Hex => " in hex",
            IndexKind::Equality => " for equality only",
            IndexKind::Ranges => " BRIN",
        };
        format!("`({})`{kind}", index.keys.iter().join(", "))
    });
    match { indexes }.join(", ") {
        indexes if indexes.is_empty() => Ok(()),
        indexes => writeln!(out, "\nIndexes: {indexes}."),
    }
}
