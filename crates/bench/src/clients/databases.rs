//! The same rows under different indexes, on a server whose folder outlasts the run.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use chainsink_server::PrivateServer;
use chainsink_testkit::cardano::{ChainSpec, generate};
use chainsink_testkit::postgres::psql;

use crate::recipe::CLASSIC_INDEXES;
use crate::session::Session;
use crate::workbench::{beside_this_program, output_of};

/// A database has this name until it is complete, so that an interrupted run leaves no half of one.
const UNFINISHED: &str = "unfinished";

const DROP_INDEXES: &str = "
    SELECT format('DROP INDEX %s', indexrelid::regclass) FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE relnamespace = 'public'::regnamespace AND indexrelid NOT IN (SELECT conindid FROM pg_constraint)";

pub struct Databases<'a> {
    pub server: PrivateServer,
    folder: &'a Path,
}

impl<'a> Databases<'a> {
    pub fn open(folder: &'a Path) -> Result<Self> {
        Ok(Self { server: PrivateServer::start(folder)?, folder })
    }

    pub fn session(&self, name: &str) -> Result<Session> {
        Session::open(&self.server.url(name))
    }

    /// As the `chainsink` binary beside this one loads a generated chain.
    pub fn load(&self, name: &str, spec: &ChainSpec) -> Result<()> {
        self.make(name, "template0", || {
            let files = tempfile::tempdir_in(self.folder)?;
            let chain = generate(spec, files.path())?;
            let mut sync = Command::new(beside_this_program("chainsink")?);
            sync.args(["sync", "cardano", "--database", &self.server.url(UNFINISHED)]);
            sync.arg("--node-config").arg(chain.config).arg("--node-db").arg(chain.db);
            output_of(sync.arg("--data-dir").arg(files.path())).map(drop)
        })
    }

    pub fn with_classic_indexes(&self, name: &str, ours: &str) -> Result<()> {
        self.make(name, ours, || {
            let mut session = self.session(UNFINISHED)?;
            let classic = session.column(CLASSIC_INDEXES)?;
            let drops = session.column(DROP_INDEXES)?;
            // Constraints' indexes are the same in both. The recipe's address index is not cardano-db-sync's.
            let creates = classic.iter().filter(|sql| !sql.contains(" idx_tx_out_address "));
            let creates = creates.map(|sql| sql.replacen("INDEX", "INDEX IF NOT EXISTS", 1));
            drops.into_iter().chain(creates).try_for_each(|sql| session.run(&sql))?;
            // cardano-db-sync keeps statistics on every column.
            let resets = session.column(
                "SELECT format('ALTER TABLE %s ALTER %I SET STATISTICS -1', attrelid::regclass, attname)
                 FROM pg_attribute JOIN pg_class ON oid = attrelid
                 WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0 AND attstattarget = 0",
            )?;
            session.run(&format!("{}; ANALYZE", resets.join("; ")))
        })
    }

    pub fn with_script(&self, name: &str, from: &str, script: &str) -> Result<()> {
        self.make(name, from, || psql(&self.server, UNFINISHED, &format!("{script};\nANALYZE")).map(drop))
    }

    /// Does nothing if an earlier run has made it.
    fn make(&self, name: &str, template: &str, fill: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut admin = self.session("postgres")?;
        if admin.column("SELECT datname FROM pg_database")?.iter().any(|known| known == name) {
            return Ok(());
        }
        eprintln!("making the database {name}");
        admin.run(&format!("DROP DATABASE IF EXISTS {UNFINISHED} WITH (FORCE)"))?;
        admin.run(&format!("CREATE DATABASE {UNFINISHED} TEMPLATE {template} STRATEGY FILE_COPY"))?;
        fill()?;
        // Or autovacuum would reach one of them first, in the middle of the timing.
        self.session(UNFINISHED)?.run("VACUUM")?;
        admin.run("CHECKPOINT")?;
        admin.run(&format!("ALTER DATABASE {UNFINISHED} RENAME TO {name}"))
    }
}
