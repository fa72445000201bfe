//! Holds a seeding at a chosen moment, with triggers in its database, so that no test depends on timing.

use chainsink_testkit::command::{Invocation, Running};
use chainsink_testkit::postgres::TestDatabase;

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// While the batch with this row commits: a staged table, and a condition on `NEW`.
    Committing(&'static str, &'static str),
    /// Before a definition in a query that matches this regular expression, once this table is there.
    Defining(&'static str, &'static str),
}

pub struct Gate<'a>(&'a TestDatabase);

const OURS: &str = "pg_stat_activity WHERE datname = current_database() AND application_name = 'chainsink'";

impl<'a> Gate<'a> {
    /// Starts the seeding, and returns once it is held.
    #[track_caller]
    pub fn hold(seed: Invocation, database: &'a TestDatabase, moment: Moment) -> (Self, Running) {
        let (event, action) = match moment {
            Moment::Committing(table, condition) => (
                "ddl_command_end WHEN TAG IN ('CREATE TABLE')",
                format!(
                    "IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = '{table}') THEN
                         CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON {table} INITIALLY DEFERRED FOR EACH ROW
                         WHEN ({condition}) EXECUTE FUNCTION gate.on_row();
                     END IF"
                ),
            ),
            Moment::Defining(query, table) => (
                "ddl_command_start",
                format!(
                    "IF current_setting('application_name') = 'chainsink' AND current_query() ~ '{query}'
                        AND to_regclass('{table}') IS NOT NULL THEN PERFORM gate.wait(); END IF"
                ),
            ),
        };
        database.query(&format!(
            "CREATE SCHEMA gate;
             CREATE TABLE gate.closed AS SELECT true AS closed;
             CREATE FUNCTION gate.wait() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                 WHILE EXISTS (SELECT FROM gate.closed) LOOP PERFORM pg_sleep(0.02); END LOOP;
             END $$;
             CREATE FUNCTION gate.on_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 PERFORM gate.wait(); RETURN NULL;
             END $$;
             CREATE FUNCTION gate.on_definition() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN {action}; END $$;
             CREATE EVENT TRIGGER gate ON {event} EXECUTE FUNCTION gate.on_definition();"
        ));
        let mut running = seed.spawn();
        let is_held = format!("SELECT count(*) > 0 FROM {OURS} AND wait_event = 'PgSleep'");
        running.wait_until(&format!("it reached {moment:?}"), |_| database.query(&is_held) == "t");
        (Self(database), running)
    }

    /// Lets whatever waits go on.
    pub fn open(&self) {
        self.0.query("DELETE FROM gate.closed");
    }

    pub fn cut_connections(&self) {
        self.0.query(&format!("SELECT pg_terminate_backend(pid) FROM {OURS}"));
    }

    /// For a seeding that has ended: waits until the server has ended its sessions, and leaves no trace.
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
