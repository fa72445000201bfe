//! Log lines and progress, on standard error: a bar on a terminal, and a line now and then elsewhere.

use std::io::{IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use chainsink_engine::{Phase, Progress, ProgressReport};
use indicatif::{HumanCount, HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::monitor::troubles::Troubles;

const BAR_PERIOD: Duration = Duration::from_millis(100);
const FIRST_LINE_PERIOD: Duration = Duration::from_secs(2);
const LAST_LINE_PERIOD: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
#[group(skip)]
pub struct Options {
    /// Log each step of indexing too
    #[arg(long, short, global = true)]
    verbose: bool,

    /// How to write log lines, which go to standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", env = "CHAINSINK_LOG_FORMAT")]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub struct Console {
    format: Format,
    bars: Option<MultiProgress>,
    pub troubles: Troubles,
}

/// Keeps log lines from tearing the bar.
struct AboveBar(Option<MultiProgress>);

impl Write for AboveBar {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let write = || std::io::stderr().write_all(line).map(|()| line.len());
        self.0.as_ref().map_or_else(write, |bars| bars.suspend(write))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Console {
    pub fn install(options: &Options) -> Self {
        let format = options.log_format;
        let bars = MultiProgress::new();
        let bars = if format == Format::Text && !bars.is_hidden() { Some(bars) } else { None };
        let writer = bars.clone();
        let lines =
            tracing_subscriber::fmt::layer().with_target(false).with_writer(move || AboveBar(writer.clone()));
        let lines = match (format, &bars) {
            (Format::Json, _) => lines.json().flatten_event(true).boxed(),
            (Format::Text, Some(_)) => lines.without_time().with_level(false).boxed(),
            (Format::Text, None) => lines.boxed(),
        };
        // Only our own lines: the database driver's can quote a line of .pgpass.
        let ours =
            Targets::new().with_target("chainsink", if options.verbose { Level::DEBUG } else { Level::INFO });
        let troubles = Troubles::default();
        tracing_subscriber::registry().with(lines).with(troubles.clone()).with(ours).init();
        Self { format, bars, troubles }
    }

    pub fn report(&self, error: &str) {
        match self.format {
            Format::Text => _ = writeln!(std::io::stderr(), "error: {error}"),
            Format::Json => tracing::error!("{error}"),
        }
    }

    /// With no terminal, a question is a refusal.
    pub fn confirm(&self, question: &str) -> anyhow::Result<bool> {
        let ask = || {
            write!(std::io::stderr(), "{question}\nType yes to go on: ")?;
            let mut answer = String::new();
            std::io::stdin().read_line(&mut answer)?;
            Ok(matches!(answer.trim().to_lowercase().as_str(), "yes" | "y"))
        };
        match &self.bars {
            _ if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() => Ok(false),
            Some(bars) => bars.suspend(ask),
            None => ask(),
        }
    }

    /// Shows the progress while `work` runs.
    pub fn show<T>(&self, progress: &Progress, work: impl FnOnce() -> T) -> T {
        let (running, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let goes_on = |period| ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout);
                match &self.bars {
                    Some(bars) => draw_bar(bars, progress, goes_on),
                    None => log_lines(progress, goes_on),
                }
            });
            let _running = running;
            work()
        })
    }
}

fn draw_bar(bars: &MultiProgress, progress: &Progress, goes_on: impl Fn(Duration) -> bool) {
    let style =
        ProgressStyle::with_template("{prefix:13} [{bar:20}] {wide_msg}").expect("the template is valid");
    let bar = bars.add(ProgressBar::new(0).with_style(style.progress_chars("=> ")));
    while goes_on(BAR_PERIOD) {
        let (now, name, figures) = summary(progress);
        bar.update(|bar| {
            bar.set_len(now.total.max(1));
            bar.set_pos(if now.total > 0 { now.done } else { 0 });
        });
        bar.set_message(figures);
        bar.set_prefix(name);
    }
    bar.finish_and_clear();
}

/// Lines come often at first, and less so as a phase drags on.
fn log_lines(progress: &Progress, goes_on: impl Fn(Duration) -> bool) {
    let mut last_line = Instant::now();
    while goes_on(FIRST_LINE_PERIOD) {
        let (now, name, figures) = summary(progress);
        if now.waits_for().is_none() && last_line.elapsed() >= LAST_LINE_PERIOD.min(now.began.elapsed() / 4) {
            tracing::info!("{name}: {figures}");
            last_line = Instant::now();
        }
    }
}

/// What is being measured, its name and its figures. A back-fill comes before the following beside it.
pub fn summary(progress: &Progress) -> (ProgressReport, &'static str, String) {
    let now = progress.report();
    match progress.back_fill() {
        Some((groups, filling))
            if now.blocked.is_none()
                && (now.phase == Phase::Following || filling.phase != Phase::Starting) =>
        {
            let rest = now.tip.map(|tip| format!("; the rest is at block {}", HumanCount(tip.height)));
            let figures = format!(
                "{groups}: {}, {}{}",
                filling.phase.name(),
                figures(&filling),
                rest.unwrap_or_default()
            );
            (filling, "back-filling", figures)
        }
        _ => (now.clone(), now.phase.name(), figures(&now)),
    }
}

fn figures(now: &ProgressReport) -> String {
    match (now.waits_for(), now.tip) {
        (Some(trouble), _) => return format!("waiting: {}", trouble.lines().next().unwrap_or_default()),
        (None, Some(tip)) if now.phase == Phase::Following && now.lag() == Some(0) => {
            return format!("at the tip, {tip}");
        }
        _ => {}
    }
    let elapsed = now.began.elapsed();
    let rate = |count: u64| (count as f64 / elapsed.as_secs_f64()) as u64;
    let mut figures = Vec::new();
    figures.extend((100 * now.done).checked_div(now.total).map(|percent| format!("{}%", percent.min(100))));
    figures.push(match (now.phase, now.tip) {
        (Phase::LookingAhead | Phase::Importing, _) => {
            format!("{}/s", ByteSize(rate(now.done)).display().si())
        }
        (Phase::ReadingKeys, _) => format!("{} keys, {}/s", HumanCount(now.done), HumanCount(rate(now.done))),
        (Phase::Loading | Phase::Fetching | Phase::Following, Some(tip)) => {
            format!("block {}, {} blocks/s", HumanCount(tip.height), HumanCount(rate(now.blocks)))
        }
        _ => format!("{:#} so far", HumanDuration(elapsed)),
    });
    figures.extend(now.time_left().map(|left| format!("{:#} left", HumanDuration(left))));
    figures.join(", ")
}
