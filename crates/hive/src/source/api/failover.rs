//! Trying nodes in turn, for what is asked of them before the engine follows them.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use chainsink_engine::{Backoff, Progress, Stop, Unusable, WithHint, describe};
use tracing::warn;

use super::Client;

/// The node that worked last.
#[derive(Default)]
pub struct Failover(AtomicUsize);

impl Failover {
    /// Fails once no node can ever serve, or after so many `rounds` of them all.
    pub fn run<T>(
        &self,
        clients: &[Client],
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
            for turn in 0..clients.len() {
                let place = (first + turn) % clients.len();
                let error = match ask(place) {
                    Ok(answer) => {
                        self.0.store(place, Ordering::Relaxed);
                        progress.set_trouble(None);
                        return Ok(answer);
                    }
                    Err(error) => error.context(clients[place].to_string()),
                };
                is_hopeless &= error.is::<Unusable>();
                if turn + 1 == clients.len() && (is_hopeless || rounds == Some(0)) {
                    return Err(error).hint(
                        "check the address, and that the node is up; without --once, chainsink waits for it",
                    );
                }
                if progress.set_trouble(Some(describe(&error))) {
                    warn!("{}", describe(&error));
                }
            }
            backoff.failed(true);
        }
    }
}
