//! Runs the real command, and measures it from outside.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use wait4::Wait4;

use super::workbench::{Database, Workbench};

pub struct SyncRun {
    pub seconds: f64,
    /// chainsink's own, without the server's.
    pub cpu_seconds: f64,
    pub peak_rss: u64,
    /// The share of all cores' time that went to any work. NaN without `/proc/stat`.
    pub busy: f64,
    pub log: String,
}

/// Something that chainsink loads.
pub trait Input {
    fn label(&self) -> String;

    /// The command that loads it. Its files are in the page cache when this returns.
    fn command(&self) -> Result<Vec<&OsStr>>;

    /// By `COPY`, as into any server that is not chainsink's own.
    fn load(&self, database: &Database, memory: Option<ByteSize>) -> Result<SyncRun> {
        run(database, self.command()?, memory)
    }

    /// A query for one value that any other way to load it must give too.
    fn checksum(&self) -> &'static str;
}

/// Cardano. `source` is the flags that say where the blocks come from.
pub fn sync_from(
    database: &Database,
    config: &Path,
    source: &[&OsStr],
    memory: Option<ByteSize>,
) -> Result<SyncRun> {
    run(database, sync_cardano(config, source), memory)
}

pub fn sync_cardano<'a>(config: &'a Path, source: &[&'a OsStr]) -> Vec<&'a OsStr> {
    [&["sync", "cardano", "--node-config"].map(OsStr::new)[..], &[config.as_os_str()], source].concat()
}

pub fn run<'a>(
    database: &Database,
    args: impl IntoIterator<Item = &'a OsStr>,
    memory: Option<ByteSize>,
) -> Result<SyncRun> {
    let url = database.url();
    let args = [&Vec::from_iter(args)[..], &["--database", &url].map(OsStr::new)].concat();
    run_on(database.bench, args, memory)
}

/// Without a database.
pub fn run_on<'a>(
    bench: &Workbench,
    args: impl IntoIterator<Item = &'a OsStr>,
    memory: Option<ByteSize>,
) -> Result<SyncRun> {
    run_in(bench, tempfile::tempdir_in(bench.folder.path())?.path(), args, memory)
}

pub fn run_in<'a>(
    bench: &Workbench,
    data_dir: &Path,
    args: impl IntoIterator<Item = &'a OsStr>,
    memory: Option<ByteSize>,
) -> Result<SyncRun> {
    let log = tempfile::NamedTempFile::new_in(bench.folder.path())?;
    let mut command = Command::new(&bench.chainsink);
    command.args(args);
    command.arg("--data-dir").arg(data_dir);
    command.args(memory.map(|limit| format!("--memory={}B", limit.as_u64())));
    command.stdin(Stdio::null()).stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?);

    let (before, start) = (CoreTicks::now(), Instant::now());
    let end = command.spawn()?.wait4()?;
    let (seconds, after) = (start.elapsed().as_secs_f64(), CoreTicks::now());

    let log = fs::read_to_string(log.path())?;
    ensure!(end.status.success(), "chainsink failed ({}):\n{}", end.status, log.trim_end());
    Ok(SyncRun {
        seconds,
        cpu_seconds: (end.rusage.utime + end.rusage.stime).as_secs_f64(),
        peak_rss: end.rusage.maxrss,
        busy: before.zip(after).map_or(f64::NAN, |(before, after)| after.busy_since(&before)),
        log,
    })
}

struct CoreTicks {
    busy: f64,
    idle: f64,
}

impl CoreTicks {
    fn now() -> Option<Self> {
        let stat = fs::read_to_string("/proc/stat").ok()?;
        let ticks: Vec<f64> =
            stat.lines().next()?.split(' ').filter_map(|field| field.parse().ok()).collect();
        let &[user, nice, system, idle, iowait, irq, softirq] = ticks.first_chunk()?;
        Some(Self { busy: user + nice + system + irq + softirq, idle: idle + iowait })
    }

    fn busy_since(&self, earlier: &Self) -> f64 {
        let (busy, idle) = (self.busy - earlier.busy, self.idle - earlier.idle);
        busy / (busy + idle)
    }
}
