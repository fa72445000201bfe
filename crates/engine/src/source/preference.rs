//! When to look whether a preferred node, one that was named before the present one, has returned.
//!
//! A node may pass a probe and still fail once it is used. So each return doubles the pause before the next
//! probe, and such a node soon costs one change of connection in ten minutes.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_WHILE_DOWN: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub struct ProbeSchedule {
    pause: Duration,
    due: Instant,
    last_return: Option<Instant>,
}

impl Default for ProbeSchedule {
    fn default() -> Self {
        Self { pause: FIRST_PAUSE, due: Instant::now(), last_return: None }
    }
}

impl ProbeSchedule {
    pub fn node_failed(&mut self, now: Instant) {
        if self.last_return.is_some_and(|returned| now - returned > LONGEST_PAUSE) {
            self.last_return = None;
            self.pause = FIRST_PAUSE;
        }
        self.due = now + self.pause;
    }

    /// Whether to probe now. If so, the next probe is scheduled.
    pub fn take_turn(&mut self, now: Instant) -> bool {
        if now < self.due {
            return false;
        }
        if self.pause < LONGEST_PAUSE_WHILE_DOWN {
            self.pause = (2 * self.pause).min(LONGEST_PAUSE_WHILE_DOWN);
        }
        self.due = now + self.pause;
        true
    }

    pub fn went_back(&mut self, now: Instant) {
        self.pause = (2 * self.pause).min(LONGEST_PAUSE);
        self.last_return = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_fails_after_each_return_is_probed_ever_more_rarely_until_it_has_served_for_long() {
        let (mut schedule, mut now) = (ProbeSchedule::default(), Instant::now());
        let mut seconds_until_return = |served: u64| {
            now += Duration::from_secs(served);
            schedule.node_failed(now);
            let seconds =
                (0..).find(|&seconds| schedule.take_turn(now + Duration::from_secs(seconds))).unwrap();
            now += Duration::from_secs(seconds);
            schedule.went_back(now);
            seconds
        };
        assert_eq!([1; 8].map(&mut seconds_until_return), [2, 8, 32, 64, 128, 256, 512, 600]);
        assert_eq!(seconds_until_return(3600), 2);
    }
}
