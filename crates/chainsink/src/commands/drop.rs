//! `chainsink drop`

use anyhow::Result;
use chainsink_engine::Stop;
use chainsink_postgres::{Database, Reader, Settings, drop_own_group};
use itertools::Itertools;

use crate::chains::{self, Synced};
use crate::{location, own};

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
    if let Some(namespace) = namespace_of_own(Reader::open(target, stop)?, &options.group)? {
        drop_own_group(target, namespace, &options.group, stop)?;
        tracing::info!(
            "dropped the tables of {} in {target}; a program that declares them fills them again",
            options.group
        );
        return Ok(());
    }
    let synced = Synced::read(target, stop)?;
    let group = synced.group(&options.group)?;
    let database =
        Database::open(&Settings { target, connections: 1 }, &synced.schema, synced.identity, stop)?;
    let dropped = database.drop_group(group)?.iter().map(|group| group.name).join(" and ");
    tracing::info!("emptied {dropped} in {target}; chainsink sync --with {} fills it again", group.name);
    Ok(())
}

/// Where the group's tables are, if a program has added it.
fn namespace_of_own(reader: Reader, group: &str) -> Result<Option<&'static str>> {
    let namespace = chains::built_in(reader.chain(), reader.layout())?.namespace;
    Ok(own::has_group(reader.own_places(), group).then_some(namespace))
}
