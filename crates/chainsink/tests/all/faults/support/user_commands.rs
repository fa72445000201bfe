//! The user runs `verify` and `status` beside the sync.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chainsink_testkit::command::Chainsink;

use super::dice::Dice;
use super::disk::FULL_DISK_ERRORS;
use super::user::{Action, Log};
use crate::support::chainsink;

const HONEST_REASONS: [&str; 5] = [
    "nothing has been synced",
    // The server is down, or goes down meanwhile.
    "cannot connect",
    "error communicating with database",
    "terminating connection",
    "the database system is",
];
/// These are honest only while the user has locked a table in the schema `chainsink`.
const LOCKED_OUT: [&str; 2] = ["lock timeout", "deadlock detected"];

pub struct Commands {
    chainsink: Chainsink,
    url: String,
    own_table_locks: Arc<AtomicU64>,
}

impl Commands {
    pub fn new(url: String, own_table_locks: Arc<AtomicU64>) -> Self {
        Self { chainsink: chainsink(), url, own_table_locks }
    }

    pub fn act(&self, dice: &mut Dice, log: &Log) {
        let (action, args) = match dice.roll(1..=5) {
            1 => (Action::Verify, &["verify", "--connections", "1"][..]),
            2 => (Action::Verify, &["verify", "--connections", "3"][..]),
            3 => (Action::Status, &["status", "--json"][..]),
            _ => (Action::Status, &["status"][..]),
        };
        log.record(action, &args.join(" "), || self.run(args));
    }

    /// Returns whether the command succeeded. Panics if it failed without an honest reason.
    fn run(&self, args: &[&str]) -> bool {
        let locks_before = self.own_table_locks.load(Ordering::SeqCst);
        let outcome = self.chainsink.command(args).option("--database", &self.url).run();
        let was_locked = locks_before % 2 == 1 || self.own_table_locks.load(Ordering::SeqCst) != locks_before;

        let says = |texts: &[&str]| texts.iter().any(|text| outcome.stderr.contains(text));
        let has_reason =
            says(&HONEST_REASONS) || says(&FULL_DISK_ERRORS) || (was_locked && says(&LOCKED_OUT));
        let is_refusal = outcome.status.code() == Some(1) && has_reason;
        assert!(
            (outcome.status.success() || is_refusal) && !says(&["panicked", "the database has faults"]),
            "chainsink {args:?} ended with {}:\n{}",
            outcome.status,
            outcome.stderr
        );
        outcome.status.success()
    }
}
