//! What rules a draft out. Each reason is worded to follow "since".

use std::time::{Duration, Instant};

use anyhow::Result;
use chainsink_engine::{Stop, pause};
use tracing::info;

use super::DraftFolder;
use crate::args;
use crate::database::Database;
use crate::server::connection::Connection;

/// To change `pg_class` is no supported interface, so only the versions that the tests run on are allowed.
const OF_THE_SERVER: &str = "
    SELECT CASE
        WHEN current_setting('server_version_num')::int / 10000 NOT BETWEEN 15 AND 18
            THEN 'pages are written only for PostgreSQL 15 to 18'
        WHEN (database_block_size, blocks_per_segment, max_data_alignment, max_toast_chunk_size, float8_pass_by_value)
            <> (8192, 131072, 8, 1996, true) THEN 'this PostgreSQL was built with another layout of pages'
        WHEN (pg_encoding_to_char(encoding), datcollate, datlocprovider) <> ('UTF8', 'C', 'c')
            THEN 'the database is not in UTF-8 with the collation C'
        WHEN dattablespace <> (SELECT oid FROM pg_tablespace WHERE spcname = 'pg_default')
            OR current_setting('default_tablespace') <> '' THEN 'the database has a tablespace of its own'
        WHEN current_setting('is_superuser') = 'off' THEN 'chainsink''s role is no superuser'
    END
    FROM pg_control_init(), pg_database WHERE datname = current_database()";

/// The files bypass the write-ahead log, so nothing may be reading that log or keeping it for later.
const OF_THE_LOG: &str = "
    SELECT CASE
        WHEN current_setting('archive_mode') <> 'off' THEN 'the server archives its write-ahead log'
        WHEN current_setting('wal_keep_size') <> '0' THEN 'wal_keep_size keeps the write-ahead log for replicas'
        WHEN current_setting('summarize_wal', true) = 'on' THEN 'summarize_wal is on, for incremental backups'
        WHEN EXISTS (SELECT FROM pg_stat_get_wal_senders()) THEN 'a replica or a backup is reading from the server'
        WHEN EXISTS (SELECT FROM pg_replication_slots) THEN 'the server has a replication slot'
        WHEN EXISTS (SELECT FROM pg_publication) THEN 'the database has a publication'
    END";

pub fn to_drafting(database: &Database<'_>, folder: &DraftFolder, stop: &Stop) -> Result<Option<String>> {
    let obstacle = if cfg!(target_endian = "big") {
        "this machine is big-endian"
    } else if database.schema.pruning.is_some() {
        "pruning deletes rows as the load goes"
    } else if !folder.can_link(&mut *database.pool.lease()?)? {
        "no hard link can be made from --data-dir to the server's files"
    } else {
        let of_the_server: Option<String> = database.pool.lease()?.value(OF_THE_SERVER, args![])?;
        if of_the_server.is_some() {
            return Ok(of_the_server);
        }
        return await_free_log(database, folder.time_spent(), stop);
    };
    Ok(Some(obstacle.to_owned()))
}

/// A base backup ends by itself, so it is waited for, for up to a quarter of the time that the draft has taken.
/// Returns the obstacle that is left after that.
pub fn await_free_log(database: &Database<'_>, time_spent: Duration, stop: &Stop) -> Result<Option<String>> {
    const PAUSE: Duration = Duration::from_millis(500);
    let (began, patience, mut has_said) = (Instant::now(), time_spent / 4, false);
    loop {
        let obstacle = to_bypassing_log(&mut *database.pool.lease()?)?;
        let Some(reason) = obstacle.as_ref().filter(|_| began.elapsed() < patience) else {
            return Ok(obstacle);
        };
        if !std::mem::replace(&mut has_said, true) {
            info!("waiting for up to {patience:.0?} before the load by pages is given up, since {reason}");
        }
        pause(PAUSE, stop)?;
    }
}

pub fn to_bypassing_log(connection: &mut Connection) -> Result<Option<String>> {
    connection.value(OF_THE_LOG, args![])
}
