//! Checks the rows against each other and against the journal, and digests each table.

use anyhow::Result;
use chainsink_engine::schema::{Check, Ids, OwnTable, Row as _, Schema, Table};
use chainsink_engine::{Point, Scope, Stage, Stored, on_threads};
use itertools::Itertools;
use parking_lot::Mutex;
use siphasher::sip128::SipHasher13;
use sqlx::postgres::PgRow;
use sqlx::{Row, ValueRef};

use crate::args;
use crate::bookkeeping::journal_pages::next_id;
use crate::server::connection::Connection;
use crate::server::locks;
use crate::tables::ddl;
use crate::tables::ddl::{only, quote};

#[derive(Default)]
pub struct Report {
    /// By table name.
    pub digests: Vec<Digest>,
    /// From the schema's summary.
    pub facts: Vec<(&'static str, String)>,
    pub faults: Vec<String>,
}

/// Equal for equal rows, in any order and on any server.
pub struct Digest {
    pub table: &'static str,
    pub rows: u64,
    pub sum: u128,
}

/// Facts about the chain's state at its tip, in a form that a node gives too.
pub struct Summary {
    pub query: fn() -> String,
    pub start: fn(Point) -> Box<dyn Summing>,
}

pub trait Summing {
    /// Takes a row of the query, in PostgreSQL's binary form.
    fn add(&mut self, row: &[&[u8]]) -> Result<()>;

    fn facts(self: Box<Self>) -> Vec<(&'static str, String)>;
}

pub enum Task<'a> {
    Sum(&'a Summary, Point),
    /// With the ids that the journal says it has, if it says.
    Digest(&'static Table, Option<u64>),
    /// A query for the ids of faulty rows.
    Find {
        table: &'static str,
        fault: String,
        query: String,
    },
}

/// `lanes` are the main one, then a back-fill's. `late_tables` lack deferred rows, and so cannot be counted.
pub fn plan<'a>(
    schema: &Schema,
    summary: Option<&'a Summary>,
    lanes: &[(Scope, Option<Stored>); 2],
    late_tables: &[&Table],
) -> Vec<Task<'a>> {
    let mut tasks = Vec::new();
    let from_chain = schema.tables.iter().enumerate().filter(|(_, table)| {
        !matches!(table.ids, Ids::Serial | Ids::Observed) && **table != OwnTable::table()
    });
    for (ordinal, &table) in from_chain {
        let stored =
            lanes.iter().find(|(scope, _)| scope.writes(table)).and_then(|(_, stored)| stored.as_ref());
        let written = stored.map_or(0, |stored| next_id(&stored.position, ordinal) - 1);
        let is_late = late_tables.contains(&table);
        let is_whole = matches!(table.ids, Ids::Counted | Ids::Own)
            && !is_late
            && (written == 0 || !schema.is_pruned(table));
        tasks.push(Task::Digest(table, is_whole.then_some(written)));
        if written > 0 {
            tasks.extend(references(table, stored.and_then(last_spender_ahead)));
        }
    }
    let find = |check: &Check| Task::Find {
        table: check.table,
        fault: check.fault.to_owned(),
        query: check.query.to_owned(),
    };
    let (scope, stored) = (&lanes[0].0, lanes[0].1.as_ref());
    let applies = |check: &&Check| ddl::tables_in(schema, check.query).all(|table| scope.keeps(table));
    tasks.extend(schema.checks.iter().filter(applies).map(find));
    // Until a load reaches its horizon, the marks are not those of the tip.
    let tip = stored.filter(|stored| stored.horizon.is_none()).and_then(|stored| stored.position.tip);
    tasks.extend(summary.zip(tip).map(|(summary, tip)| Task::Sum(summary, tip)));
    tasks
}

pub fn run(
    schema: &Schema,
    tasks: Vec<Task<'_>>,
    connections: usize,
    connect: &(dyn Fn() -> Result<Connection> + Sync),
) -> Result<Report> {
    let (tasks, report) = (Mutex::new(tasks), Mutex::new(Report::default()));
    on_threads(connections, || {
        let mut connection = connect()?;
        while let Some(task) = { tasks.lock().pop() } {
            // Each task lets go of its locks, so that a change to a table waits for one task and not for all.
            connection.run("SAVEPOINT task")?;
            let fault = locks::read_without_queueing(&mut connection, |connection| {
                run_task(connection, schema, &task, &report)
            })?;
            report.lock().faults.extend(fault);
            connection.run("ROLLBACK TO task; RELEASE task")?;
        }
        Ok(())
    })?;
    let mut report = report.into_inner();
    report.digests.sort_by_key(|digest| digest.table);
    report.faults.sort();
    Ok(report)
}

/// Adds the task's facts or digest to the report, and returns the fault that it has found, if any.
fn run_task(
    connection: &mut Connection,
    schema: &Schema,
    task: &Task<'_>,
    report: &Mutex<Report>,
) -> Result<Option<String>> {
    match task {
        Task::Sum(summary, tip) => {
            let mut sum = (summary.start)(*tip);
            connection.for_each(&(summary.query)(), args![], |row| {
                let fields = (0..row.len()).map(|ordinal| Ok(field(&row, ordinal)?.unwrap_or_default()));
                sum.add(&fields.collect::<Result<Vec<_>>>()?)
            })?;
            let facts = sum.facts();
            report.lock().facts = facts;
            Ok(None)
        }
        Task::Find { table, fault, query } => {
            let Some((count, first)) = find_faulty(connection, schema, query)? else { return Ok(None) };
            Ok(Some(format!("{count} rows of {table} {fault}; the first has the id {first}")))
        }
        Task::Digest(table, written) => {
            let digest = digest(connection, table)?;
            let (name, rows) = (table.name, digest.rows);
            report.lock().digests.push(digest);
            Ok(match *written {
                Some(written) if written != rows => {
                    Some(format!("{name} has {rows} rows, but {written} were written"))
                }
                _ => None,
            })
        }
    }
}

/// Until a load reaches its horizon, marks may name rows that are still to come, up to the id returned.
fn last_spender_ahead(stored: &Stored) -> Option<u64> {
    match stored {
        Stored { horizon: Some(horizon), stage: Stage::Loading, .. } => {
            Some(horizon.next_spender.saturating_sub(1))
        }
        _ => None,
    }
}

fn references<'a>(table: &'static Table, last_ahead: Option<u64>) -> impl Iterator<Item = Task<'a>> {
    let columns = table.columns.iter().map(|column| (column, None));
    columns.chain(table.marks.iter().map(move |mark| (mark, last_ahead))).filter_map(|(column, last_ahead)| {
        let (target, name) = (column.references?, quote(column.name));
        let id = if matches!(table.ids, Ids::None | Ids::Own) { &name } else { "id" };
        let is_due = last_ahead.map_or("IS NOT NULL".to_owned(), |last| format!("> {last}"));
        let query = format!(
            "SELECT {id} FROM {} AS t WHERE t.{name} {is_due} AND NOT EXISTS (SELECT FROM {} AS r WHERE r.id = t.{name})",
            quote(table.name),
            quote(target),
        );
        Some(Task::Find { table: table.name, fault: format!("have a {} that is not in {target}", column.name), query })
    })
}

fn find_faulty(connection: &mut Connection, schema: &Schema, query: &str) -> Result<Option<(i64, i64)>> {
    let sql = format!("SELECT count(*), min(id)::bigint FROM ({query}) AS faulty (id)");
    let (count, first): (i64, Option<i64>) = connection.one(&ddl::on_own_rows(schema, &[], &sql), args![])?;
    Ok(first.map(|first| (count, first)))
}

/// The sum of a hash of each row's values, in their binary form, which no setting changes.
fn digest(connection: &mut Connection, table: &'static Table) -> Result<Digest> {
    let columns = table.all_columns().map(|column| quote(column.name)).join(", ");
    let mut digest = Digest { table: table.name, rows: 0, sum: 0 };
    let mut bytes = Vec::new();
    connection.for_each(&format!("SELECT {columns} FROM {}", only(table)), args![], |row| {
        bytes.clear();
        for ordinal in 0..row.len() {
            let value = field(&row, ordinal)?;
            bytes.extend(value.map_or(u32::MAX, |value| value.len() as u32).to_be_bytes());
            bytes.extend(value.unwrap_or_default());
        }
        digest.rows += 1;
        digest.sum = digest.sum.wrapping_add(SipHasher13::new().hash(&bytes).as_u128());
        Ok(())
    })?;
    Ok(digest)
}

fn field(row: &PgRow, ordinal: usize) -> Result<Option<&[u8]>> {
    let value = row.try_get_raw(ordinal)?;
    (!value.is_null()).then(|| value.as_bytes().map_err(anyhow::Error::from_boxed)).transpose()
}
