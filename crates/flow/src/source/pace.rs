//! Finds the rate at which a node takes calls: quickly slower when it refuses one, and slowly faster while it does not.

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

pub struct Pace {
    /// Between calls, and when it last grew.
    gap: Mutex<(Duration, Option<Instant>)>,
    /// Calls queue for it, in order.
    next: tokio::sync::Mutex<Instant>,
}

impl Pace {
    pub fn new() -> Self {
        Self { gap: Mutex::default(), next: Instant::now().into() }
    }

    pub async fn wait(&self) {
        if self.gap.lock().0.is_zero() {
            return;
        }
        let mut next = self.next.lock().await;
        if *next > Instant::now() {
            tokio::time::sleep_until((*next).into()).await;
        }
        *next = (*next).max(Instant::now() - SLACK) + self.gap.lock().0;
    }

    pub fn refused(&self) {
        let (gap, grown) = &mut *self.gap.lock();
        if grown.is_none_or(|grown| grown.elapsed() > ECHO.max(*gap)) {
            (*gap, *grown) = (gap.mul_f64(1.5).clamp(FIRST_GAP, LONGEST_GAP), Some(Instant::now()));
        }
    }

    pub fn accepted(&self) {
        let (gap, _) = &mut *self.gap.lock();
        let shorter = gap.div_f64(1.0 + SPEED_UP_IN_A_SECOND * (*gap).max(FIRST_GAP).as_secs_f64());
        *gap = if shorter < SHORTEST_GAP { Duration::ZERO } else { shorter };
    }
}
