//! Holds a command at a chosen moment, with triggers in its database, so that no test depends on timing.

use crate::command::{Invocation, Running};
use crate::postgres::TestDatabase;

/// Where to hold. A row's trigger calls `gate.on_row()` for that, and other code `gate.wait()`.
pub struct Trap {
    /// An event trigger's event, and the PL/pgSQL that it runs.
    pub event: String,
    pub action: String,
    /// PL/pgSQL to run at once, for tables that are there already.
    pub at_once: String,
}

pub struct Gate<'a>(&'a TestDatabase);

const OURS: &str = "pg_stat_activity WHERE datname = current_database() AND application_name = 'chainsink'";

impl<'a> Gate<'a> {
    /// Starts the command, and returns once it is held.
    #[track_caller]
    pub fn hold(command: Invocation, database: &'a TestDatabase, trap: impl Into<Trap>) -> (Self, Running) {
        let Trap { event, action, at_once } = trap.into();
        database.query(&format!(
            "CREATE SCHEMA gate;
             CREATE TABLE gate.closed AS SELECT true AS closed;
             CREATE FUNCTION gate.wait() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                 WHILE EXISTS (SELECT FROM gate.closed) LOOP PERFORM pg_sleep(0.02); END LOOP;
             END $$;
             CREATE FUNCTION gate.on_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 PERFORM gate.wait(); RETURN NULL;
             END $$;
             CREATE FUNCTION gate.on_definition() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN {action} END $$;
             CREATE EVENT TRIGGER gate ON {event} EXECUTE FUNCTION gate.on_definition();
             DO $$ BEGIN {at_once} END $$"
        ));
        let mut running = command.spawn();
        let is_held = format!("SELECT count(*) > 0 FROM {OURS} AND wait_event = 'PgSleep'");
        running.wait_until("it reached the gate", |_| database.query(&is_held) == "t");
        (Self(database), running)
    }

    /// Lets whatever waits go on.
    pub fn open(&self) {
        self.0.query("DELETE FROM gate.closed");
    }

    pub fn cut_connections(&self) {
        self.0.query(&format!("SELECT pg_terminate_backend(pid) FROM {OURS}"));
    }

    /// For a command that has ended: waits until the server has ended its sessions, and leaves no trace.
    pub fn remove(self) {
        self.0.query(&format!(
            "SET statement_timeout = '300s';
             DO $$ BEGIN
                 WHILE EXISTS (SELECT FROM {OURS}) LOOP PERFORM pg_sleep(0.02), pg_stat_clear_snapshot(); END LOOP;
             END $$;
             DROP SCHEMA gate CASCADE"
        ));
    }
}
