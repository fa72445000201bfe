//! What every long job shares: its resources, its progress, and starting over when the database is lost.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::{Budget, Importer, Progress, Retries, Stop, describe};
use chainsink_postgres::is_transient;

use crate::console::Console;
use crate::location;
use crate::monitor::Monitor;

/// More threads than this seldom help, and a server has only so many connections to give.
pub const MOST_BY_DEFAULT: usize = 16;

#[derive(clap::Args)]
// After the flags of a chain.
#[command(next_display_order = 100)]
#[group(skip)]
pub struct Options {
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

    /// Connections that write and build indexes [default: one more than the cores, up to 16]
    #[arg(long, global = true, value_name = "N", env = "CHAINSINK_CONNECTIONS")]
    pub connections: Option<NonZeroUsize>,
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

pub struct Run<'a> {
    pub console: &'a Console,
    pub budget: Budget,
    pub progress: Arc<Progress>,
    pub monitor: Arc<Monitor>,
    pub stop: &'a Stop,
}

impl<'a> Run<'a> {
    pub fn start(
        options: &Options,
        location: &location::Options,
        console: &'a Console,
        stop: &'a Stop,
    ) -> Result<Self> {
        let cores = cores();
        // With little memory the defaults shrink, so that they are never the reason for a refusal.
        let most = MOST_BY_DEFAULT.min(Budget::threads_for(options.memory.as_u64()) / 2);
        let jobs = options.jobs.map_or(cores.min(most), NonZeroUsize::get);
        let connections = options.connections.map_or((cores + 1).min(most), NonZeroUsize::get);
        let budget =
            Budget::new(options.memory.as_u64(), jobs, connections, location.data_dir()?.join("cache"))?;
        let progress = Arc::<Progress>::default();
        let monitor = Arc::new(Monitor::new(progress.clone(), console.troubles.clone(), options.pprof));
        if let Some(address) = &options.listen {
            monitor.listen(address)?;
        }
        Ok(Self { console, budget, progress, monitor, stop })
    }

    pub fn importer(&self) -> Importer<'_> {
        Importer { budget: &self.budget, progress: &self.progress, stop: self.stop }
    }

    /// Shows progress, and starts `work` over whenever the database is lost. `work` sets its argument once it
    /// has opened the database; before that, a failure is final unless `waits_for_first`.
    pub fn keep_trying(
        &self,
        waits_for_first: bool,
        mut work: impl FnMut(&mut bool) -> Result<()>,
    ) -> Result<()> {
        let (mut retries, mut has_opened) = (Retries::default(), false);
        self.console.show(&self.progress, || {
            loop {
                let error = match work(&mut has_opened) {
                    Err(error)
                        if (is_transient(&error) || error.is::<Passing>())
                            && (has_opened || waits_for_first) =>
                    {
                        error
                    }
                    outcome => return outcome,
                };
                self.progress.set_trouble(Some(describe(&error)));
                retries.wait(format!("will try again: {}", describe(&error)), self.stop)?;
            }
        })
    }
}

/// Context for an error of the private server's that may pass by itself.
#[derive(Debug, thiserror::Error)]
#[error("the private server is down")]
pub struct Passing;
