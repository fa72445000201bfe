//! Waiting for something that may take any time.

use std::thread;
use std::time::{Duration, Instant};

/// Paces a wait that has no limit, and says now and then what it is for.
pub struct Patience {
    reason: &'static str,
    since: Instant,
    next_notice: Duration,
}

impl Patience {
    pub fn new(reason: &'static str) -> Self {
        Self { reason, since: Instant::now(), next_notice: Duration::from_secs(3) }
    }

    pub fn wait(&mut self) {
        let waited = self.since.elapsed();
        if waited > self.next_notice {
            tracing::info!("{} ({} s so far)", self.reason, waited.as_secs());
            self.next_notice += Duration::from_secs(30);
        }
        thread::sleep((waited / 10).clamp(Duration::from_millis(10), Duration::from_millis(500)));
    }
}
