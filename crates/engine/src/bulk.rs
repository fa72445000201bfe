//! Rows that one block brings by the million. Into indexed tables they would hold the next blocks up for many
//! seconds, so there they commit on their own: all at once, after their block, and in order.

use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::Sender;

use crate::schema::{Row, Schema};
use crate::{Sink, Stop, Stopped, TableRows, check_stop, pause};

/// Fewer go into indexed tables in a fraction of a second.
pub const FEW_ROWS: u64 = 10_000;
const PIECE_BYTES: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(20);

/// Takes a bulk's rows, piece by piece.
pub type TakeRows<'a> = dyn FnMut(&[TableRows]) -> Result<()> + 'a;

pub(crate) type Fill = Box<dyn FnOnce(&mut Bulk<'_>) -> Result<()> + Send>;

pub(crate) struct Deferred {
    /// It is due once the sink holds so many blocks.
    pub blocks: u64,
    pub fill: Fill,
}

pub struct Bulk<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) tables: &'a mut Vec<TableRows>,
    pub(crate) bytes: usize,
    /// `None` if the rows stay in their block's batch.
    pub(crate) take: Option<&'a mut TakeRows<'a>>,
}

impl Bulk<'_> {
    /// Adds rows with their ids, which [`Rows::reserve`](crate::Rows::reserve) has set aside.
    pub fn extend<R: Row>(&mut self, rows: impl IntoIterator<Item = (u64, R)>) -> Result<()> {
        let place = self.schema.place_of(R::table());
        for (id, row) in rows {
            self.bytes += self.tables[place].push(id, &row);
            if self.bytes >= PIECE_BYTES {
                self.hand_on()?;
            }
        }
        Ok(())
    }

    #[inline]
    fn hand_on(&mut self) -> Result<()> {
        let Some(take) = &mut self.take else { return Ok(()) };
        take(self.tables)?;
        (*self.tables, self.bytes) = (no_rows(self.schema), 0);
        Ok(())
    }
}

fn no_rows(schema: &Schema) -> Vec<TableRows> {
    schema.tables.iter().map(|table| TableRows::new(table, 0, schema.storage.json_as_text)).collect()
}

/// Commits the bulks that `load` sends. It says whether to wait for them; if not, or if it fails, they stay
/// missing until [`Chain::resume`](crate::Chain::resume). Its stop fires when a bulk fails.
pub(crate) fn beside(
    schema: &Schema,
    sink: &dyn Sink,
    stop: &Stop,
    load: impl FnOnce(Sender<Deferred>, &Stop) -> Result<bool>,
) -> Result<()> {
    let (sender, queue) = crossbeam_channel::bounded(1);
    let stop = &stop.child_token();
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let on_failure = stop.clone().drop_guard();
            queue.into_iter().try_for_each(|deferred| write(schema, sink, deferred, stop))?;
            on_failure.disarm();
            Ok(())
        });
        let loaded = load(sender, stop);
        if !matches!(loaded, Ok(true)) {
            stop.cancel();
        }
        let written: Result<()> = writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        match (written, loaded) {
            (Err(error), Ok(true)) => Err(error),
            (Err(error), _) if !error.is::<Stopped>() => Err(error),
            (_, loaded) => loaded.map(drop),
        }
    })
}

fn write(schema: &Schema, sink: &dyn Sink, Deferred { blocks, fill }: Deferred, stop: &Stop) -> Result<()> {
    while sink.stored()?.is_none_or(|stored| stored.position.blocks < blocks) {
        pause(POLL, stop)?;
    }
    let fill = |take: &mut TakeRows<'_>| {
        let take = &mut |rows: &[TableRows]| check_stop(stop).and_then(|()| take(rows));
        let mut bulk = Bulk { schema, tables: &mut no_rows(schema), bytes: 0, take: Some(take) };
        fill(&mut bulk)?;
        bulk.hand_on()
    };
    sink.write_bulk(stop, Box::new(fill))
}
