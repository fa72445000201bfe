//! The private PostgreSQL server that chainsink runs when no database is named.
//!
//! ```text
//! DATA_DIR/postgres/   closed to other users
//!   data/              the cluster, with the server's socket in it
//!   chainsink-upgrade/ only during an upgrade
//!   drafts/            the files of a first load, until they are published
//!   server.log
//!   *.lock             who uses the server, and whether it runs
//! ```

mod account;
mod adoption;
mod claim;
mod cluster;
mod installation;
mod locks;
mod patience;
mod postmaster;
mod private_server;
mod socket;
mod statistics;
mod tuning;
mod upgrade;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use claim::release_all;
pub use installation::Installation;
pub use private_server::PrivateServer;
pub use upgrade::upgrade;

/// The user's folder for chainsink's data: `~/.local/share/chainsink` on Linux.
pub fn default_data_dir() -> Result<PathBuf> {
    let data = dirs::data_local_dir().context("this user has no home folder\n  hint: pass --data-dir")?;
    Ok(data.join("chainsink"))
}
