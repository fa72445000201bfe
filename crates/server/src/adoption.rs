//! Makes a private server of a cluster that chainsink did not create.
//!
//! After a `pg_upgrade` by hand, for example, the cluster has the files of a plain `initdb`. They leave the
//! server untuned and listening on TCP port 5432, where any user of the machine may log in as the superuser
//! without a password. Nobody asked for that, so what `initdb` wrote is overridden. What the owner wrote stays.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use nix::fcntl::OFlag;
use nix::libc::ELOOP;

use crate::tuning;

const SETTINGS: &str = "postgresql.conf";
const LOGINS: &str = "pg_hba.conf";

/// The lines of `initdb` that would override the tuning.
const STOCK_SETTINGS: [[&str; 3]; 5] = [
    ["max_connections", "=", "100"],
    ["shared_buffers", "=", "128MB"],
    ["dynamic_shared_memory_type", "=", "posix"],
    ["max_wal_size", "=", "1GB"],
    ["min_wal_size", "=", "80MB"],
];

/// Call it before the tuning is written: a cluster that has the tuning and includes it has been adopted.
pub fn adopt_if_foreign(cluster: &Path) -> Result<()> {
    let settings = read(cluster, SETTINGS)?;
    let lacks_tuning = settings.as_deref().is_some_and(|settings| !lines(settings).any(includes_tuning));
    if !lacks_tuning && cluster.join(tuning::FILE).exists() {
        return Ok(());
    }
    // Logins come first, so that a kill between the two steps leaves the cluster foreign.
    require_passwords_over_tcp(cluster)?;
    if lacks_tuning {
        include_tuning(cluster, &settings.unwrap_or_default())?;
    }
    Ok(())
}

fn require_passwords_over_tcp(cluster: &Path) -> Result<()> {
    let Some(before) = read(cluster, LOGINS)? else { return Ok(()) };
    let mut after = Vec::new();
    for line in lines(&before) {
        match words(line)[..] {
            [
                "host",
                database @ ("all" | "replication"),
                "all",
                address @ ("127.0.0.1/32" | "::1/128"),
                "trust",
            ] => {
                writeln!(after, "host {database} all {address} scram-sha-256")?;
            }
            _ => after.extend(line),
        }
    }
    if after != before {
        let path = cluster.join(LOGINS);
        tracing::warn!(
            "{} trusted every login over TCP from this machine, and now asks for a password",
            path.display()
        );
        replace(cluster, LOGINS, &after)?;
    }
    Ok(())
}

fn include_tuning(cluster: &Path, before: &[u8]) -> Result<()> {
    tracing::info!("adding chainsink's tuning to {}", cluster.join(SETTINGS).display());
    let mut after = format!("{}\n", tuning::USER_SETTINGS).into_bytes();
    for line in lines(before) {
        if STOCK_SETTINGS.iter().any(|stock| words(line) == stock) {
            after.push(b'#');
        }
        after.extend(line);
    }
    replace(cluster, SETTINGS, &after)
}

fn includes_tuning(line: &[u8]) -> bool {
    let line = words(line).concat();
    line.starts_with("include") && line.contains(&format!("'{}'", tuning::FILE))
}

/// With their line ends. They are bytes, since the owner's comments may be in any encoding.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// The words of a line, up to its comment.
fn words(line: &[u8]) -> Vec<&str> {
    let before_comment = line.split(|byte| *byte == b'#').next().unwrap_or_default();
    str::from_utf8(before_comment).unwrap_or_default().split_whitespace().collect()
}

/// `None` for a missing file, which the server will name itself, and for a link, which only the owner can have
/// made and which root must not follow.
fn read(cluster: &Path, name: &str) -> Result<Option<Vec<u8>>> {
    let (path, mut text) = (cluster.join(name), Vec::new());
    let file = File::options().read(true).custom_flags(OFlag::O_NOFOLLOW.bits()).open(&path);
    match file.and_then(|mut file| file.read_to_end(&mut text)) {
        Ok(_) => Ok(Some(text)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound || cause.raw_os_error() == Some(ELOOP) => {
            Ok(None)
        }
        Err(cause) => Err(cause).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Through a rename, so that a kill cannot lose what the owner wrote.
fn replace(cluster: &Path, name: &str, text: &[u8]) -> Result<()> {
    let draft = format!("{name}.chainsink");
    let mut file = tuning::rewrite(cluster, &draft)?;
    file.write_all(text)?;
    file.sync_all()?;
    fs::rename(cluster.join(draft), cluster.join(name))?;
    Ok(File::open(cluster)?.sync_all()?)
}
