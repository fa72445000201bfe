//! Settings for bulk loads, sized to this machine.

use std::fs::{self, File};
use std::io::Write;
use std::num::NonZero;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result};
use nix::fcntl::OFlag;
use nix::sys::statvfs::statvfs;
use sysinfo::System;

use crate::{Installation, account};

pub const FILE: &str = "tuning.conf";

/// All of a new `postgresql.conf`. The last value of a setting wins, so the user's come after ours.
pub const USER_SETTINGS: &str = "\
include_if_exists = 'tuning.conf'

# Put your own settings below, or use ALTER SYSTEM. Both override the tuning.
";

const MB: u64 = 1 << 20;

struct Machine {
    memory_mb: u64,
    cores: u64,
    free_disk_mb: u64,
    small_dev_shm: bool,
    has_lz4: bool,
}

/// Writes the tuning anew, because the data may have moved to another machine.
pub fn write(installation: &Installation, cluster: &Path, running_lock: &File) -> Result<()> {
    let lz4_probe = account::command(&installation.program("postgres"), cluster, running_lock)?
        .args(["-C", "port", "-c", "config_file=/dev/null", "-c", "default_toast_compression=lz4"])
        .output();
    let machine = Machine {
        memory_mb: memory().unwrap_or(0) / MB,
        cores: thread::available_parallelism().map_or(1, NonZero::get) as u64,
        free_disk_mb: free_mb(cluster).unwrap_or(0),
        small_dev_shm: free_mb(Path::new("/dev/shm")).is_some_and(|free| free < 1024),
        has_lz4: lz4_probe.is_ok_and(|probe| probe.status.success()),
    };
    Ok(rewrite(cluster, FILE)?.write_all(settings(&machine).as_bytes())?)
}

/// Opens an empty settings file that belongs to the cluster's owner.
pub fn rewrite(cluster: &Path, name: &str) -> Result<File> {
    let path = cluster.join(name);
    // Root must not follow a link that the cluster's owner put there.
    let file = (File::options().write(true).create(true).truncate(true))
        .custom_flags(OFlag::O_NOFOLLOW.bits())
        .open(&path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    fchown(&file, Some(fs::metadata(cluster)?.uid()), None)?;
    Ok(file)
}

fn memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    Some(system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory))
}

pub fn free_mb(folder: &Path) -> Option<u64> {
    let disk = statvfs(folder).ok()?;
    u64::try_from(u128::from(disk.blocks_available()) * disk.fragment_size() as u128 / u128::from(MB)).ok()
}

fn settings(machine: &Machine) -> String {
    let &Machine { memory_mb, cores, free_disk_mb, .. } = machine;
    // Loads go through small ring buffers, so more would only slow start-up.
    let shared_buffers = (memory_mb / 8).clamp(128, 4096);
    // Every core may be building an index.
    let maintenance_work_mem = (memory_mb / 4 / cores).clamp(64, 2047);
    let work_mem = (memory_mb / 64 / cores).clamp(4, 128);
    let effective_cache_size = (memory_mb / 2).max(128);
    let max_wal_size = (free_disk_mb / 10).clamp(1024, 32 * 1024);
    let max_connections = 100 + 2 * cores;
    let workers = cores.max(8);
    let index_workers = (cores / 2).clamp(2, 8);
    let toast_compression = if machine.has_lz4 { "lz4" } else { "pglz" };
    // Containers get 64 MB of /dev/shm, which one parallel query can use up.
    let shared_memory = if machine.small_dev_shm { "sysv" } else { "posix" };
    format!(
        "\
# chainsink rewrites this file at every start. Put your own settings in postgresql.conf.
listen_addresses = ''
unix_socket_permissions = 0700
max_connections = {max_connections}
timezone = 'UTC'
log_timezone = 'UTC'

fsync = on
full_page_writes = on
wal_level = replica
wal_buffers = 64MB
wal_init_zero = off
min_wal_size = 512MB
max_wal_size = {max_wal_size}MB
checkpoint_timeout = 30min

shared_buffers = {shared_buffers}MB
effective_cache_size = {effective_cache_size}MB
work_mem = {work_mem}MB
maintenance_work_mem = {maintenance_work_mem}MB
autovacuum_work_mem = 128MB
dynamic_shared_memory_type = {shared_memory}

max_worker_processes = {workers}
max_parallel_workers = {workers}
max_parallel_maintenance_workers = {index_workers}

default_toast_compression = {toast_compression}
random_page_cost = 1.1
jit = off
"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_container_gets_settings_that_fit_it() {
        let small =
            Machine { memory_mb: 512, cores: 4, free_disk_mb: 0, small_dev_shm: true, has_lz4: false };
        let settings = settings(&small);
        for line in ["shared_buffers = 128MB", "maintenance_work_mem = 64MB", "= sysv", "= pglz"] {
            assert!(settings.contains(line), "no `{line}` in {settings}");
        }
    }
}
