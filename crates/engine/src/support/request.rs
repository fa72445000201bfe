//! Calls that cannot be interrupted, such as a name look-up or an HTTP request.
//!
//! A node may take minutes to answer, and neither Ctrl-C nor a change of node may wait for that. So such a call runs on
//! a thread of its own, and its caller only waits for the answer. Dropping the [`Request`] fires the call's stop, which
//! ends its pauses and retries. A read that is blocked ends only at its own time limit, so every call needs one.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::support::error::{Stop, check_stop};
use crate::support::retry::STOP_CHECK_PERIOD;

pub struct Request<T> {
    answer: Receiver<Result<T>>,
    stop: Stop,
}

impl<T: Send + 'static> Request<T> {
    pub fn start(call: impl FnOnce(&Stop) -> Result<T> + Send + 'static) -> Result<Self> {
        let (sender, answer) = mpsc::channel();
        let stop = Stop::new();
        let calls_stop = stop.clone();
        let thread = std::thread::Builder::new().spawn(move || _ = sender.send(call(&calls_stop)));
        thread.context("cannot start a thread")?;
        Ok(Self { answer, stop })
    }

    /// Returns `None` if the call has not ended within `wait`.
    pub fn answer(&self, wait: Duration) -> Result<Option<T>> {
        match self.answer.recv_timeout(wait) {
            Err(RecvTimeoutError::Timeout) => Ok(None),
            answer => answer?.map(Some),
        }
    }
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Waits for a call that cannot be interrupted, unless a stop comes first.
pub fn until_stopped<T: Send + 'static>(
    stop: &Stop,
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    check_stop(stop)?;
    let request = Request::start(|_| call())?;
    loop {
        if let Some(answer) = request.answer(STOP_CHECK_PERIOD)? {
            return Ok(answer);
        }
        check_stop(stop)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::error::Stopped;
    use crate::support::retry::pause;

    #[test]
    fn dropping_a_request_ends_the_pauses_of_its_call() {
        let (sender, outcome) = mpsc::channel();
        let request =
            Request::start(move |stop| Ok(sender.send(pause(Duration::MAX, stop)).is_ok())).unwrap();
        assert_eq!(request.answer(Duration::ZERO).unwrap(), None);
        drop(request);
        assert!(outcome.recv().unwrap().unwrap_err().is::<Stopped>());
    }
}
