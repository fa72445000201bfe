//! `chainsink serve`

use std::io::Write;

use anyhow::Result;
use chainsink_engine::{Stop, pause};

use crate::location;

pub fn run(location: &location::Options, stop: &Stop) -> Result<()> {
    let (server, databases) = location.private_databases(stop)?;
    for database in databases {
        writeln!(std::io::stdout(), "{}", server.url(&database))?;
    }
    tracing::info!("serving until Ctrl-C");
    while pause(std::time::Duration::from_secs(3600), stop).is_ok() {}
    Ok(())
}
