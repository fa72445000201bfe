//! The server's errors, and which of them may pass by themselves.

use std::io::ErrorKind;

use anyhow::Error;
use chainsink_engine::Hint;
use sqlx::postgres::PgDatabaseError;

pub const DEADLOCK: &str = "40P01";
pub const FOREIGN_KEY_VIOLATION: &str = "23503";
pub const HAS_DEPENDENTS: &str = "2BP01";
pub const UNIQUE_VIOLATION: &str = "23505";
pub const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Whether it is worth starting over after an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    /// A lost connection, a server that is down or a full disk: wait for as long as it takes.
    Transient,
    /// It may be an accident or a lasting condition, which only trying for a while can tell.
    Unknown,
    Permanent,
}

/// What the server said, without the driver's framing.
#[derive(Debug)]
pub struct ServerError {
    pub state: String,
    message: String,
    pub detail: Option<String>,
}

/// A transaction has ended itself, because a session was waiting for its locks.
#[derive(Debug, thiserror::Error)]
#[error("chainsink gave way to a session that was waiting for its locks")]
pub struct GaveWay;

impl ServerError {
    fn persistence(&self) -> Persistence {
        // PgBouncer has one code for all of its errors, so only the text tells its refusals from an outage.
        const POOLER_REFUSALS: [&str; 4] = [
            "unsupported startup parameter",
            "no such database",
            "authentication failed",
            "bouncer config error",
        ];
        // On a full disk PostgreSQL 15 refuses a session with this untranslated text, as an internal error.
        const DISK_FULL_AT_LOGIN: &str = "could not write init file";
        match self.state.as_str() {
            "08P01" if POOLER_REFUSALS.iter().any(|refusal| self.message.contains(refusal)) => {
                Persistence::Permanent
            }
            lost_connection if lost_connection.starts_with("08") => Persistence::Transient,
            // The server ended a transaction for another one's sake.
            "40001" | "40003" | DEADLOCK | LOCK_NOT_AVAILABLE => Persistence::Transient,
            // The disk is full, or there are too many connections.
            "53100" | "53300" => Persistence::Transient,
            // An administrator cancelled a statement or ended a session, or the server is going down or coming up.
            "57014" | "57P01" | "57P02" | "57P03" | "57P05" => Persistence::Transient,
            "XX000" if self.message == DISK_FULL_AT_LOGIN => Persistence::Transient,
            // The server is short of memory or open files, or its storage fails.
            "53000" | "53200" | "58000" | "58030" => Persistence::Unknown,
            // The database is read-only, in use or missing, as it is for a moment in a failover or a restore.
            "25006" | "55006" | "3D000" | "57P04" => Persistence::Unknown,
            _ => Persistence::Permanent,
        }
    }

    fn way_out(&self) -> Option<&'static str> {
        match self.state.as_str() {
            "53400" => {
                Some("raise that limit for chainsink's role, as in ALTER ROLE name SET temp_file_limit = -1")
            }
            "53200" => Some("give the server more memory, or lower maintenance_work_mem or --connections"),
            "58030" | "58P01" | "XX001" | "XX002" => {
                Some("check the server's log and its disk; restore a backup if files are damaged")
            }
            _ => None,
        }
    }
}

impl std::fmt::Display for ServerError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.detail.as_ref().map_or(Ok(()), |detail| write!(f, " ({detail})"))
    }
}

impl std::error::Error for ServerError {}

/// Makes a [`ServerError`] of the driver's error, if it came from the server.
pub fn tidy(error: Error) -> Error {
    let database = error.downcast_ref::<sqlx::Error>().and_then(sqlx::Error::as_database_error);
    let Some(said) = database.and_then(|error| error.try_downcast_ref::<PgDatabaseError>()) else {
        return error;
    };
    let (state, message) = (said.code().to_owned(), said.message().to_owned());
    let said = ServerError { state, message, detail: said.detail().map(str::to_owned) };
    match said.way_out() {
        Some(way_out) => Error::from(said).context(Hint(way_out.to_owned())),
        None => said.into(),
    }
}

/// Whether the error came from the server, with this five-character code.
pub fn has_state(error: &Error, state: &str) -> bool {
    error.downcast_ref::<ServerError>().is_some_and(|error| error.state == state)
}

pub fn persistence_of(error: &Error) -> Persistence {
    if let Some(said) = error.downcast_ref::<ServerError>() {
        return said.persistence();
    }
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    match error.downcast_ref::<sqlx::Error>() {
        // A certificate that does not verify arrives as invalid data.
        Some(sqlx::Error::Io(cause)) if cause.kind() == ErrorKind::InvalidData => Persistence::Permanent,
        Some(sqlx::Error::Io(_)) => Persistence::Transient,
        // A connection that is cut within a message looks the same as a port that is not PostgreSQL's.
        Some(sqlx::Error::Protocol(_)) => Persistence::Unknown,
        _ if error.is::<GaveWay>() => Persistence::Transient,
        _ if io_errors.any(|cause| cause.kind() == ErrorKind::StorageFull) => Persistence::Transient,
        _ => Persistence::Permanent,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outlook_of(state: &str, message: &str) -> Persistence {
        let said = ServerError { state: state.to_owned(), message: message.to_owned(), detail: None };
        persistence_of(&Error::from(said).context("cannot connect"))
    }

    #[test]
    fn a_login_refused_for_a_full_disk_is_retried_and_other_internal_errors_are_not() {
        assert_eq!(outlook_of("XX000", "could not write init file"), Persistence::Transient);
        assert_eq!(outlook_of("XX000", "cache lookup failed for relation 1"), Persistence::Permanent);
    }

    #[test]
    fn a_poolers_outage_is_waited_for_and_its_refusal_is_not() {
        assert_eq!(outlook_of("08P01", "pgbouncer cannot connect to server"), Persistence::Transient);
        assert_eq!(outlook_of("08P01", "no such database: chain"), Persistence::Permanent);
    }
}
