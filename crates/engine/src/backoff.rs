//! Waiting, between tries and otherwise.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tracing::warn;

use crate::{Stop, check_stop};

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(5);
/// After a try that lasted this long, the pauses start short again.
const LONG_TRY: Duration = Duration::from_secs(10);

/// Sleeps, unless a stop comes first.
pub fn pause(duration: Duration, stop: &Stop) -> Result<()> {
    let end = Instant::now() + duration;
    while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !stop.is_cancelled()) {
        std::thread::sleep(left.min(FIRST));
    }
    check_stop(stop)
}

/// Waits for a call that cannot be interrupted, such as a name look-up or an HTTP request, unless a stop comes
/// first. The call is then left to end by itself on its thread, so it needs a time limit of its own.
pub fn until_stopped<T: Send + 'static>(
    stop: &Stop,
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    check_stop(stop)?;
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || _ = sender.send(call())).context("cannot start a thread")?;
    loop {
        match receiver.recv_timeout(FIRST) {
            Err(RecvTimeoutError::Timeout) => check_stop(stop)?,
            outcome => return outcome?,
        }
    }
}

/// A pause that is nothing until something fails, and doubles with each round of failures.
#[derive(Default)]
pub struct Backoff {
    last: Duration,
    due: bool,
}

impl Backoff {
    /// While there is still another server to try, the round has not ended.
    pub fn failed(&mut self, ends_round: bool) {
        self.due |= ends_round;
    }

    pub fn wait(&mut self, stop: &Stop) -> Result<()> {
        if !std::mem::take(&mut self.due) {
            return check_stop(stop);
        }
        self.last = (2 * self.last).clamp(FIRST, LONGEST);
        pause(self.last, stop)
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
        self.backoff.failed(true);
        self.backoff.wait(stop)?;
        (self.began, self.last_warning) = (Instant::now(), warning);
        Ok(())
    }
}
