//! What to say once before a load: what would slow it, and how much room it needs.

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::{History, Located, Sink, Stage};
use chainsink_postgres::Database;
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
    let show = |bytes| ByteSize(bytes).display().si();
    info!(
        "{} of blocks will need about {} of disk, besides the server's write-ahead log",
        show(bytes),
        show(needed)
    );
    let disk =
        location.server.as_ref().and_then(|server| nix::sys::statvfs::statvfs(server.cluster_dir()).ok());
    match disk.map(|disk| u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())) {
        Some(free) if free < needed.into() => warn!("only {} is free under --data-dir", show(free as u64)),
        _ => {}
    }
    Ok(())
}
