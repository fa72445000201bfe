//! Mirrors what the forest knows ahead of the seals into the tables behind the provisional views.
//!
//! The engine writes only sealed blocks, but users want an outcome as soon as executors agree on it. So the driver
//! posts the unsealed blocks on a [`Board`], and a thread beside the load writes each change on its own connection.
//! If a rival result appears for block 100, one transaction adds it and deletes the outcomes of 100 and later
//! blocks. No sealed row comes from these tables, and the load never waits for them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chainsink_engine::{Retries, Stop, Stopped, beside, check_stop, describe, pause};
use chainsink_postgres::{SideConnection, SideRows, Target, args};
use itertools::Itertools;

use crate::{Board, EventFilter, Unsealed};

const PERIOD: Duration = Duration::from_millis(50);
/// Changes that come close together are written together.
const REST: Duration = Duration::from_millis(10);

const FORGET_RESULTS: &str = "DELETE FROM chainsink.unsealed_result WHERE height <> ALL ($1)";
const FORGET_OUTCOMES: &str = "
    WITH txs AS (DELETE FROM chainsink.unsealed_tx WHERE height <> ALL ($1))
    DELETE FROM chainsink.unsealed_event WHERE height <> ALL ($1)";
/// Finalized blocks outlast a restart, so that the heights never fall. They go once they are sealed, or if a new spork
/// has other blocks in their place.
const FORGET_BLOCKS: &str = "
    WITH gone AS (
        DELETE FROM chainsink.unsealed_block
        WHERE height <= (SELECT height FROM block ORDER BY id DESC LIMIT 1) OR height >= (
            SELECT min(height) FROM unnest($1::bigint[], $2::bytea[]) AS new (height, hash)
            JOIN chainsink.unsealed_block AS old USING (height) WHERE old.hash <> new.hash
        ) RETURNING height
    ) DELETE FROM chainsink.unsealed_collection WHERE height IN (SELECT height FROM gone)";
const ADD_BLOCKS: &str = "
    INSERT INTO chainsink.unsealed_block (height, hash, parent_hash, time)
    SELECT height, hash, parent_hash, timestamp 'epoch' + micros * interval '1 microsecond'
    FROM unnest($1::bigint[], $2::bytea[], $3::bytea[], $4::bigint[]) AS new (height, hash, parent_hash, micros)
    ON CONFLICT DO NOTHING";
const ADD_COLLECTIONS: &str = "
    INSERT INTO chainsink.unsealed_collection AS old (height, index, hash, tx_count)
    SELECT * FROM unnest($1::bigint[], $2::integer[], $3::bytea[], $4::bigint[])
    ON CONFLICT (height, index) DO UPDATE SET tx_count = excluded.tx_count
    WHERE old.tx_count IS NULL AND excluded.tx_count IS NOT NULL";
const ADD_RECEIPTS: &str = "
    INSERT INTO chainsink.seen_receipt (height, result_hash, executor, source)
    SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bytea[], $4::text[]) ON CONFLICT DO NOTHING";

/// Keeps the mirror up to date while `load` runs. A failure of the mirror neither delays the load nor ends it.
pub fn during(
    board: &Board,
    events: &EventFilter,
    target: &Target,
    stop: &Stop,
    load: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let keep_mirroring = |stop: &Stop| {
        let mut retries = Retries::default();
        loop {
            let Err(error) = mirror(board, events, target, stop, &mut retries);
            let warning = format!("the provisional views are out of date for now: {}", describe(&error));
            if error.is::<Stopped>() || retries.wait(warning, stop).is_err() {
                break;
            }
        }
    };
    beside(stop, keep_mirroring, load)
}

fn mirror(
    board: &Board,
    events: &EventFilter,
    target: &Target,
    stop: &Stop,
    retries: &mut Retries,
) -> Result<std::convert::Infallible> {
    let mut connection = SideConnection::open(target, "public", stop)?;
    while !connection.is_indexed()? {
        pause(4 * PERIOD, stop)?;
    }
    let mut written: Arc<[Unsealed]> = Arc::default();
    write(&mut connection, &[], &[], events)?;
    loop {
        check_stop(stop)?;
        let latest = board.read(&written, PERIOD);
        if *latest != *written {
            write(&mut connection, &written, &latest, events)?;
            (written, *retries) = (latest, Retries::default());
            pause(REST, stop)?;
        }
    }
}

/// Writes the difference in one transaction, so that a rival result and the hiding of outcomes are seen together.
fn write(
    connection: &mut SideConnection,
    old: &[Unsealed],
    new: &[Unsealed],
    events: &EventFilter,
) -> Result<()> {
    let before = |block: &Unsealed| old.get(block.height.checked_sub(old.first()?.height)? as usize);
    let height = |block: &Unsealed| block.height as i64;
    let (same, changed): (Vec<_>, Vec<_>) = new.iter().partition(|block| before(block) == Some(block));
    let (same_outcomes, new_outcomes): (Vec<_>, Vec<_>) =
        new.iter().partition(|block| before(block).is_some_and(|before| before.outcomes == block.outcomes));

    connection.execute("BEGIN", args![])?;
    connection.execute(FORGET_RESULTS, args![same.into_iter().map(height).collect_vec()])?;
    connection.execute(FORGET_OUTCOMES, args![same_outcomes.into_iter().map(height).collect_vec()])?;
    let blocks = changed.iter().map(|block| (height(block), block.hash, block.parent_hash, block.time));
    let (heights, hashes, parents, times): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = blocks.multiunzip();
    connection.execute(FORGET_BLOCKS, args![&heights, &hashes])?;
    connection.execute(ADD_BLOCKS, args![heights, hashes, parents, times])?;

    let collections = changed.iter().flat_map(|block| {
        let numbered = block.collections.iter().zip(0i32..);
        numbered.map(|((hash, size), index)| (height(block), index, *hash, size.map(u64::cast_signed)))
    });
    let (heights, indexes, hashes, sizes): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = collections.multiunzip();
    connection.execute(ADD_COLLECTIONS, args![heights, indexes, hashes, sizes])?;

    let receipts = changed.iter().flat_map(|block| {
        block.receipts.iter().map(|receipt| (height(block), receipt.result, receipt.executor, receipt.source))
    });
    let (heights, results, executors, sources): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = receipts.multiunzip();
    connection.execute(ADD_RECEIPTS, args![heights, results, executors, sources])?;

    let mut results = SideRows::default();
    changed.iter().for_each(|block| block.result_rows(|row| results.push(&row)));
    connection.copy(&results)?;
    for block in new_outcomes {
        let (mut txs, mut kept) = (SideRows::default(), SideRows::default());
        block.tx_rows(|row| txs.push(&row));
        block.event_rows(events, |row| kept.push(&row));
        connection.copy(&txs).and_then(|()| connection.copy(&kept))?;
    }
    connection.execute("COMMIT", args![])
}
