//! `chainsink reset`

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::schema::{Role, Schema};
use chainsink_engine::{Stop, Stopped, describe, refuse};
use chainsink_postgres::{DraftFolder, Reset, Target};
use itertools::Itertools;
use tracing::{info, warn};

use crate::commands::{Command, Environment};
use crate::location::{Choice, Location};
use crate::program::Program;

/// Remove all that chainsink has made in a database, whichever network it holds
#[derive(clap::Parser)]
#[command(name = "reset")]
#[group(skip)]
pub struct Options {
    /// Do not ask. Your own views and tables that depend on chainsink's are still never dropped unasked
    #[arg(long, short)]
    yes: bool,

    #[command(flatten)]
    choice: Choice,
}

impl Command for Options {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { program, location, console, stop, .. } = *environment;
        let location = location.existing(&self.choice, stop)?;
        let target = location.target()?;
        let reset = Reset::open(&target, stop)?;
        let held = match reset.held() {
            Some((identity, _)) => format!("{} {}", identity.chain, identity.network),
            None if reset.has_part_of_snapshot => "part of a snapshot".to_owned(),
            None => {
                info!("chainsink has made nothing in {target}, so there is nothing to remove");
                return Ok(());
            }
        };
        let schema = schema_of(program, &reset)?;
        let summary =
            format!("{target} holds {held}, and takes {}", ByteSize(reset.database_bytes).display().si());
        let by_hand = schema
            .iter()
            .flat_map(|schema| &schema.tables)
            .filter(|table| table.role == Role::ByHand)
            .map(|table| table.name)
            .join(" and ");
        let by_hand =
            if by_hand.is_empty() { by_hand } else { format!(", with what you have entered in {by_hand}") };
        if self.yes {
            info!("{summary}");
        } else if !console
            .confirm(&format!("{summary}.\nAll of chainsink's tables there will be dropped{by_hand}."))?
        {
            refuse!("{summary}; nothing was removed"; "answer yes on a terminal, or pass --yes");
        }
        reset
            .run(schema.as_ref(), location.draft_folder()?.as_ref(), &|question| console.confirm(question))?;
        info!("removed {held} from {target}");
        // The private server has a database for each network, and a devnet is a new one at every start.
        if location.server.is_some() {
            target.drop_if_empty(stop)?;
        }
        Ok(())
    }
}

fn schema_of(program: &Program, reset: &Reset) -> Result<Option<Schema>> {
    reset.held().map(|(identity, layout)| program.built_in_schema(&identity.chain, layout)).transpose()
}

/// After a run that has failed, drops the database if that run created it and has stored no block in it.
pub fn undo_first_run(
    program: &Program,
    location: &Location,
    target: &Target,
    error: &anyhow::Error,
    stop: &Stop,
) {
    if !target.is_new() || error.is::<Stopped>() {
        return;
    }
    let undo = || {
        let reset = Reset::open(target, stop)?;
        let draft = location.draft_folder()?;
        if reset.has_blocks()? || draft.as_ref().is_some_and(DraftFolder::has_checkpoint) {
            return Ok(());
        }
        let schema = schema_of(program, &reset)?;
        reset.run(schema.as_ref(), draft.as_ref(), &|_| Ok(false))?;
        target.drop_if_empty(stop)
    };
    if let Err(error) = undo() {
        warn!("{target} was created for this run, and is left behind: {}", describe(&error));
    }
}
