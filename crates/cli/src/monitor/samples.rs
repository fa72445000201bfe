//! The last hour of progress, for the page's charts.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use chainsink_engine::Progress;
use itertools::Itertools;

pub const PERIOD: Duration = Duration::from_secs(1);
const KEPT: usize = 3600;
const MOST_POINTS: usize = 240;
/// The bottleneck is judged by so many of the last samples.
const JUDGED: usize = 10;

struct Sample {
    at: Instant,
    /// Blocks, and their bytes.
    committed: (u64, u64),
    lag: Option<u64>,
    seconds_by_step: [f64; 4],
}

#[derive(Default)]
pub struct Samples(VecDeque<Sample>);

pub struct ChartPoint {
    pub at: SystemTime,
    pub blocks_a_second: f64,
    pub bytes_a_second: f64,
    pub lag: Option<u64>,
}

impl Samples {
    pub fn take(&mut self, progress: &Progress) {
        let now = progress.report();
        let committed = progress.back_fill().map_or(now.committed, |(_, filling)| filling.committed);
        if self.0.len() == KEPT {
            self.0.pop_front();
        }
        let seconds_by_step = progress.seconds_by_step();
        self.0.push_back(Sample { at: Instant::now(), committed, lag: now.lag(), seconds_by_step });
    }

    /// The oldest first. A count that falls, as when a back-fill begins or ends, gives a rate of zero.
    pub fn chart(&self) -> Vec<ChartPoint> {
        let chosen = self.0.iter().rev().step_by(self.0.len().div_ceil(MOST_POINTS).max(1)).rev();
        let points = chosen.tuple_windows().map(|(from, to)| {
            let rate = |from_count: u64, to_count: u64| {
                to_count.saturating_sub(from_count) as f64 / (to.at - from.at).as_secs_f64()
            };
            ChartPoint {
                at: SystemTime::now() - to.at.elapsed(),
                blocks_a_second: rate(from.committed.0, to.committed.0),
                bytes_a_second: rate(from.committed.1, to.committed.1),
                lag: to.lag,
            }
        });
        points.collect()
    }

    /// For what share of the last seconds each step held the pipeline up.
    pub fn shares(&self) -> [f64; 4] {
        let mut judged = self.0.iter().rev().take(JUDGED + 1);
        let Some((to, from)) = judged.next().zip(judged.next_back()) else { return [0.0; 4] };
        let share = |step: usize| {
            (to.seconds_by_step[step] - from.seconds_by_step[step]) / (to.at - from.at).as_secs_f64()
        };
        std::array::from_fn(|step| share(step).clamp(0.0, 1.0))
    }
}
