//! Finds the rate at which a node takes calls.
//!
//! Public nodes limit their callers without saying to what. So the gap between calls grows by half when one is refused,
//! and shrinks slowly while none is. A node may also ask for a rest, during which no call starts. The pace itself never
//! sleeps, so that it serves threads and async tasks alike.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SHORTEST_GAP: Duration = Duration::from_micros(100);
const FIRST_GAP: Duration = Duration::from_millis(2);
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// The calls that were under way at the first refusal say nothing new.
const ECHO: Duration = Duration::from_millis(100);
/// Timers are coarser than the shortest gaps, so a few calls may go together.
const SLACK: Duration = Duration::from_millis(5);
const SPEED_UP_IN_A_SECOND: f64 = 0.3;
const LONGEST_REST: Duration = Duration::from_secs(600);

pub struct Pace(Mutex<State>);

struct State {
    gap: Duration,
    gap_grew: Option<Instant>,
    next_call: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        Self(Mutex::new(State { gap: Duration::ZERO, gap_grew: None, next_call: Instant::now() }))
    }
}

impl Pace {
    /// Returns `None` if a call may start now, and counts that call. Otherwise, ask again after the returned time.
    pub fn delay(&self) -> Option<Duration> {
        let (mut state, now) = (self.0.lock(), Instant::now());
        if state.next_call > now {
            return Some(state.next_call - now);
        }
        state.next_call = state.next_call.max(now - SLACK) + state.gap;
        None
    }

    pub fn refused(&self) {
        let mut state = self.0.lock();
        if state.gap_grew.is_none_or(|grew| grew.elapsed() > ECHO.max(state.gap)) {
            state.gap = state.gap.mul_f64(1.5).clamp(FIRST_GAP, LONGEST_GAP);
            state.gap_grew = Some(Instant::now());
        }
    }

    pub fn accepted(&self) {
        let gap = &mut self.0.lock().gap;
        let shorter = gap.div_f64(1.0 + SPEED_UP_IN_A_SECOND * (*gap).max(FIRST_GAP).as_secs_f64());
        *gap = if shorter < SHORTEST_GAP { Duration::ZERO } else { shorter };
    }

    pub fn rest(&self, time: Duration) {
        let mut state = self.0.lock();
        state.next_call = state.next_call.max(Instant::now() + time.min(LONGEST_REST));
    }
}
