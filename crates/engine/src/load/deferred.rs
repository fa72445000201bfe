//! Writes [deferred rows](crate::apply::rows::deferred) on a thread of their own, while the next blocks go on.

use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::Sender;

use crate::apply::rows::deferred::Deferred;
use crate::schema::Schema;
use crate::sink::Sink;
use crate::sink::live::{LiveSink, TakeRows};
use crate::support::error::{Stop, Stopped, check_stop};
use crate::support::retry::pause;

const POLL: Duration = Duration::from_millis(20);

/// What becomes of the deferred rows that are still to be written when the blocks end.
#[derive(PartialEq, Eq)]
pub enum Unwritten {
    Await,
    /// They stay missing until [`Chain::resume`](crate::Chain::resume), as they do after an error.
    Abandon,
}

/// Commits the rows that `load` sends. The stop that `load` is given fires when writing them fails.
pub fn with_deferred_writer(
    schema: &Schema,
    sink: &dyn Sink,
    stop: &Stop,
    load: impl FnOnce(Sender<Deferred>, &Stop) -> Result<Unwritten>,
) -> Result<()> {
    let (sender, queue) = crossbeam_channel::bounded(1);
    let (Some(sink), Some(_)) = (sink.as_live(), &schema.deferred) else {
        return load(sender, stop).map(drop);
    };
    let stop = &stop.child_token();
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let on_failure = stop.clone().drop_guard();
            queue.into_iter().try_for_each(|deferred| write(schema, sink, deferred, stop))?;
            on_failure.disarm();
            Ok(())
        });
        let loaded = load(sender, stop);
        let is_awaited = matches!(loaded, Ok(Unwritten::Await));
        if !is_awaited {
            stop.cancel();
        }
        let written: Result<()> = writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        match written {
            Err(error) if is_awaited || !error.is::<Stopped>() => Err(error),
            _ => loaded.map(drop),
        }
    })
}

fn write(schema: &Schema, sink: &dyn LiveSink, deferred: Deferred, stop: &Stop) -> Result<()> {
    while sink.stored()?.is_none_or(|stored| stored.position.blocks < deferred.blocks) {
        pause(POLL, stop)?;
    }
    let fill = |take: &mut TakeRows<'_>| {
        deferred.hand_to(schema, &mut |rows| check_stop(stop).and_then(|()| take(rows)))
    };
    sink.write_deferred_rows(stop, Box::new(fill))
}
