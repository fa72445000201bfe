//! A running `chainsink sync`, seen as an application sees it: by its notifications.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chainsink_testkit::command::{Invocation, Running};
use nix::sys::signal::Signal;
use serde_json::Value;
use sqlx::postgres::PgListener;
use tokio::runtime::{Builder, Runtime};

/// Dropping it stops the process as a service manager would.
pub struct Follower {
    pub started: Instant,
    process: Option<Running>,
    listener: Option<PgListener>,
    runtime: Runtime,
}

impl Follower {
    pub fn start(command: Invocation, url: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let mut listener = runtime.block_on(PgListener::connect(url))?;
        runtime.block_on(listener.listen("chainsink"))?;
        let started = Instant::now();
        let process = command.option("--database", url).spawn();
        Ok(Self { started, process: Some(process), listener: Some(listener), runtime })
    }

    pub fn log(&self) -> String {
        self.process.as_ref().map(Running::stderr).unwrap_or_default()
    }

    pub fn peak_rss(&self) -> Option<u64> {
        self.process.as_ref()?.peak_rss()
    }

    pub fn wait_until_idle(&mut self, is_idle: impl Fn() -> bool) {
        if let Some(process) = &mut self.process {
            process.wait_until("it waits at the tip", |_| is_idle());
        }
    }

    pub fn wait_for_block(&mut self, hash: impl AsRef<[u8]>) -> Result<()> {
        let hash = hex::encode(hash);
        self.wait_for(|event| event["kind"] == "block" && event["hash"] == hash)
    }

    pub fn wait_for_rollback(&mut self) -> Result<()> {
        self.wait_for(|event| event["kind"] == "rollback")
    }

    fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> Result<()> {
        let (process, listener) = self.process.as_mut().zip(self.listener.as_mut()).context("stopped")?;
        loop {
            let next = async { tokio::time::timeout(Duration::from_secs(1), listener.recv()).await };
            let Ok(notification) = self.runtime.block_on(next) else {
                ensure!(!process.has_ended(), "chainsink has ended:\n{}", process.stderr().trim_end());
                continue;
            };
            if wanted(&serde_json::from_str(notification?.payload())?) {
                return Ok(());
            }
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            process.end_with(Signal::SIGTERM);
        }
        // A listener can only be dropped inside its runtime.
        let _inside = self.runtime.enter();
        self.listener = None;
    }
}

/// The seconds that each `rolled back … in 12.3ms` line gives.
pub fn rollback_times(log: &str) -> Vec<f64> {
    let seconds = |line: &str| {
        let time = line.split_once("rolled back ")?.1.rsplit_once(" in ")?.1.trim_end();
        let (unit, in_a_second) =
            [("µs", 1e6), ("ms", 1e3), ("s", 1.0)].into_iter().find(|(unit, _)| time.ends_with(unit))?;
        Some(time.strip_suffix(unit)?.parse::<f64>().ok()? / in_a_second)
    };
    log.lines().filter_map(seconds).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn rollback_times_are_read_in_any_unit() {
        let log =
            "rolled back 1 block to 5 in 12.5ms\nloaded 3 blocks in 1s\nrolled back 9 blocks to 1 in 1.5s";
        assert_eq!(super::rollback_times(log), [0.0125, 1.5]);
    }
}
