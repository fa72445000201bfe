//! Waiting between tries. Every wait here ends soon after a stop.

use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::warn;

use crate::support::error::{Stop, check_stop};

/// How often a thread that waits looks for a stop.
pub(crate) const STOP_CHECK_PERIOD: Duration = Duration::from_millis(50);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// After a try that lasted this long, the pauses start short again.
const LONG_TRY: Duration = Duration::from_secs(10);

/// Sleeps, unless a stop comes first.
pub fn pause(duration: Duration, stop: &Stop) -> Result<()> {
    let began = Instant::now();
    loop {
        check_stop(stop)?;
        match duration.checked_sub(began.elapsed()) {
            Some(left) => std::thread::sleep(left.min(STOP_CHECK_PERIOD)),
            None => return Ok(()),
        }
    }
}

/// Pauses that double up to a limit. As an iterator it never ends, so `take` says how often to retry.
#[derive(Clone)]
pub struct Backoff {
    next_pause: Duration,
    longest: Duration,
    has_failed: bool,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(FIRST_PAUSE, LONGEST_PAUSE)
    }
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next_pause: first, longest, has_failed: false }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next_pause;
        self.next_pause = self.longest.min(2 * pause);
        pause
    }

    pub(crate) fn failed(&mut self) {
        self.has_failed = true;
    }

    /// Pauses if a failure has been noted since the last call.
    pub(crate) fn wait(&mut self, stop: &Stop) -> Result<()> {
        if std::mem::take(&mut self.has_failed) { pause(self.next_pause(), stop) } else { check_stop(stop) }
    }
}

impl Iterator for Backoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(self.next_pause())
    }
}

/// For work that is started over until it succeeds. After a long try, a failure counts as the first.
pub struct Retries {
    backoff: Backoff,
    began: Instant,
    last_warning: String,
}

impl Default for Retries {
    fn default() -> Self {
        Self { backoff: Backoff::default(), began: Instant::now(), last_warning: String::new() }
    }
}

impl Retries {
    /// Logs the warning, unless the last try ended with the same, and waits for the next try.
    pub fn wait(&mut self, warning: String, stop: &Stop) -> Result<()> {
        if self.began.elapsed() > LONG_TRY {
            *self = Self::default();
        }
        if warning != self.last_warning {
            warn!("{warning}");
        }
        pause(self.backoff.next_pause(), stop)?;
        (self.began, self.last_warning) = (Instant::now(), warning);
        Ok(())
    }
}
