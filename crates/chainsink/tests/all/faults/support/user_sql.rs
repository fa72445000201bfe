//! The user's SQL: reports, locks, and indexes, triggers and a publication of its own on chainsink's tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::Duration;

use super::dice::Dice;
use super::gate;
use super::session::Session;
use super::user::{Action, Log};

/// Every batch that fires `count_write` wants the same row, so that parallel batches conflict.
pub const INSTALL: &str = "
    CREATE SCHEMA users;
    CREATE TABLE users.counter (id int PRIMARY KEY, writes bigint);
    INSERT INTO users.counter VALUES (1, 0);
    CREATE FUNCTION users.count_write() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN UPDATE users.counter SET writes = writes + 1; RETURN NULL; END $$;
    CREATE FUNCTION users.keep_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$";

/// The triggers go with their functions.
pub const REMOVE: &str = r"
    DROP SCHEMA IF EXISTS users CASCADE;
    DROP PUBLICATION IF EXISTS users_publication;
    SELECT 'DROP INDEX ' || oid::regclass FROM pg_class WHERE relkind = 'i' AND relname ~ '^users_' \gexec
    SELECT";

/// The user's objects, each as the text that follows `DROP INDEX` or `DROP TRIGGER`.
const INDEXES: &str =
    "SELECT oid::regclass FROM pg_class WHERE relkind = 'i' AND relname ~ '^users_' ORDER BY oid";
const TRIGGERS: &str =
    "SELECT tgname || ' ON ' || tgrelid::regclass FROM pg_trigger WHERE tgname ~ '^users_' ORDER BY oid";

const LOCK_MODES: [&str; 7] = [
    "ROW EXCLUSIVE",
    "SHARE UPDATE EXCLUSIVE",
    "SHARE",
    "SHARE ROW EXCLUSIVE",
    "EXCLUSIVE",
    "ACCESS EXCLUSIVE",
    "ACCESS EXCLUSIVE",
];
/// An action that is here twice comes twice as often.
const ACTIONS: [Action; 16] = [
    Action::Read,
    Action::Read,
    Action::LockTables,
    Action::LockTables,
    Action::LockTables,
    Action::LockRows,
    Action::LockRows,
    Action::CreateIndexes,
    Action::CreateIndexConcurrently,
    Action::DropIndexes,
    Action::DropIndexConcurrently,
    Action::CreateTrigger,
    Action::CreateTrigger,
    Action::DropTrigger,
    Action::CreatePublication,
    Action::DropPublication,
];

pub struct Sql {
    session: Session,
    /// Makes each name new.
    names: u64,
    own_table_locks: Arc<AtomicU64>,
}

impl Sql {
    pub fn new(session: Session) -> Self {
        Self { session, names: 0, own_table_locks: Arc::default() }
    }

    /// Goes up before and after each transaction on a table in the schema `chainsink`, so it is odd during one.
    pub fn own_table_locks(&self) -> Arc<AtomicU64> {
        self.own_table_locks.clone()
    }

    pub fn act(&mut self, dice: &mut Dice, log: &Log) {
        let action = *dice.pick(&ACTIONS);
        // The server may be down, or there may be nothing to act on yet.
        let Some(statements) = self.statements(action, dice) else { return };
        let text = statements.join("; ");
        let step = u64::from(text.contains("chainsink."));
        self.own_table_locks.fetch_add(step, Ordering::SeqCst);
        log.record(action, &text, || statements.iter().all(|statement| self.send(statement, dice)));
        self.own_table_locks.fetch_add(step, Ordering::SeqCst);
    }

    /// A statement may fail for a fault, or as the victim of a deadlock that PostgreSQL has seen and resolved.
    /// The session then ends, and its transaction with it.
    fn send(&mut self, statement: &str, dice: &mut Dice) -> bool {
        if statement != "BEGIN" {
            // Now and then a lock is held for longer than chainsink waits before it tries another way.
            let longest = if dice.one_in(20) { 400 } else { 20 };
            sleep(Duration::from_millis(dice.roll(0..=longest)));
        }
        let error = self.session.try_query(statement).err();
        assert!(!error.as_ref().is_some_and(|error| error.contains("syntax error")), "{error:?}");
        error.is_none()
    }

    fn statements(&mut self, action: Action, dice: &mut Dice) -> Option<Vec<String>> {
        let is_alone = matches!(action, Action::CreateIndexConcurrently | Action::DropIndexConcurrently);
        let mut targets = match action {
            Action::DropIndexes | Action::DropIndexConcurrently => self.list(INDEXES)?,
            Action::DropTrigger => self.list(TRIGGERS)?,
            Action::Read | Action::LockTables | Action::LockRows if dice.one_in(3) => {
                self.tables(dice, true)?
            }
            _ => self.tables(dice, false)?,
        };
        dice.shuffle(&mut targets);
        targets.truncate(if is_alone { 1 } else { dice.roll(1..=3) as usize });

        let mut statements = match action {
            Action::CreatePublication => {
                let tables =
                    if dice.one_in(2) { "ALL TABLES" } else { &format!("TABLE {}", targets.join(", ")) };
                vec![
                    "DROP PUBLICATION IF EXISTS users_publication".to_owned(),
                    format!("CREATE PUBLICATION users_publication FOR {tables}"),
                ]
            }
            Action::DropPublication => vec!["DROP PUBLICATION IF EXISTS users_publication".to_owned()],
            _ => targets.iter().map(|target| self.statement_on(target, action, dice)).collect(),
        };
        if !is_alone {
            statements.insert(0, "BEGIN".to_owned());
            statements.push("COMMIT".to_owned());
        }
        Some(statements)
    }

    fn statement_on(&mut self, target: &str, action: Action, dice: &mut Dice) -> String {
        self.names += 1;
        let name = format!("users_{}", self.names);
        match action {
            Action::Read => format!("SELECT count(*) FROM {target}"),
            Action::LockTables => format!("LOCK TABLE {target} IN {} MODE", dice.pick(&LOCK_MODES)),
            Action::LockRows => format!("SELECT count(*) FROM (SELECT FROM {target} FOR SHARE) AS locked"),
            // An index of a constant fits every table, and takes the same locks as any other.
            Action::CreateIndexes => format!("CREATE INDEX {name} ON {target} ((1))"),
            Action::CreateIndexConcurrently => format!("CREATE INDEX CONCURRENTLY {name} ON {target} ((1))"),
            Action::DropIndexes => format!("DROP INDEX {target}"),
            Action::DropIndexConcurrently => format!("DROP INDEX CONCURRENTLY {target}"),
            Action::CreateTrigger if dice.one_in(2) => format!(
                "CREATE TRIGGER {name} AFTER INSERT OR UPDATE OR DELETE ON {target} EXECUTE FUNCTION users.count_write()"
            ),
            Action::CreateTrigger => format!(
                "CREATE TRIGGER {name} BEFORE INSERT OR UPDATE ON {target} FOR EACH ROW EXECUTE FUNCTION users.keep_row()"
            ),
            Action::DropTrigger => format!("DROP TRIGGER {target}"),
            _ => unreachable!("{action:?} has no statement for each table"),
        }
    }

    /// Mostly the largest tables, since every batch writes to those. No lock can hold this query up.
    fn tables(&mut self, dice: &mut Dice, with_own: bool) -> Option<Vec<String>> {
        let limit = if dice.one_in(4) { "ALL" } else { "6" };
        // The round reads `chainsink.state` to move the gate on, so a user who waited for the gate with a lock
        // on that table would stop the round.
        self.list(&format!(
            "WITH tables AS (
                 SELECT nspname, format('%I.%I', nspname, relname) AS name,
                     (pg_stat_file(pg_relation_filepath(c.oid), true)).size
                 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                 WHERE relkind = 'r' AND nspname IN ('public', 'hafd', 'chainsink')
             )
             (SELECT name FROM tables WHERE nspname <> 'chainsink' ORDER BY size DESC, name LIMIT {limit})
             UNION SELECT name FROM tables, gate.allowed WHERE {with_own} AND nspname = 'chainsink'
                 AND (name <> 'chainsink.state' OR indexing = {})
             ORDER BY name",
            gate::OPEN
        ))
    }

    fn list(&mut self, query: &str) -> Option<Vec<String>> {
        let rows = self.session.try_query(query).ok().filter(|rows| !rows.is_empty())?;
        Some(rows.lines().map(str::to_owned).collect())
    }
}
