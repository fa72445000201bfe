//! Finds the session that keeps a writer waiting, and says what it is doing without quoting it.

use anyhow::Result;

use crate::args;
use crate::server::connection::Connection;
use crate::server::writer_lock::SESSIONS_LOCK;

/// A row for each session that the writer's sessions wait for, directly or through others. The one at the root of the
/// queue comes first. Process 0 stands for a prepared transaction, and NULL for a standby.
const BLOCKERS: &str = "
    WITH RECURSIVE ours AS (
        SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()
        WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $1
    ), waiting AS (
        SELECT pid, wait_event FROM pg_stat_activity WHERE pid IN (TABLE ours)
            AND (wait_event_type = 'Lock' OR wait_event = 'SyncRep')
    ), queue (pid) AS (
        SELECT pid FROM waiting UNION SELECT unnest(pg_blocking_pids(pid)) FROM queue
    )
    SELECT pid, (SELECT min(virtualtransaction) FROM pg_locks l WHERE l.pid = queue.pid), state, query,
        cardinality(pg_blocking_pids(pid)) AS waits
    FROM queue LEFT JOIN pg_stat_activity USING (pid) WHERE pid NOT IN (TABLE ours)
    UNION ALL SELECT NULL, NULL, NULL, NULL, 0 FROM waiting WHERE wait_event = 'SyncRep'
    ORDER BY waits, pid LIMIT 1";

/// Reading `pg_locks` stalls the server's lock manager for an instant, so this is asked first.
const ANYBODY_WAITS: &str = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
    AND (wait_event_type = 'Lock' OR wait_event = 'SyncRep'))";

/// Only these words of a statement are ever shown, since the rest may hold a password.
const COMMANDS: [&str; 19] = [
    "ALTER",
    "ANALYZE",
    "AUTOVACUUM",
    "CALL",
    "CLUSTER",
    "COPY",
    "CREATE",
    "DELETE",
    "DO",
    "DROP",
    "INSERT",
    "LOCK",
    "MERGE",
    "REFRESH",
    "REINDEX",
    "SELECT",
    "TRUNCATE",
    "UPDATE",
    "VACUUM",
];
const OBJECTS: [&str; 5] = ["INDEX", "PUBLICATION", "TABLE", "TRIGGER", "VIEW"];

pub struct Blocker {
    /// Stays the same for as long as the transaction lasts.
    pub transaction: (Option<i32>, Option<String>),
    /// Such as `process 412 (CREATE INDEX)`.
    pub name: String,
}

/// What the log, `status` and the health check say of a blocker.
pub fn report(name: &str) -> String {
    format!("blocked in the database: chainsink waits for a lock or a commit that is held up by {name}")
}

pub fn find(connection: &mut Connection) -> Result<Option<Blocker>> {
    if !connection.value::<bool>(ANYBODY_WAITS, args![])? {
        return Ok(None);
    }
    type Row = (Option<i32>, Option<String>, Option<String>, Option<String>, i32);
    let Some((pid, transaction, state, query, _)) =
        connection.all::<Row>(BLOCKERS, args![SESSIONS_LOCK])?.pop()
    else {
        return Ok(None);
    };
    let name = match (pid, state) {
        (None, _) => "a synchronous standby".to_owned(),
        (Some(0), _) => "a prepared transaction".to_owned(),
        // The server shows a role only its own sessions' work, unless it has pg_read_all_stats.
        (Some(pid), None) => format!("process {pid} (another role's statement)"),
        (Some(pid), Some(state)) => {
            let idle = if state.starts_with("idle in") { ", idle in transaction" } else { "" };
            format!("process {pid} ({}{idle})", kind_of(&query.unwrap_or_default()))
        }
    };
    Ok(Some(Blocker { transaction: (pid, transaction), name }))
}

fn kind_of(statement: &str) -> String {
    let statement = statement.to_uppercase();
    let mut words = statement.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let Some(command) = words.find(|word| COMMANDS.contains(word)) else { return "a statement".to_owned() };
    let object = words.filter(|word| !word.is_empty()).take(3).find(|word| OBJECTS.contains(word));
    match object {
        Some(object) if matches!(command, "ALTER" | "CREATE" | "DROP" | "LOCK") => {
            format!("{command} {object}")
        }
        _ => command.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::kind_of;

    #[test]
    fn a_statement_is_named_by_its_kind_alone() {
        assert_eq!(kind_of("begin; create  unique index mine on tx (fee)"), "CREATE INDEX");
        assert_eq!(kind_of("BEGIN; SELECT * FROM tx_out FOR SHARE"), "SELECT");
        assert_eq!(kind_of("ALTER ROLE me PASSWORD 'secret'"), "ALTER");
        assert_eq!(kind_of("SET x.token = 'secret'"), "a statement");
    }
}
