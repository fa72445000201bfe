//! What every long job shares: its resources, its progress, and starting over when the database is lost.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::{Budget, Progress, Resources, Retries, Stop, describe};
use chainsink_postgres::{Attempt, Persistence, persistence_of};

use crate::commands::Environment;
use crate::monitor::Monitor;

/// More threads than this seldom help, and a server has only so many connections to give.
pub const MOST_BY_DEFAULT: usize = 16;
/// An error that may or may not pass ends the run once it has come so often, for so long, with no block committed.
const TRIES_IF_UNKNOWN: u32 = 3;
const TIME_IF_UNKNOWN: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
// After the flags of a chain.
#[command(next_display_order = 100)]
#[group(skip)]
pub struct RunArgs {
    /// Serve a status page, /metrics and /health on this port of loopback, or on HOST:PORT
    #[arg(long, global = true, value_name = "ADDR", env = "CHAINSINK_LISTEN")]
    pub listen: Option<String>,

    /// Also serve CPU profiles there, at /debug/pprof/profile
    #[arg(long, global = true, requires = "listen", env = "CHAINSINK_PPROF")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub pprof: bool,

    /// The most memory that chainsink uses, not counting the server's
    #[arg(long, global = true, value_name = "SIZE", default_value = "4GB", env = "CHAINSINK_MEMORY")]
    pub memory: ByteSize,

    /// Threads that decode blocks [default: one for each core, up to 16]
    #[arg(long, global = true, value_name = "N", env = "CHAINSINK_JOBS")]
    pub jobs: Option<NonZeroUsize>,

    /// Connections to the database, two at least: one holds the writer's lock, and the others write and build
    /// indexes [default: two more than the cores, up to 17]
    #[arg(long, global = true, value_name = "N", env = "CHAINSINK_CONNECTIONS")]
    pub connections: Option<NonZeroUsize>,
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// One run of a long job.
pub struct Run<'a> {
    pub environment: Environment<'a>,
    pub budget: Budget,
    pub progress: Arc<Progress>,
    pub monitor: Arc<Monitor>,
    pub stop: &'a Stop,
}

impl<'a> Run<'a> {
    pub fn start(options: &RunArgs, environment: &Environment<'a>) -> Result<Self> {
        let Environment { location, console, stop, .. } = *environment;
        let cores = cores();
        // With little memory the defaults shrink, so that they are never the reason for a refusal.
        let most = MOST_BY_DEFAULT.min(Budget::threads_for(options.memory.as_u64()) / 2);
        let jobs = options.jobs.map_or(cores.min(most), NonZeroUsize::get);
        let writers = options.connections.map_or((cores + 1).min(most), |all| (all.get() - 1).max(1));
        let budget = Budget::new(options.memory.as_u64(), jobs, writers, location.data_dir()?.join("cache"))?;
        let progress = Arc::<Progress>::default();
        let monitor = Arc::new(Monitor::new(progress.clone(), console.troubles.clone(), options.pprof));
        if let Some(address) = &options.listen {
            monitor.listen(address)?;
        }
        Ok(Self { environment: *environment, budget, progress, monitor, stop })
    }

    pub fn resources(&self) -> Resources<'_> {
        Resources { budget: &self.budget, progress: &self.progress, stop: self.stop }
    }

    /// Shows the progress while `work` runs.
    pub fn show<T>(&self, work: impl FnOnce() -> T) -> T {
        self.environment.console.show(&self.progress, work)
    }

    /// Shows progress, and starts `work` over whenever the database is lost. `work` sets its argument to
    /// [`Attempt::Reconnect`] once it has opened the database.
    pub fn retry(
        &self,
        first: FirstConnection,
        mut work: impl FnMut(&mut Attempt) -> Result<()>,
    ) -> Result<()> {
        let (mut retries, mut attempt) = (Retries::default(), Attempt::First);
        let mut unknown_errors = UnknownErrors::default();
        self.show(|| {
            loop {
                let Err(error) = work(&mut attempt) else { return Ok(()) };
                let persistence =
                    if error.is::<ServerDown>() { Persistence::Transient } else { persistence_of(&error) };
                if (attempt, first) == (Attempt::First, FirstConnection::MustSucceed)
                    || unknown_errors.is_final(
                        persistence,
                        self.progress.report().committed.0,
                        Instant::now(),
                    )
                {
                    return Err(error);
                }
                self.progress.set_trouble(Some(describe(&error)));
                retries.wait(format!("will try again: {}", describe(&error)), self.stop)?;
            }
        })
    }
}

/// A service may start before its database, but a one-off command should say at once that there is none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FirstConnection {
    MustSucceed,
    IsAwaited,
}

/// A series of errors whose persistence is unknown.
#[derive(Default)]
struct UnknownErrors {
    count: u32,
    /// When the first came, and how many blocks had been committed by then.
    first: Option<(Instant, u64)>,
}

impl UnknownErrors {
    /// Takes note of an error, and says whether to give up.
    fn is_final(&mut self, persistence: Persistence, committed: u64, now: Instant) -> bool {
        if persistence == Persistence::Transient || self.first.is_some_and(|(_, before)| before != committed)
        {
            *self = Self::default();
        }
        if persistence != Persistence::Unknown {
            return persistence == Persistence::Permanent;
        }
        self.count += 1;
        let (since, _) = *self.first.get_or_insert((now, committed));
        self.count >= TRIES_IF_UNKNOWN && now - since >= TIME_IF_UNKNOWN
    }
}

/// Context for an error of the private server's that may pass by itself.
#[derive(Debug, thiserror::Error)]
#[error("the private server is down")]
pub struct ServerDown;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubtful_error_is_final_only_when_it_keeps_coming_and_no_block_is_committed() {
        let (mut unknown_errors, start) = (UnknownErrors::default(), Instant::now());
        let mut is_final = |persistence, committed, seconds| {
            unknown_errors.is_final(persistence, committed, start + Duration::from_secs(seconds))
        };
        assert!((0..60).all(|second| !is_final(Persistence::Unknown, 5, second)));
        assert!(!is_final(Persistence::Unknown, 6, 61), "a committed block starts the count again");
        assert!(!is_final(Persistence::Unknown, 6, 3600));
        assert!(is_final(Persistence::Unknown, 6, 7200));
        assert!(!is_final(Persistence::Transient, 6, 7201) && is_final(Persistence::Permanent, 6, 7202));
    }
}
