//! Holds an import, a load or the indexing open, inside a transaction. The gate is triggers and a row, where a
//! lock would not outlast a crash of the server.

use super::plan::Phase;

/// For an empty database. `gate.allowed` says how many pieces and blocks may commit, and how many indexes be built.
pub const INSTALL: &str = "
    CREATE SCHEMA gate;
    CREATE TABLE gate.allowed AS SELECT 0::bigint AS importing, 0::bigint AS loading, 0::bigint AS indexing;
    ALTER TABLE gate.allowed REPLICA IDENTITY FULL;
    CREATE FUNCTION gate.hold_pieces() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        WHILE NEW.pieces > (SELECT importing FROM gate.allowed) LOOP PERFORM pg_sleep(0.01); END LOOP;
        RETURN NEW;
    END $$;
    CREATE FUNCTION gate.hold_batch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        WHILE NEW.blocks > (SELECT loading FROM gate.allowed) LOOP PERFORM pg_sleep(0.01); END LOOP;
        RETURN NEW;
    END $$;
    CREATE FUNCTION gate.hold_index() RETURNS event_trigger LANGUAGE plpgsql AS $$
    DECLARE
        made text[] := ARRAY(SELECT object_identity FROM pg_event_trigger_ddl_commands());
        built bigint;
    BEGIN
        IF 'chainsink.cursor_pkey' = ANY (made) THEN
            CREATE TRIGGER hold BEFORE UPDATE ON chainsink.cursor FOR EACH ROW EXECUTE FUNCTION gate.hold_batch();
        ELSIF made[1] LIKE '%.import_cursor' THEN
            CREATE TRIGGER hold BEFORE UPDATE ON import_cursor FOR EACH ROW EXECUTE FUNCTION gate.hold_pieces();
        ELSIF tg_tag = 'CREATE INDEX' AND current_setting('application_name') <> 'test' THEN
            IF to_regclass('chainsink.state') IS NOT NULL THEN
                IF (SELECT stage FROM chainsink.state) IS DISTINCT FROM 'indexing' THEN RETURN; END IF;
            ELSIF to_regclass('import_cursor') IS NULL OR current_schema = 'chainsink_snapshot' THEN
                RETURN;
            END IF;
            built := (SELECT count(*) FROM pg_class WHERE relkind = 'i' AND relname !~ '^users_'
                AND relnamespace = current_schema::regnamespace);
            WHILE built > (SELECT indexing FROM gate.allowed) LOOP PERFORM pg_sleep(0.01); END LOOP;
        END IF;
    END $$;
    CREATE EVENT TRIGGER hold ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'CREATE INDEX')
        EXECUTE FUNCTION gate.hold_index()";

pub const OPEN: u64 = i64::MAX as u64;

/// Gives `t` if every queue for a lock ends at the gate, or there is none. Any other queue must clear by itself.
pub const IS_THE_ONLY_BLOCKER: &str = "
    SELECT NOT EXISTS (
        SELECT FROM pg_stat_activity AS waiter JOIN pg_stat_activity AS holder
            ON holder.pid = ANY (pg_blocking_pids(waiter.pid))
        WHERE waiter.wait_event_type = 'Lock' AND holder.wait_event_type IS DISTINCT FROM 'Lock'
            AND holder.wait_event IS DISTINCT FROM 'PgSleep')";

/// The sessions that wait at the gate in this phase.
pub fn held(phase: Phase) -> String {
    let is_or_not = if phase == Phase::Importing { "~" } else { "!~" };
    format!(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'
             AND query {is_or_not} 'UPDATE import_cursor'"
    )
}

pub fn allow(phase: Phase, count: u64) -> String {
    format!("UPDATE gate.allowed SET {phase:?} = {count}")
}
