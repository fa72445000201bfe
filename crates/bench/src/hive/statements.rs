//! What each of HAF's writers sends, made beforehand and kept in a file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use bytes::BytesMut;
use postgres_protocol::message::frontend;
use tempfile::NamedTempFile;

use super::haf::Table;
use crate::pipeline::Pipeline;
use crate::workbench::{Database, warm};

const FLUSH_BLOCKS: u32 = 1_000;
/// A larger flush is cut, and dealt to the table's writers in turn. The server would need gigabytes to parse the
/// millions of values that 1,000 full blocks can hold.
const MOST_ROWS: usize = 10_000;
const COPY_MESSAGE_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Insert,
    Copy,
}

/// One connection's messages.
pub struct Script {
    pub style: Style,
    file: NamedTempFile,
    /// The bytes of each statement.
    lengths: Vec<u64>,
}

impl Script {
    /// One for each of the table's writers, in each style.
    pub fn write_all(finished: &Database, table: &Table) -> Result<Vec<Self>> {
        let new = |style| -> Result<Self> {
            Ok(Self {
                style,
                file: NamedTempFile::new_in(finished.bench.folder.path())?,
                lengths: Vec::new(),
            })
        };
        let pair = |_| Ok([new(Style::Insert)?, new(Style::Copy)?]);
        let (mut writers, mut turn) = ((0..table.writers).map(pair).collect::<Result<Vec<_>>>()?, 0);
        for_each_piece(finished, table, |rows| {
            turn = (turn + 1) % table.writers;
            writers[turn].iter_mut().try_for_each(|script| script.append(table.name, rows))
        })?;
        Ok(writers.into_flattened())
    }

    fn append(&mut self, table: &str, rows: &[String]) -> Result<()> {
        let mut messages = BytesMut::new();
        if self.style == Style::Insert {
            let tuples: Vec<String> = rows.iter().map(|row| tuple(row)).collect();
            frontend::query(
                &format!("INSERT INTO hafd.{table} VALUES {}", tuples.join(",\n")),
                &mut messages,
            )?;
        } else {
            frontend::query(&format!("COPY hafd.{table} FROM STDIN"), &mut messages)?;
            for chunk in (rows.join("\n") + "\n").as_bytes().chunks(COPY_MESSAGE_BYTES) {
                frontend::CopyData::new(chunk)?.write(&mut messages);
            }
            frontend::copy_done(&mut messages);
        }
        self.lengths.push(messages.len() as u64);
        Ok(self.file.write_all(&messages)?)
    }

    pub fn warm(&self) -> Result<()> {
        warm(self.file.path())
    }

    pub fn play(&self, target: &Database) -> Result<()> {
        let mut connection = Pipeline::connect(&target.url(), &[("synchronous_commit", "off")])?;
        let file = File::open(&self.file)?;
        for &length in &self.lengths {
            target.bench.check_interrupt()?;
            connection.send((&file).take(length))?;
        }
        Ok(())
    }
}

/// Gives the table's rows as lines of `COPY`'s text, a statement's worth at a time.
fn for_each_piece(
    finished: &Database,
    table: &Table,
    mut take: impl FnMut(&[String]) -> Result<()>,
) -> Result<()> {
    let mut psql = (finished.bench.program("psql"))
        .args([
            "-Xq",
            "--dbname",
            &finished.url(),
            "--command",
            &format!("COPY (SELECT {}) TO STDOUT", table.rows),
        ])
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut rows, mut current_flush) = (Vec::new(), 0);
    for line in BufReader::new(psql.stdout.take().context("no pipe")?).lines() {
        let line = line?;
        let (block, row) = line.split_once('\t').context("a row has no columns")?;
        let flush = block.parse::<u32>()?.div_ceil(FLUSH_BLOCKS);
        if rows.len() == MOST_ROWS || (flush != current_flush && !rows.is_empty()) {
            take(&rows)?;
            rows.clear();
        }
        rows.push(row.to_owned());
        current_flush = flush;
    }
    ensure!(psql.wait()?.success(), "cannot read the rows of {}", table.name);
    if rows.is_empty() { Ok(()) } else { take(&rows) }
}

/// These columns hold no control characters, so a backslash is all that `COPY` has escaped.
fn tuple(row: &str) -> String {
    let literal = |field: &str| match field {
        r"\N" => "NULL".to_owned(),
        number if number.parse::<i64>().is_ok() => number.to_owned(),
        text => format!("'{}'", text.replace(r"\\", r"\").replace('\'', "''")),
    };
    format!("({})", row.split('\t').map(literal).collect::<Vec<_>>().join(","))
}
