//! Which of several nodes is used.
//!
//! Nodes are named in the order of preference. One that fails is left for the next, and after the last comes the first
//! again. While a later node serves, the earlier ones are probed now and then, and the first that works is used again.

use std::fmt::Display;
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use tracing::warn;

use crate::progress::Progress;
use crate::source::node::Unusable;
use crate::source::preference::ProbeSchedule;
use crate::source::watchdog::Watchdog;
use crate::support::error::{Stop, Stopped, WithHint, check_stop, describe};
use crate::support::retry::Backoff;

pub const IF_NO_NODE_ANSWERS: &str =
    "check the address, and that the node is up; without --once, chainsink waits for it";

/// Remembers the node that is asked first. Several threads may ask at once.
#[derive(Default)]
pub struct Failover(Mutex<State>);

#[derive(Default)]
struct State {
    node: usize,
    probes: ProbeSchedule,
}

impl Failover {
    /// Fails once no node can ever serve. With `rounds`, it also fails after so many rounds of them all, or
    /// after the round in which the time for `--once` has run out.
    pub fn run<T>(
        &self,
        nodes: &[impl Display],
        mut rounds: Option<u32>,
        progress: &Progress,
        stop: &Stop,
        ask: impl Fn(usize) -> Result<T>,
    ) -> Result<T> {
        let (mut backoff, mut watchdog) = (Backoff::default(), Watchdog::new(nodes.len(), rounds.is_some()));
        let (mut last_failure, mut has_reported) = (Instant::now(), false);
        loop {
            backoff.wait(stop)?;
            let (first, mut is_hopeless) = (self.node(), true);
            rounds = rounds.map(|rounds| rounds - 1);
            for turn in 0..nodes.len() {
                let ordinal = (first + turn) % nodes.len();
                let error = match ask(ordinal) {
                    Ok(answer) => {
                        self.change(first, ordinal);
                        if has_reported {
                            progress.set_trouble(None);
                        }
                        return Ok(answer);
                    }
                    Err(error) if error.is::<Stopped>() => return Err(error),
                    Err(error) => error.context(nodes[ordinal].to_string()),
                };
                // The failure of a call that has been given up is of no interest.
                check_stop(stop)?;
                watchdog.waited(std::mem::replace(&mut last_failure, Instant::now()).elapsed());
                is_hopeless &= error.is::<Unusable>();
                if turn + 1 == nodes.len() && (is_hopeless || rounds == Some(0) || watchdog.should_give_up())
                {
                    return Err(error).hint(IF_NO_NODE_ANSWERS);
                }
                has_reported = true;
                if progress.set_trouble(Some(describe(&error))) {
                    warn!("{}", describe(&error));
                }
            }
            backoff.failed();
        }
    }

    /// The ordinal of the node that is asked first.
    pub fn node(&self) -> usize {
        self.0.lock().node
    }

    /// Leaves a node for another, unless some other thread has left it already.
    pub fn change(&self, from: usize, to: usize) {
        let mut state = self.0.lock();
        if state.node == from && from != to {
            state.node = to;
            state.probes.node_failed(Instant::now());
        }
    }

    /// Whether it is time to try the nodes before the present one, beside the work that goes on.
    pub fn is_probe_due(&self) -> bool {
        let mut state = self.0.lock();
        state.node > 0 && state.probes.take_turn(Instant::now())
    }

    /// Prefers a node that has passed such a probe. Says whether that is a change.
    pub fn go_back_to(&self, ordinal: usize) -> bool {
        let mut state = self.0.lock();
        if ordinal >= state.node {
            return false;
        }
        state.node = ordinal;
        state.probes.went_back(Instant::now());
        true
    }
}
