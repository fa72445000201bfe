//! What a round needs to know of the command that it tries.

use std::ops::RangeInclusive;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, Invocation};

use super::plan::Phase;

/// The deepest fork.
pub const K: u64 = 12;

/// How the gate opens in a phase, in pieces, blocks or indexes.
pub struct Pace {
    pub step: RangeInclusive<u64>,
    /// The most that it may let through without ending the phase.
    pub most: u64,
}

pub trait Scenario {
    /// What the private server calls it.
    fn database(&self) -> &str;

    fn phases(&self) -> &'static [Phase];

    fn pace(&self, phase: Phase) -> Pace;

    /// Without `--database`.
    fn command(&self, chainsink: &Chainsink) -> Invocation;

    /// A command that has one is a sync, and never ends by itself.
    fn node(&mut self) -> Option<&mut dyn Node>;

    /// What a client asks all along.
    fn readers_query(&self) -> String;

    /// Holds that client's answers to what the generator says.
    fn assert_seen_whole(&self, answers: &[String]);

    /// Holds the finished database to an undisturbed run's.
    fn assert_ended_well(&self, server: &PrivateServer);
}

pub trait Node {
    fn grow(&mut self, blocks: u64);

    /// Replaces the last `depth` blocks.
    fn fork(&mut self, depth: u64);

    fn drop_connections(&mut self);

    fn stop(&mut self);

    fn start(&mut self);

    /// In hex.
    fn tip(&self) -> String;

    /// A query that gives `t` once the database is indexed and at the node's tip.
    fn is_at_tip(&self) -> String {
        let hash = self.tip();
        format!(
            "SELECT bool_and(stage = 'ready' AND hash = '\\x{hash}') FROM chainsink.state, chainsink.cursor"
        )
    }
}

/// Little memory makes for small batches. One connection holds the writer's lock, and three write.
pub const SMALL: [&str; 6] = ["--memory", "64MB", "--jobs", "2", "--connections", "4"];
