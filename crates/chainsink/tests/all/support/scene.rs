//! One user's binary and database.
//!
//! What is the same for every chain is here. An area adds its own fields as a [`Setup`], and its own steps as
//! methods of `Scene<ThatSetup>`, such as `sync` with that chain's flags.

use std::fmt::Debug;
use std::ops::Deref;
use std::path::PathBuf;
use std::str::FromStr;

use chainsink_testkit::command::{Chainsink, Digests, Invocation, Running, digests};
use chainsink_testkit::postgres::TestDatabase;
use serde_json::Value;

pub struct Scene<S> {
    pub chainsink: Chainsink,
    pub database: TestDatabase,
    /// Its fields can be read as the scene's own.
    pub setup: S,
}

/// What one area's scenes have besides a binary and a database.
pub trait Setup {
    /// The type in which that chain's generator counts blocks.
    type Height: FromStr<Err: Debug>;
}

impl Setup for () {
    type Height = u64;
}

impl<S> Deref for Scene<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.setup
    }
}

impl<S: Setup> Scene<S> {
    /// The database is empty. `setup` may write files into the binary's home.
    pub fn with(setup: impl FnOnce(&Chainsink) -> S) -> Self {
        let chainsink = super::chainsink();
        Self { setup: setup(&chainsink), chainsink, database: TestDatabase::new() }
    }

    pub fn command(&self, args: &[&str]) -> Invocation {
        self.chainsink.command(args).database(&self.database)
    }

    /// Makes an empty folder, which lasts as long as the scene.
    pub fn folder(&self) -> PathBuf {
        tempfile::tempdir_in(self.chainsink.home()).unwrap().keep()
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.database.query(sql)
    }

    #[track_caller]
    pub fn await_answer(&self, running: &mut Running, query: &str, answer: impl ToString) {
        let answer = answer.to_string();
        running.wait_until(&format!("`{query}` gives {answer:?}"), |_| {
            self.database.try_query(query).is_ok_and(|given| given == answer)
        });
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.command(&["status", "--json"]).succeeds().stdout).unwrap()
    }

    #[track_caller]
    pub fn verify(&self) {
        self.command(&["verify"]).succeeds();
    }

    #[track_caller]
    pub fn roll_back_to(&self, height: u64) {
        self.command(&["rollback"]).option("--to-height", height).succeeds();
    }

    /// The height that each rollback so far went back to.
    pub fn rollbacks(&self) -> Vec<S::Height> {
        let heights = self.query("SELECT height FROM chainsink.event WHERE kind = 'rollback' ORDER BY id");
        heights.lines().map(|height| height.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn digests(&self) -> Digests {
        digests(&self.database)
    }

    /// Every index and constraint in `public`, but for those whose names start with `my_`.
    pub fn structure(&self) -> String {
        self.query(
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND indexname !~ '^my_'
             UNION ALL SELECT conname FROM pg_constraint
                 WHERE connamespace = 'public'::regnamespace AND conname !~ '^my_'
             ORDER BY 1",
        )
    }
}
