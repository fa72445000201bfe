//! The length of each account's history, noted as a first load goes.
//!
//! A resume needs each account's next sequence number. During a first load `account_operations` has no index, so
//! finding those would scan billions of rows. Instead, a side task notes the lengths from the pages that were added
//! since it last looked, and a resume reads only the pages after those.
//!
//! A vacuum or a restore can move new rows into old pages, where they are missed, but a noted length is never too
//! great. So if the lengths add up to the number of rows, each is right. Otherwise the whole table is read again.

use std::time::Duration;

use anyhow::Result;
use chainsink_cli::SideTask;
use chainsink_engine::{Stage, Stop, beside, describe, pause};
use chainsink_postgres::{SideConnection, Target, args};
use tracing::warn;

use crate::Hive;

const PERIOD: Duration = Duration::from_secs(30);

/// Makes the noted lengths count for nothing.
pub(super) const FORGET: &str = "DELETE FROM chainsink.history_read";

/// Batches that have yet to commit have rows in the last pages, so an `overlap` is read again the next time.
pub(super) const DEFINITIONS: &str = "
    DROP TABLE IF EXISTS chainsink.history_lengths, chainsink.history_read;
    CREATE TABLE chainsink.history_lengths (account_id integer PRIMARY KEY, operations integer NOT NULL);
    CREATE TABLE chainsink.history_read (pages bigint NOT NULL);

    CREATE OR REPLACE FUNCTION chainsink.note_lengths(least_bytes bigint, overlap bigint DEFAULT 128 << 20)
    RETURNS void LANGUAGE plpgsql SET work_mem = '64MB' AS $$
    DECLARE
        page bigint := current_setting('block_size');
        size bigint := pg_relation_size('hafd.account_operations');
        done bigint;
    BEGIN
        LOCK chainsink.history_read IN EXCLUSIVE MODE;
        done := (SELECT pages FROM chainsink.history_read);
        IF to_regclass('hafd.account_operations_key') IS NOT NULL
            OR greatest(size - coalesce(done, 0) * page, 0) < least_bytes THEN
            RETURN;
        ELSIF done IS NULL THEN
            TRUNCATE chainsink.history_lengths;
        END IF;
        INSERT INTO chainsink.history_lengths AS noted
        SELECT account_id, max(account_op_seq_no) + 1 FROM hafd.account_operations
        WHERE ctid >= format('(%s,0)', coalesce(done, 0))::tid GROUP BY 1
        ON CONFLICT (account_id) DO UPDATE SET operations = excluded.operations
        WHERE excluded.operations > noted.operations;
        DELETE FROM chainsink.history_read;
        INSERT INTO chainsink.history_read VALUES (greatest(size - overlap, 0) / page);
    END $$;

    CREATE OR REPLACE FUNCTION chainsink.complete_lengths(total bigint) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        IF to_regclass('hafd.account_operations_key') IS NOT NULL THEN
            DELETE FROM chainsink.history_read;
            TRUNCATE chainsink.history_lengths;
            INSERT INTO chainsink.history_lengths SELECT a.id, last.account_op_seq_no + 1
            FROM hafd.accounts a, LATERAL (
                SELECT account_op_seq_no FROM hafd.account_operations WHERE account_id = a.id ORDER BY 1 DESC LIMIT 1
            ) AS last;
            RETURN;
        END IF;
        PERFORM chainsink.note_lengths(0);
        IF (SELECT coalesce(sum(operations), 0) FROM chainsink.history_lengths) <> total THEN
            DELETE FROM chainsink.history_read;
            PERFORM chainsink.note_lengths(0);
        END IF;
    END $$;";

/// The statement that brings the lengths up to date, given how many rows `account_operations` has.
pub(super) fn complete(rows: u64) -> String {
    format!("SELECT chainsink.complete_lengths({rows})")
}

/// Notes the lengths now and then while `load` runs. Nothing depends on that but the time of a resume.
pub(crate) fn note_during(task: &SideTask<'_, Hive>, load: &dyn Fn() -> Result<()>) -> Result<()> {
    if task.chain.profile.hides_sequence_numbers() {
        return load();
    }
    let keep_noting = |stop: &Stop| {
        while pause(PERIOD, stop).is_ok() {
            match note(task.target, stop) {
                Ok(None | Some(Stage::Loading)) => {}
                Err(error) if !stop.is_cancelled() => {
                    warn!("a resume of this load may be slow: {}", describe(&error))
                }
                _ => break,
            }
        }
    };
    beside(task.stop, keep_noting, load)
}

/// Returns the database's stage. Lengths are noted only while it is loading.
fn note(target: &Target, stop: &Stop) -> Result<Option<Stage>> {
    let mut connection = SideConnection::open(target, "hafd", stop)?;
    let stage = connection.stage()?;
    if stage == Some(Stage::Loading) {
        for sql in [
            "SET statement_timeout = 0",
            "SET enable_seqscan = off",
            "SELECT chainsink.note_lengths(1 << 30)",
        ] {
            connection.execute(sql, args![])?;
        }
    }
    Ok(stage)
}
