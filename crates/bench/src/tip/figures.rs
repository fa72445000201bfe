//! The tip's figures, and their table: a column for each size of database.

use super::Options;
use crate::{median, print_table, verdict};

/// The most that the largest database may take, over what the smallest does.
const GROWTH: f64 = 1.5;

/// All in seconds.
#[derive(Default)]
pub struct Figures {
    pub transactions: u64,
    pub full_by_socket: Vec<f64>,
    pub full_by_peer: Vec<f64>,
    pub full_by_row: Vec<f64>,
    pub shallow: Vec<Rollback>,
    pub deep: Vec<Rollback>,
    pub restarts: Vec<f64>,
    pub catch_up: f64,
    pub catch_up_by_row: f64,
    /// From files, the socket and a peer.
    pub history: [Vec<f64>; 3],
}

pub struct Rollback {
    /// The transaction, as chainsink logs it.
    pub inside: f64,
    pub outside: f64,
}

struct Line {
    work: String,
    value: f64,
    target: Target,
    /// Whether the figure must not grow with the database.
    is_flat: bool,
}

#[derive(Clone, Copy)]
enum Target {
    None,
    Under(f64),
    SpeedUp(f64),
    SlowDown(f64),
}

pub fn print(figures: &[Figures], options: &Options) {
    let mut figures: Vec<_> = figures.iter().collect();
    figures.sort_by_key(|figures| std::cmp::Reverse(figures.transactions));
    let columns: Vec<_> = figures.iter().map(|figures| figures.lines(options)).collect();
    let (Some(largest), Some(smallest)) = (columns.first(), columns.last()) else { return };

    let mut heading = vec!["work".to_owned(), "target".to_owned()];
    heading.extend(figures.iter().map(|figures| format!("{} transactions", figures.transactions)));
    heading.push(format!("larger over smaller; limit {GROWTH}x"));
    let rows = largest.iter().enumerate().map(|(at, line)| {
        let mut row = vec![line.work.clone(), line.target.describe()];
        row.extend(columns.iter().map(|column| line.target.judge(column[at].value)));
        let is_compared = line.is_flat && columns.len() > 1;
        let growth = Target::SlowDown(GROWTH).judge(line.value / smallest[at].value);
        row.push(if is_compared { growth } else { "-".to_owned() });
        row
    });
    print_table("At the tip; medians unless said", [heading].into_iter().chain(rows));
}

impl Figures {
    fn lines(&self, options: &Options) -> Vec<Line> {
        let ours = |work: &str, value, target| Line { work: work.to_owned(), value, target, is_flat: true };
        let other = |work: &str, value, target| Line { is_flat: false, ..ours(work, value, target) };
        let middle = |seconds: &[f64]| median(seconds.iter().copied());
        let inside = |rollbacks: &[Rollback]| median(rollbacks.iter().map(|rollback| rollback.inside));
        let outside = |rollbacks: &[Rollback]| median(rollbacks.iter().map(|rollback| rollback.outside));
        let by_row = middle(&self.full_by_row);
        let [files, socket, peer] = self.history.each_ref().map(|seconds| middle(seconds));

        let mut lines = vec![other("a full block, a statement for each row", by_row, Target::None)];
        for (source, seconds) in [("the socket", &self.full_by_socket), ("a peer", &self.full_by_peer)] {
            lines.extend([
                ours(
                    &format!("a full block from {source}, announced to notified"),
                    middle(seconds),
                    Target::None,
                ),
                ours(&format!("the same, p99 of {}", seconds.len()), p99(seconds), Target::Under(0.05)),
                other("speed-up of the median", by_row / middle(seconds), Target::SpeedUp(5.0)),
            ]);
        }
        let deep = format!("rollback of {} blocks: the transaction", options.rollback_blocks);
        lines.extend([
            ours("rollback of 1 full block: the transaction", inside(&self.shallow), Target::Under(0.02)),
            ours("the same, fork announced to notified", outside(&self.shallow), Target::None),
            ours(&deep, inside(&self.deep), Target::Under(2.0)),
            ours("the same, the whole command", outside(&self.deep), Target::None),
            ours("restart, to the first commit", middle(&self.restarts), Target::Under(1.0)),
            ours(
                &format!("catching up {} blocks, one run", options.catch_up_blocks),
                self.catch_up,
                Target::None,
            ),
            other("the same, a statement for each row", self.catch_up_by_row, Target::None),
            other("speed-up", self.catch_up_by_row / self.catch_up, Target::SpeedUp(5.0)),
            other("history from files", files, Target::None),
            other("history from the socket", socket, Target::None),
            other("its time over that from files", socket / files, Target::SlowDown(2.0)),
            other("history from a peer", peer, Target::None),
            other("its time over that from files", peer / files, Target::SlowDown(2.0)),
        ]);
        lines
    }
}

impl Target {
    fn describe(self) -> String {
        match self {
            Target::None => "-".to_owned(),
            Target::Under(limit) => format!("under {}", time(limit)),
            Target::SpeedUp(least) => format!("at least {least}x"),
            Target::SlowDown(most) => format!("at most {most}x"),
        }
    }

    fn judge(self, value: f64) -> String {
        match self {
            Target::None => time(value),
            Target::Under(limit) => format!("{}, {}", time(value), verdict(value < limit)),
            Target::SpeedUp(least) => format!("{value:.2}x, {}", verdict(value >= least)),
            Target::SlowDown(most) => format!("{value:.2}x, {}", verdict(value <= most)),
        }
    }
}

pub fn time(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}

/// By nearest rank.
pub fn p99(seconds: &[f64]) -> f64 {
    let mut sorted = seconds.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * 99).div_ceil(100) - 1]
}
