//! When a node is too slow.
//!
//! A time limit on each call does not catch a node that answers just in time, or sends a block now and then.
//! And a limit on each block would refuse a block of gigabytes. So the rule is a least rate: time spent waiting
//! for blocks adds to a *shortfall*, and each block and byte that arrives takes some away. A node that sends
//! nothing has a shortfall of 30 s after 30 s, and one that sends at half the least rate after a minute.
//!
//! The watchdog reads no clock. It is told only of waits for a node, so a slow database never counts.

use std::time::Duration;

use anyhow::{Error, anyhow};

/// A node keeps up if it gives either of these.
const LEAST_BLOCKS_A_SECOND: u32 = 2;
const LEAST_BYTES_A_SECOND: u32 = 10_000;

/// At this shortfall a node is unhealthy, and another is tried if there is one.
const SLOW: Duration = Duration::from_secs(30);
/// At this shortfall, or after failing for so long, `--once` gives up.
const GIVE_UP: Duration = Duration::from_secs(120);
/// At this shortfall the only node gets a new connection. It may take minutes to start on a huge block.
const RECONNECT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Watchdog {
    has_other_nodes: bool,
    once: bool,
    /// Over all nodes and connections.
    shortfall: Duration,
    connection_shortfall: Duration,
    /// The time waited since the first failure after which no node has worked. The bytes of a block that then
    /// fails lessen the shortfall too, so that alone would let a node fail for ever.
    failing_for: Option<Duration>,
    is_slow: bool,
}

impl Watchdog {
    pub fn new(nodes: usize, once: bool) -> Self {
        Self { has_other_nodes: nodes > 1, once, ..Self::default() }
    }

    pub fn waited(&mut self, time: Duration) {
        // The bound lets a node that has recovered be healthy again soon.
        self.shortfall = (self.shortfall + time).min(RECONNECT);
        self.connection_shortfall += time;
        self.failing_for = self.failing_for.map(|so_far| so_far + time);
        self.is_slow |= self.shortfall >= SLOW;
    }

    pub fn received(&mut self, blocks: u32, bytes: u64) {
        let earned = Duration::from_secs(blocks.into()) / LEAST_BLOCKS_A_SECOND
            + Duration::from_secs(bytes) / LEAST_BYTES_A_SECOND;
        self.shortfall = self.shortfall.saturating_sub(earned);
        self.connection_shortfall = self.connection_shortfall.saturating_sub(earned);
        // Health comes back only with the whole shortfall made up, so that it does not change with every block.
        self.is_slow &= !self.shortfall.is_zero();
    }

    /// The node owes us nothing.
    pub(crate) fn caught_up(&mut self) {
        *self = Self { has_other_nodes: self.has_other_nodes, once: self.once, ..Self::default() };
    }

    /// The next connection is judged by itself. The shortfall over all of them stays.
    pub(crate) fn changed_connection(&mut self) {
        self.connection_shortfall = Duration::ZERO;
    }

    /// A connection has failed, or is left for being slow.
    pub fn failed(&mut self) {
        self.changed_connection();
        self.failing_for.get_or_insert_default();
    }

    /// A block has been added to our chain.
    pub fn worked(&mut self) {
        self.failing_for = None;
    }

    pub fn is_slow(&self) -> bool {
        self.is_slow
    }

    /// Whether the present connection alone has been slow, whatever went before it.
    pub(crate) fn is_connection_slow(&self) -> bool {
        self.connection_shortfall >= SLOW
    }

    pub fn should_leave(&self) -> bool {
        if self.has_other_nodes {
            self.is_connection_slow()
        } else {
            self.connection_shortfall >= RECONNECT || (self.once && self.shortfall >= GIVE_UP)
        }
    }

    /// Asked when the last of the nodes is left, so that each has its turn first.
    pub fn should_give_up(&self) -> bool {
        self.once && self.shortfall.max(self.failing_for.unwrap_or_default()) >= GIVE_UP
    }

    /// What is said of a slow node.
    pub fn complaint() -> Error {
        anyhow!(
            "it has stalled or is too slow: it sends less than {LEAST_BLOCKS_A_SECOND} blocks and {} kB a second",
            LEAST_BYTES_A_SECOND / 1000
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const HOUR: u32 = 3600;

    /// The first second within an hour at which `holds`, if the node sends so many blocks and bytes in each `period`.
    fn first_second(
        mut watchdog: Watchdog,
        (blocks, bytes, period): (u32, u64, u32),
        holds: fn(&Watchdog) -> bool,
    ) -> Option<u32> {
        (1..=HOUR).find(|second| {
            watchdog.waited(SECOND);
            if second % period == 0 {
                watchdog.received(blocks, bytes);
            }
            holds(&watchdog)
        })
    }

    fn ends_the_run(watchdog: &Watchdog) -> bool {
        watchdog.should_leave() && watchdog.should_give_up()
    }

    #[test]
    fn a_node_that_stalls_or_trickles_bytes_or_blocks_is_slow_and_then_ends_a_run_with_once() {
        // At a tenth of the least rate the shortfall grows by 0.9 s a second, and at a twentieth by 0.95 s.
        for (rate, slow_at, ends_at) in [((0, 0, 1), 30, 120), ((0, 1000, 1), 34, 134), ((1, 0, 10), 32, 126)]
        {
            assert_eq!(first_second(Watchdog::new(1, false), rate, Watchdog::is_slow), Some(slow_at));
            assert_eq!(first_second(Watchdog::new(1, true), rate, ends_the_run), Some(ends_at));
            assert_eq!(first_second(Watchdog::new(1, false), rate, Watchdog::should_give_up), None);
        }
    }

    #[test]
    fn a_huge_block_may_take_an_hour_and_small_blocks_need_few_bytes() {
        for rate in [(0, 20_000, 1), (3, 300, 1), (60, 0, 20)] {
            assert_eq!(first_second(Watchdog::new(2, true), rate, Watchdog::is_slow), None);
        }
    }

    #[test]
    fn a_slow_node_is_left_soon_for_another_which_starts_afresh() {
        assert_eq!(first_second(Watchdog::new(1, false), (0, 0, 1), Watchdog::should_leave), Some(300));
        let mut watchdog = Watchdog::new(2, false);
        watchdog.waited(SLOW);
        assert!(watchdog.should_leave());
        watchdog.failed();
        watchdog.received(1, 0);
        assert!(!watchdog.should_leave() && watchdog.is_slow());
        watchdog.received(60, 0);
        assert!(!watchdog.is_slow());
    }

    #[test]
    fn a_node_whose_blocks_arrive_quickly_and_always_fail_ends_a_run_with_once() {
        let mut watchdog = Watchdog::new(1, true);
        let given_up = (0..HOUR).find(|_| {
            watchdog.waited(SECOND);
            watchdog.received(0, 1_000_000);
            watchdog.failed();
            watchdog.should_give_up()
        });
        assert_eq!(given_up, Some(120));
        watchdog.worked();
        assert!(!watchdog.should_give_up());
    }
}
