//! Reads keys back from the tables, as their key spaces describe.

use anyhow::{Context, Result, ensure};
use chainsink_engine::keys::{KeySpace, Part, Words, to_words};
use chainsink_engine::schema::Schema;
use itertools::Itertools;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Arguments, Row};

use crate::args;
use crate::server::connection::Connection;
use crate::tables::ddl;

/// The parts end to end, as one `bytea`.
fn joined(parts: &[Part]) -> String {
    let mut parts = parts.iter().map(|part| match part {
        // Amounts reach past the signed range, and must wrap into it.
        Part::Amount(sql) => {
            format!("int8send((({sql}) - (({sql}) >= 2::numeric ^ 63)::int * 2::numeric ^ 64)::bigint)")
        }
        Part::Number(sql) => format!("int8send(({sql})::bigint)"),
        Part::Bytes(sql, _) | Part::Rest(sql) => format!("({sql})::bytea"),
        Part::Name(sql) => format!("convert_to({sql}, 'UTF8')"),
    });
    parts.join(" || ")
}

fn value_of(row: &PgRow) -> Result<Words> {
    let value: &[u8] = row.try_get(1)?;
    ensure!(value.len() <= size_of::<Words>(), "a stored value is too long");
    Ok(to_words(value))
}

/// Outputs whose spender is `next_spender` or later count as unspent: that is a mark from a look-ahead.
/// Of each table in `ends`, only the rows below the id count.
pub fn scan(
    connection: &mut Connection,
    schema: &Schema,
    ends: &[(&str, u64)],
    space: &KeySpace,
    next_spender: u64,
    each: &mut dyn FnMut(&[u8], Words) -> Result<()>,
) -> Result<()> {
    let unspent = space.spent_by.map(|by| format!("WHERE {by} IS NULL OR {by} >= {next_spender}"));
    let sql = format!(
        "SELECT {}, {} FROM {} {}",
        joined(space.key),
        joined(space.value),
        space.from,
        unspent.unwrap_or_default()
    );
    connection.run("BEGIN; SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on")?;
    connection.for_each(&ddl::on_own_rows(schema, ends, &sql), args![], |row| match row.try_get(0)? {
        Some(key) => each(key, value_of(&row)?),
        None => Ok(()),
    })?;
    connection.run("COMMIT")?;
    Ok(())
}

pub fn find(
    connection: &mut Connection,
    schema: &Schema,
    space: &KeySpace,
    keys: &[&[u8]],
) -> Result<Vec<(usize, Words)>> {
    let mut arguments = PgArguments::default();
    let mut offset = 0;
    let (mut arrays, mut tests) = (Vec::new(), Vec::new());
    for (part, ordinal) in space.key.iter().zip(1..) {
        let (sql, width) = match *part {
            Part::Number(sql) | Part::Amount(sql) => (sql, Some(8)),
            Part::Bytes(sql, width) => (sql, Some(width)),
            Part::Rest(sql) | Part::Name(sql) => (sql, None),
        };
        let pieces = keys.iter().map(|key| key.get(offset..width.map_or(key.len(), |width| offset + width)));
        let pieces: Vec<&[u8]> = pieces.collect::<Option<_>>().context("a key is shorter than its parts")?;
        offset += width.unwrap_or(0);
        let added = if let Part::Number(_) | Part::Amount(_) = part {
            arguments.add(pieces.iter().map(|piece| to_words(piece)[0] as i64).collect::<Vec<_>>())
        } else {
            arguments.add(pieces)
        };
        added.map_err(anyhow::Error::from_boxed)?;
        arrays.push(format!("${ordinal}"));
        tests.push(match part {
            Part::Name(_) => format!("({sql}) = encode(wanted.part{ordinal}, 'escape')"),
            _ => format!("({sql}) = wanted.part{ordinal}"),
        });
    }
    tests.extend(space.spent_by.map(|by| format!("{by} IS NULL")));
    // LIMIT keeps the planner to one index look-up for each key.
    let sql = format!(
        "SELECT wanted.place, found.value
         FROM unnest({}) WITH ORDINALITY AS wanted ({}, place),
             LATERAL (SELECT {} AS value FROM {} WHERE {} LIMIT 1) AS found",
        arrays.join(", "),
        (1..=arrays.len()).map(|ordinal| format!("part{ordinal}")).join(", "),
        joined(space.value),
        space.from,
        tests.join(" AND "),
    );
    let mut found = Vec::new();
    connection.for_each(&ddl::on_own_rows(schema, &[], &sql), arguments, |row| {
        found.push((row.try_get::<i64, _>(0)? as usize - 1, value_of(&row)?));
        Ok(())
    })?;
    Ok(found)
}
