//! A schema's reference page, in Markdown.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::{Definition, IndexKind, Schema, Table};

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
        for sql in self.custom_types().into_iter().sorted_by_key(|sql| sql.name) {
            match sql.definition {
                Definition::Domain(base) => writeln!(out, "| `{}` | `{}` |", sql.name, base.name)?,
                Definition::Enum(labels) => {
                    writeln!(out, "| `{}` | one of `{}` |", sql.name, labels.join("`, `"))?
                }
                Definition::BuiltIn => {}
            }
        }
        Ok(())
    }
}

fn write_table(schema: &Schema, table: &Table, out: &mut impl Write) -> fmt::Result {
    let within = if schema.storage.upkeep.internal.contains(&table) { "chainsink." } else { "" };
    writeln!(
        out,
        "\n### `{within}{}`\n\n{}\n\n| Column | Type | Notes |\n|---|---|---|",
        table.name, table.about
    )?;
    for column in table.all_columns() {
        let null =
            if column.nullable && schema.ties.requiring(table, column).is_none() { " or NULL" } else { "" };
        let target = column.references.map(|table| format!("→ [`{table}`](#{table}). ")).unwrap_or_default();
        writeln!(
            out,
            "| `{}` | `{}`{null} | {} |",
            column.name,
            column.sql.name,
            (target + column.about).trim()
        )?;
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
        format!("`({})`{kind}", index.columns.join(", ").replace(" :: ", "::"))
    });
    match { indexes }.join(", ") {
        indexes if indexes.is_empty() => Ok(()),
        indexes => writeln!(out, "\nIndexes: {indexes}."),
    }
}
