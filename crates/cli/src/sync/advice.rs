//! What to say once before a load: what would slow it, and how much room it needs.

use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::{History, Located, Sink, Stage, refuse};
use chainsink_postgres::{Database, DraftFolder};
use tracing::{info, warn};

use crate::location::Location;

pub fn give(database: &Database<'_>, history: Option<&dyn History>, location: &Location) -> Result<()> {
    let stored = database.stored()?;
    if stored.as_ref().is_some_and(|stored| stored.stage == Stage::Ready) {
        return Ok(());
    }
    if let (Some(slow), None) = (database.slow_settings()?, &location.server) {
        warn!("these server settings will slow the load: {slow}");
    }
    let tip = stored.and_then(|stored| stored.position.tip);
    let Some(Located::Found { bytes, .. }) =
        history.map(|history| history.after(tip.as_ref())).transpose()?
    else {
        info!(
            "the database will need about {:.1} times the size of the chain's blocks on disk",
            database.growth()
        );
        return Ok(());
    };
    let needed = (bytes as f64 * database.growth()) as u64;
    info!(
        "{} of blocks will need about {} of disk, besides the server's write-ahead log",
        show(bytes),
        show(needed)
    );
    match location.server.as_ref().and_then(|server| free_bytes(server.cluster_dir())) {
        Some(free) if free < needed => warn!("only {} is free under --data-dir", show(free)),
        _ => {}
    }
    Ok(())
}

/// A draft is of no use until it is whole, so one that cannot fit is not begun.
pub fn ensure_room_for_draft(
    database: &Database<'_>,
    history: &dyn History,
    folder: &DraftFolder,
) -> Result<()> {
    /// The sorted keys of the indexes take disk too, until the draft is published.
    const WITH_TEMPORARY_FILES: f64 = 1.15;
    let Located::Found { bytes, .. } = history.after(None)? else { return Ok(()) };
    let needed =
        ((bytes as f64 * database.growth() * WITH_TEMPORARY_FILES) as u64).saturating_sub(folder.bytes());
    match free_bytes(&folder.cluster) {
        Some(free) if free < needed => refuse!(
            "the load needs about {} of disk, temporary files included, and only {} is free under --data-dir",
            show(needed), show(free);
            "make room, or pass another --data-dir; or pass --load-method copy, which loads until the disk is full"
        ),
        _ => Ok(()),
    }
}

fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = nix::sys::statvfs::statvfs(folder).ok()?;
    u64::try_from(u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())).ok()
}

fn show(bytes: u64) -> impl std::fmt::Display {
    ByteSize(bytes).display().si()
}
