//! How much is asked of one node: less when it is overloaded, and more again while it is not.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use parking_lot::{Condvar, Mutex, MutexGuard};

pub const IN_FLIGHT: usize = 8;
/// The most that `get_block_range` gives.
const MAX_BLOCKS: u32 = 1000;
const ANSWERS_FOR_A_STEP: u32 = 16;
/// Rather than wait longer, a call fails, so that another node is tried.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_REST: Duration = Duration::from_secs(600);

pub struct Pace {
    state: Mutex<State>,
    freed: Condvar,
}

struct State {
    open: usize,
    most_open: usize,
    most_blocks: u32,
    answers: u32,
    /// How often the limits have shrunk. Requests that fail together shrink them once.
    setbacks: u64,
    rest_until: Instant,
}

/// Leave for one request.
pub struct Turn<'a> {
    pace: &'a Pace,
    setbacks: u64,
}

impl Default for Pace {
    fn default() -> Self {
        let (most_open, most_blocks, rest_until) = (IN_FLIGHT, MAX_BLOCKS, Instant::now());
        let state = State { open: 0, most_open, most_blocks, answers: 0, setbacks: 0, rest_until };
        Self { state: Mutex::new(state), freed: Condvar::new() }
    }
}

impl Pace {
    pub fn most_blocks(&self) -> u32 {
        self.state.lock().most_blocks
    }

    pub fn await_turn(&self) -> Result<Turn<'_>> {
        self.turn(true)
    }

    /// Waits only for a pause that the node has asked for.
    pub fn jump_queue(&self) -> Result<Turn<'_>> {
        self.turn(false)
    }

    fn turn(&self, queues: bool) -> Result<Turn<'_>> {
        let mut state = self.state.lock();
        loop {
            let rest = state.rest_until.saturating_duration_since(Instant::now());
            ensure!(rest <= LONGEST_WAIT, "it is overloaded, and has asked for a pause");
            if !rest.is_zero() {
                MutexGuard::unlocked(&mut state, || std::thread::sleep(rest));
            } else if queues && state.open >= state.most_open {
                self.freed.wait(&mut state);
            } else {
                state.open += 1;
                return Ok(Turn { pace: self, setbacks: state.setbacks });
            }
        }
    }
}

impl Turn<'_> {
    pub fn went_well(self) {
        let mut state = self.pace.state.lock();
        state.answers = (state.answers + 1) % ANSWERS_FOR_A_STEP;
        if state.answers == 0 {
            state.most_open = IN_FLIGHT.min(state.most_open + 1);
            state.most_blocks = MAX_BLOCKS.min(state.most_blocks + state.most_blocks.div_ceil(2));
        }
    }

    /// No request starts during the `rest`.
    pub fn met_overload(self, rest: Duration) {
        let mut state = self.pace.state.lock();
        state.rest_until = state.rest_until.max(Instant::now() + rest.min(LONGEST_REST));
        state.answers = 0;
        if state.setbacks == self.setbacks {
            state.setbacks += 1;
            (state.most_open, state.most_blocks) =
                (state.most_open.div_ceil(2), state.most_blocks.div_ceil(4));
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.pace.state.lock().open -= 1;
        self.pace.freed.notify_all();
    }
}

/// The header `Retry-After` has seconds or a date.
pub fn retry_after(text: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().map(Duration::from_secs).ok().or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_that_fail_together_shrink_the_limits_once_and_answers_grow_them_back() {
        let pace = Pace::default();
        let limits = || (pace.most_blocks(), pace.state.lock().most_open);
        let turns = [(); IN_FLIGHT].map(|()| pace.await_turn().unwrap());
        turns.into_iter().for_each(|turn| turn.met_overload(Duration::ZERO));
        assert_eq!(limits(), (250, 4));
        (0..9).for_each(|_| pace.await_turn().unwrap().met_overload(Duration::ZERO));
        assert_eq!(limits(), (1, 1));
        (0..20 * ANSWERS_FOR_A_STEP).for_each(|_| pace.await_turn().unwrap().went_well());
        assert_eq!(limits(), (MAX_BLOCKS, IN_FLIGHT));
    }

    #[test]
    fn a_long_pause_fails_calls_at_once() {
        let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        for header in [&in_an_hour, "18446744073709551615"] {
            let pace = Pace::default();
            pace.await_turn().unwrap().met_overload(retry_after(header).unwrap());
            assert!(pace.await_turn().is_err());
        }
    }
}
