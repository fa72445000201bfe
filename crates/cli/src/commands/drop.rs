//! `chainsink drop`

use anyhow::Result;
use chainsink_postgres::{Database, Reader, Settings, drop_own_group};
use itertools::Itertools;

use crate::chains::Synced;
use crate::commands::{Command, Environment};
use crate::location::Choice;
use crate::own;
use crate::program::Program;

/// Empty a group's tables, and its columns in other tables
#[derive(clap::Parser)]
#[command(name = "drop")]
#[group(skip)]
pub struct Options {
    /// One of the groups that chainsink status lists
    group: String,

    #[command(flatten)]
    choice: Choice,
}

impl Command for Options {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { program, location, stop, .. } = *environment;
        let location = location.existing(&self.choice, stop)?;
        let target = &location.target()?;
        if let Some(namespace) = namespace_of_own(program, Reader::open(target, stop)?, &self.group)? {
            drop_own_group(target, namespace, &self.group, stop)?;
            tracing::info!(
                "dropped the tables of {} in {target}; a program that declares them fills them again",
                self.group
            );
            return Ok(());
        }
        let synced = Synced::read(program, target, stop)?;
        let group = synced.group(&self.group)?;
        let database =
            Database::open(&Settings { target, connections: 1 }, &synced.schema, synced.identity, stop)?;
        let dropped = database.drop_group(group)?.iter().map(|group| group.name).join(" and ");
        tracing::info!("emptied {dropped} in {target}; chainsink sync --with {} fills it again", group.name);
        Ok(())
    }
}

/// Where the group's tables are, if a program has added it.
fn namespace_of_own(program: &Program, reader: Reader, group: &str) -> Result<Option<&'static str>> {
    let namespace = program.built_in_schema(reader.chain(), reader.layout())?.namespace;
    Ok(own::has_group(reader.own_ordinals(), group).then_some(namespace))
}
