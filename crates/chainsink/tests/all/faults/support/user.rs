//! A user who works in the database all through a round, with no time-out to hide behind.
//!
//! It has two threads, so that `verify` and `status` also meet its own locks. One sends SQL, and the other runs
//! chainsink's commands. The user may rightly wait for a transaction that the gate holds open. That wait ends with
//! one of the next faults, since the round never waits for a user who waits only for the gate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chainsink_server::PrivateServer;
use parking_lot::Mutex;

use super::dice::Dice;
use super::session::Session;
use super::user_commands::Commands;
use super::user_sql::Sql;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Read,
    LockTables,
    LockRows,
    CreateIndexes,
    CreateIndexConcurrently,
    DropIndexes,
    DropIndexConcurrently,
    CreateTrigger,
    DropTrigger,
    CreatePublication,
    DropPublication,
    Verify,
    Status,
}

/// How often each action succeeded, and how often it failed for an honest reason.
pub type Actions = BTreeMap<Action, (usize, usize)>;

/// What one of the user's threads is doing and has done.
#[derive(Default)]
pub struct Log {
    current: Mutex<Option<(String, Instant)>>,
    actions: Mutex<Actions>,
}

impl Log {
    /// Times and counts an action. `work` says whether it succeeded.
    pub fn record(&self, action: Action, details: &str, work: impl FnOnce() -> bool) {
        *self.current.lock() = Some((format!("{action:?}: {details}"), Instant::now()));
        let has_succeeded = work();
        *self.current.lock() = None;
        let mut actions = self.actions.lock();
        let (succeeded, failed) = actions.entry(action).or_default();
        *(if has_succeeded { succeeded } else { failed }) += 1;
    }
}

pub struct User {
    keep_going: Vec<Sender<()>>,
    threads: Vec<(JoinHandle<()>, Arc<Log>)>,
}

impl User {
    pub fn start(server: &PrivateServer, database: &str, seed: u64) -> Self {
        let mut dice = Dice(seed.rotate_left(32));
        let mut sql = Sql::new(Session::new(server, database));
        let commands = Commands::new(server.url(database), sql.own_table_locks());
        let mut user = Self { keep_going: Vec::new(), threads: Vec::new() };
        user.repeat(&mut dice, 300, move |dice, log| sql.act(dice, log));
        user.repeat(&mut dice, 2_000, move |dice, log| commands.act(dice, log));
        user
    }

    fn repeat(
        &mut self,
        dice: &mut Dice,
        longest_pause_ms: u64,
        mut act: impl FnMut(&mut Dice, &Log) + Send + 'static,
    ) {
        let (keep_going, stopped) = mpsc::channel();
        let (mut dice, log) = (Dice(dice.roll(1..=u64::MAX)), Arc::<Log>::default());
        let shared = log.clone();
        let thread = thread::spawn(move || {
            loop {
                let pause = Duration::from_millis(dice.roll(0..=longest_pause_ms));
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                act(&mut dice, &shared);
            }
        });
        self.keep_going.push(keep_going);
        self.threads.push((thread, log));
    }

    /// Panics if an action hangs, or if one has failed without an honest reason.
    pub fn assert_well(&self, patience: Duration) {
        for (thread, log) in &self.threads {
            assert!(
                self.keep_going.is_empty() || !thread.is_finished(),
                "an action of the user's has failed"
            );
            if let Some((action, since)) = &*log.current.lock() {
                assert!(since.elapsed() < patience, "the user hangs in {action}");
            }
        }
    }

    pub fn current_actions(&self) -> Vec<String> {
        self.threads.iter().filter_map(|(_, log)| Some(log.current.lock().clone()?.0)).collect()
    }

    /// The actions that are under way go on to their end.
    pub fn stop(&mut self) {
        self.keep_going.clear();
    }

    pub fn has_stopped(&self) -> bool {
        self.threads.iter().all(|(thread, _)| thread.is_finished())
    }

    pub fn add_to(self, tally: &mut Actions) {
        for (thread, log) in self.threads {
            thread.join().expect("an action of the user's has failed");
            for (&action, (succeeded, failed)) in log.actions.lock().iter() {
                let total = tally.entry(action).or_default();
                *total = (total.0 + succeeded, total.1 + failed);
            }
        }
    }
}
