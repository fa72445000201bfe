//! Trying nodes in turn, for what is asked of them before the engine follows them.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tracing::warn;

use crate::backoff::Backoff;
use crate::{Progress, Stop, Stopped, Unusable, WithHint, describe};

pub const IF_NO_NODE_ANSWERS: &str =
    "check the address, and that the node is up; without --once, chainsink waits for it";

/// The node that worked last.
#[derive(Default)]
pub struct Failover(AtomicUsize);

impl Failover {
    /// Fails once no node can ever serve, or after so many `rounds` of them all.
    pub fn run<T>(
        &self,
        nodes: &[impl Display],
        mut rounds: Option<u32>,
        progress: &Progress,
        stop: &Stop,
        ask: impl Fn(usize) -> Result<T>,
    ) -> Result<T> {
        let mut backoff = Backoff::default();
        loop {
            backoff.wait(stop)?;
            let (first, mut is_hopeless) = (self.0.load(Ordering::Relaxed), true);
            rounds = rounds.map(|rounds| rounds - 1);
            for turn in 0..nodes.len() {
                let place = (first + turn) % nodes.len();
                let error = match ask(place) {
                    Ok(answer) => {
                        self.0.store(place, Ordering::Relaxed);
                        progress.set_trouble(None);
                        return Ok(answer);
                    }
                    Err(error) if error.is::<Stopped>() => return Err(error),
                    Err(error) => error.context(nodes[place].to_string()),
                };
                is_hopeless &= error.is::<Unusable>();
                if turn + 1 == nodes.len() && (is_hopeless || rounds == Some(0)) {
                    return Err(error).hint(IF_NO_NODE_ANSWERS);
                }
                if progress.set_trouble(Some(describe(&error))) {
                    warn!("{}", describe(&error));
                }
            }
            backoff.failed(true);
        }
    }
}
