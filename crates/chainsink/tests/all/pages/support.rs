//! A private server whose pages have checksums, and the moments at which publishing can be held.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, Invocation, Outcome, Running};
use chainsink_testkit::postgres::checks::assert_sound;
use chainsink_testkit::postgres::psql;

use crate::faults::support::server::{Contents, start_light, tool};
use crate::faults::support::session::Session;
use crate::faults::support::world::World;
use crate::support::{assert_says, chainsink, run};

pub const PUBLISHED: &str = "published the files";

pub static SAMPLE: LazyLock<Sample> = LazyLock::new(Sample::new);

/// A Cardano chain of many batches, and what a load by `COPY` makes of it.
pub struct Sample {
    pub world: World,
    pub files: PathBuf,
    pub height: u64,
    pub expected: Contents,
}

impl Sample {
    fn new() -> Self {
        let (world, chainsink) = (World::new(10, 4_000), chainsink());
        let expected = world.straight_load(&start_light(chainsink.data_dir()));
        let (files, height) = (world.files(world.blocks.len()), world.blocks.last().unwrap().height);
        Self { world, files, height, expected }
    }

    pub fn server(&self) -> Private {
        Private::new(&self.world.database)
    }

    pub fn load(&self, private: &Private) -> Invocation {
        self.world.load(&private.chainsink, &self.files)
    }
}

/// Fields drop in order: the server stops before its folder goes.
pub struct Private {
    pub server: PrivateServer,
    pub chainsink: Chainsink,
    pub database: String,
}

impl Private {
    /// The database is there, and empty.
    pub fn new(database: &str) -> Self {
        let chainsink = chainsink();
        let server = start_light(chainsink.data_dir());
        server.query("postgres", &format!("CREATE DATABASE {database:?}")).unwrap();
        if server.query("postgres", "SHOW data_checksums").unwrap() == "on" {
            return Self { server, chainsink, database: database.to_owned() };
        }
        let mut enable = tool(&server, "pg_checksums");
        enable.args(["--enable", "--no-sync"]).arg(server.cluster_dir());
        drop(server);
        run(&mut enable);
        Self {
            server: PrivateServer::start(chainsink.data_dir()).unwrap(),
            chainsink,
            database: database.to_owned(),
        }
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        psql(&self.server, &self.database, sql).expect(sql)
    }

    pub fn draft(&self) -> PathBuf {
        self.server.draft_dir(&self.database)
    }

    pub fn contents(&self) -> Contents {
        Contents::of(&self.server, &self.database)
    }

    /// Waits until the server has ended the sessions of a run that was killed.
    pub fn await_no_writer(&self) {
        self.query(
            "SET statement_timeout = '300s';
             DO $$ BEGIN WHILE EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'chainsink') LOOP
                 PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
             END LOOP; END $$",
        );
    }

    /// The rows and indexes are the expected ones, the files are sound, and nothing is left of a draft.
    #[track_caller]
    pub fn assert_holds(&self, expected: &Contents) {
        self.contents().assert_same(expected);
        assert_sound(&self.server, &self.database);
        assert!(!self.draft().exists());
        assert_eq!(self.files_of_no_relation(), Vec::<String>::new());
    }

    /// Empty files are passed over, since the server itself leaves those until its next checkpoint.
    fn files_of_no_relation(&self) -> Vec<String> {
        let numbers = self.query("SELECT pg_relation_filenode(oid) FROM pg_class");
        let folder = self.server.cluster_dir().join(self.query("SELECT pg_relation_filepath('pg_class')"));
        let files = fs::read_dir(folder.parent().unwrap()).unwrap().map(Result::unwrap);
        let is_orphan = |file: &fs::DirEntry| {
            let (name, metadata) = (file.file_name().into_string().unwrap(), file.metadata());
            let number = name.split(['.', '_']).next().unwrap();
            // A crash leaves the server's own new indexes behind too. Those of empty tables have a few pages at most.
            number.parse::<u32>().is_ok()
                && !numbers.lines().any(|used| used == number)
                && metadata.is_ok_and(|file| file.len() > 3 * 8192)
        };
        files.filter(is_orphan).map(|file| file.file_name().into_string().unwrap()).collect()
    }
}

#[track_caller]
pub fn assert_went_by_pages(outcome: Outcome) -> String {
    assert_says(&outcome.stderr, PUBLISHED);
    outcome.success().stderr
}

/// The steps of the publishing transaction, in their order.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// The draft's files are whole, and the server knows nothing of them.
    Indexing,
    /// Logins are shut out from here on.
    BeforeLinking,
    AfterSwapping,
    /// The write-ahead log has been cut.
    Committing,
}

pub const STEPS: [Step; 4] = [Step::Indexing, Step::BeforeLinking, Step::AfterSwapping, Step::Committing];

/// Holds publishing at a step. It works through one session that is opened early, since later logins have to wait.
pub struct Hold(Session);

impl Hold {
    pub fn at(step: Step, private: &Private) -> Self {
        const WAIT: &str = "PERFORM pg_advisory_xact_lock_shared(7, 7)";
        let (command, mention, action) = match step {
            Step::Indexing => ("CREATE INDEX", "idx_tx_out_address", WAIT),
            Step::BeforeLinking => ("CREATE TABLE", "chainsink.helper", WAIT),
            Step::AfterSwapping => ("DROP TABLE", "chainsink.helper", WAIT),
            Step::Committing => ("DROP TABLE", "chainsink.helper", "INSERT INTO hold.commits DEFAULT VALUES"),
        };
        let mut session = Session::new(&private.server, &private.database);
        session.query(&format!(
            "DROP SCHEMA IF EXISTS hold CASCADE; CREATE SCHEMA hold; CREATE TABLE hold.commits ();
             CREATE FUNCTION hold.on_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {WAIT}; RETURN NULL; END $$;
             CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON hold.commits INITIALLY DEFERRED
                 FOR EACH ROW EXECUTE FUNCTION hold.on_commit();
             CREATE FUNCTION hold.on_command() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
                 IF strpos(current_query(), '{mention}') > 0 THEN {action}; END IF;
             END $$;
             CREATE EVENT TRIGGER hold ON ddl_command_end WHEN TAG IN ('{command}') EXECUTE FUNCTION hold.on_command();
             SELECT pg_advisory_lock(7, 7)"
        ));
        Self(session)
    }

    /// Starts the command, and returns once it is held.
    #[track_caller]
    pub fn start(&mut self, command: Invocation) -> Running {
        let is_held = "SELECT count(*) FROM pg_locks WHERE (classid, objid, granted) = (7, 7, false)";
        let mut running = command.spawn();
        running.wait_until("it is held", |_| self.0.query(is_held) == "1");
        running
    }
}
