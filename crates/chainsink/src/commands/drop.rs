//! `chainsink drop`

use anyhow::Result;
use chainsink_engine::Stop;
use chainsink_postgres::{Database, Settings};
use itertools::Itertools;

use crate::chains::Synced;
use crate::location;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// One of the groups that chainsink status lists
    group: String,

    #[command(flatten)]
    choice: location::Choice,
}

pub fn run(options: &Options, location: &location::Options, stop: &Stop) -> Result<()> {
    let location = location.existing(&options.choice, stop)?;
    let target = &location.target()?;
    let synced = Synced::read(target, stop)?;
    let group = synced.group(&options.group)?;
    let database =
        Database::open(&Settings { target, connections: 1 }, &synced.schema, synced.identity, stop)?;
    let dropped = database.drop_group(group)?.iter().map(|group| group.name).join(" and ");
    tracing::info!("emptied {dropped}; chainsink sync --with {} fills it again", group.name);
    Ok(())
}
