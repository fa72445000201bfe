//! `chainsink rollback`

use anyhow::Result;
use chainsink_engine::{RollbackTarget, Sink, name_of, refuse, roll_back};
use chainsink_postgres::{Database, Settings};

use crate::chains::Synced;
use crate::commands::{Command, Environment};
use crate::location::Choice;

/// Make an earlier block the tip
#[derive(clap::Parser)]
#[command(name = "rollback")]
#[command(group = clap::ArgGroup::new("to").required(true))]
#[group(skip)]
pub struct Options {
    /// The first block at or after this slot becomes the tip
    #[arg(long, value_name = "N", group = "to")]
    to_slot: Option<u64>,

    /// The block at this height becomes the tip
    #[arg(long, value_name = "N", group = "to")]
    to_height: Option<u64>,

    #[command(flatten)]
    choice: Choice,
}

impl Command for Options {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { program, location, stop, .. } = *environment;
        let location = location.existing(&self.choice, stop)?;
        let target = &location.target()?;
        let Synced { schema, identity, .. } = Synced::read(program, target, stop)?;
        let database = Database::open(&Settings { target, connections: 1 }, &schema, identity, stop)?;
        let to = self
            .to_slot
            .map(RollbackTarget::Slot)
            .or(self.to_height.map(RollbackTarget::Height))
            .expect("clap requires one");
        tracing::info!("rolling back {target}");
        if roll_back(&database, to)?.is_none() {
            let tip = name_of(database.stored()?.and_then(|stored| stored.position.tip));
            refuse!("the database ends before that, at {tip}"; "give a lower height or slot");
        }
        Ok(())
    }
}
