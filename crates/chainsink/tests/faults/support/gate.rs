//! Holds a load or its indexing open, inside a transaction. The gate is triggers and a row, where a lock would
//! not outlast a crash of the server.

/// For an empty database. `gate.allowed` says how many blocks may commit, and how many indexes be built.
pub const INSTALL: &str = "
    CREATE SCHEMA gate;
    CREATE TABLE gate.allowed AS SELECT 0::bigint AS blocks, 0::bigint AS indexes;
    CREATE FUNCTION gate.hold_batch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        WHILE NEW.blocks > (SELECT blocks FROM gate.allowed) LOOP PERFORM pg_sleep(0.01); END LOOP;
        RETURN NEW;
    END $$;
    CREATE FUNCTION gate.hold_index() RETURNS event_trigger LANGUAGE plpgsql AS $$
    DECLARE built bigint; BEGIN
        IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'chainsink.cursor_pkey') THEN
            CREATE TRIGGER hold BEFORE UPDATE ON chainsink.cursor FOR EACH ROW EXECUTE FUNCTION gate.hold_batch();
        ELSIF tg_tag = 'CREATE INDEX' AND (SELECT stage FROM chainsink.state) = 'indexing' THEN
            built := (SELECT count(*) FROM pg_index WHERE indexrelid > 'gate.allowed'::regclass
                AND indrelid::regclass::text !~ '^(pg_toast|chainsink)');
            WHILE built > (SELECT indexes FROM gate.allowed) LOOP PERFORM pg_sleep(0.01); END LOOP;
        END IF;
    END $$;
    CREATE EVENT TRIGGER hold ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'CREATE INDEX')
        EXECUTE FUNCTION gate.hold_index()";

/// The sessions that wait at the gate.
pub const HELD: &str =
    "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";

pub const OPEN: u64 = i64::MAX as u64;

pub fn allow(blocks: u64, indexes: u64) -> String {
    format!("UPDATE gate.allowed SET blocks = {blocks}, indexes = {indexes}")
}
