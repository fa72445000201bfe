//! Holds a sync at a chosen moment, with triggers in its database, so that no test depends on timing.

use chainsink_testkit::command::{Invocation, Running};
use chainsink_testkit::postgres::TestDatabase;

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "several test programs share this")]
pub enum Moment {
    /// While the batch with the block at this height is copied.
    Copying(u64),
    /// While that batch commits.
    Committing(u64),
    /// While a row that meets the condition is copied.
    #[allow(dead_code, reason = "only the tests of Bitcoin use it")]
    CopyingRow { table: &'static str, condition: &'static str },
    /// While a table that exists gets a row for this transaction or a later one.
    Writing { table: &'static str, tx_id: u64 },
    /// After a command on an object in `public`, and before its commit.
    Defining { command: &'static str, object: &'static str },
}

pub struct Gate<'a>(&'a TestDatabase);

const WAITING: &str = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";

impl<'a> Gate<'a> {
    /// Starts the sync, and returns once it is held.
    #[track_caller]
    pub fn hold(sync: Invocation, database: &'a TestDatabase, moment: Moment) -> (Self, Running) {
        let on_row = |table: &'static str, condition: &str, when: &str| {
            let trigger = format!(
                "CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON public.{table} {when} FOR EACH ROW
                 WHEN ({condition}) EXECUTE FUNCTION gate.on_row()"
            );
            ("CREATE TABLE", table, trigger)
        };
        let on_block = |height: u64, when| on_row("block", &format!("NEW.block_no = {height}"), when);
        let (command, object, action) = match moment {
            Moment::Copying(height) => on_block(height, ""),
            Moment::Committing(height) => on_block(height, "INITIALLY DEFERRED"),
            Moment::CopyingRow { table, condition } => on_row(table, condition, ""),
            Moment::Writing { table, tx_id } => {
                let trigger = format!(
                    "CREATE TRIGGER gate AFTER INSERT ON public.{table} FOR EACH ROW
                     WHEN (NEW.tx_id >= {tx_id}) EXECUTE FUNCTION gate.on_row()"
                );
                ("CREATE TABLE", table, trigger)
            }
            Moment::Defining { command, object } => (command, object, "PERFORM gate.wait()".to_owned()),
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
             CREATE FUNCTION gate.on_definition() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
                 IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'public.{object}')
                 THEN {action}; END IF;
             END $$;
             CREATE EVENT TRIGGER gate ON ddl_command_end WHEN TAG IN ('{command}')
                 EXECUTE FUNCTION gate.on_definition();"
        ));
        let has_tables = database.query("SELECT to_regclass('block') IS NOT NULL") == "t";
        if has_tables && !matches!(moment, Moment::Defining { .. }) {
            database.query(&action);
        }
        let mut running = sync.spawn();
        let is_held = format!("SELECT count(*) > 0 FROM {WAITING}");
        running.wait_until("it reached the gate", |_| database.query(&is_held) == "t");
        (Self(database), running)
    }

    /// Lets whatever waits go on.
    pub fn open(&self) {
        self.0.query("DELETE FROM gate.closed");
    }

    /// For a sync that has ended: waits until the server has ended its sessions, and leaves no trace.
    pub fn remove(self) {
        self.0.query(
            "SET statement_timeout = '300s';
             DO $$ BEGIN
                 WHILE EXISTS (
                     SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'chainsink'
                 ) LOOP PERFORM pg_sleep(0.02), pg_stat_clear_snapshot(); END LOOP;
             END $$;
             DROP SCHEMA gate CASCADE",
        );
    }
}
