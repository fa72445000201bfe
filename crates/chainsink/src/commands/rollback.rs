//! `chainsink rollback`

use anyhow::Result;
use chainsink_engine::{Back, Stop, Store, name_of, refuse, roll_back};
use chainsink_postgres::{Database, Settings};

use crate::chains::Synced;
use crate::location;

#[derive(clap::Args)]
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
    choice: location::Choice,
}

pub fn run(options: &Options, location: &location::Options, stop: &Stop) -> Result<()> {
    let location = location.existing(&options.choice, stop)?;
    let target = &location.target()?;
    let Synced { schema, identity, .. } = Synced::read(target, stop)?;
    let database = Database::open(&Settings { target, connections: 1 }, &schema, identity, stop)?;
    let to = options
        .to_slot
        .map(Back::ToSlot)
        .or(options.to_height.map(Back::ToHeight))
        .expect("clap requires one");
    tracing::info!("rolling back {target}");
    if roll_back(&database, to)?.is_none() {
        let tip = name_of(database.stored()?.and_then(|stored| stored.position.tip));
        refuse!("the database ends before that, at {tip}"; "give a lower height or slot");
    }
    Ok(())
}
