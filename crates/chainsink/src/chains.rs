//! The chains that this build knows.

use anyhow::Result;
use chainsink_cardano::profile::Layout;
use chainsink_engine::schema::{Group, OwnPlace, Schema};
use chainsink_engine::{Identity, Stop, refuse};
use chainsink_postgres::{Reader, Target};
use itertools::Itertools;

use crate::{own, spelling};

/// The tables that a database has. They are not for adding blocks.
pub fn schema_in(reader: &Reader) -> Result<Schema> {
    schema_of(reader.chain(), reader.layout(), reader.own_places())
}

pub fn schema_of(chain: &str, layout: &str, own: &[OwnPlace]) -> Result<Schema> {
    built_in(chain, layout)?.with_own(&own::stored_in(own), own)
}

pub fn built_in(chain: &str, layout: &str) -> Result<Schema> {
    match chain {
        "bitcoin" => Ok(chainsink_bitcoin::tables::schema()),
        "cardano" => Ok(chainsink_cardano::tables::schema_in(&Layout::read(layout)?, u64::MAX)),
        "flow" => Ok(chainsink_flow::tables::schema(&chainsink_flow::EventFilter::read(layout)?)),
        "hive" => Ok(chainsink_hive::tables::schema(&chainsink_hive::Profile::read(layout)?)),
        _ => {
            refuse!("this database holds the chain {chain:?}, which this build does not know"; "upgrade chainsink")
        }
    }
}

/// What a database holds, for a command that is about to change it.
pub struct Synced {
    pub schema: Schema,
    pub identity: Identity,
    pub source: Option<String>,
    groups: Vec<String>,
}

impl Synced {
    pub fn read(target: &Target, stop: &Stop) -> Result<Self> {
        let mut reader = Reader::open(target, stop)?;
        let schema = schema_in(&reader)?;
        let (identity, groups) = (reader.identity(&schema)?, reader.groups(&schema)?);
        Ok(Self { schema, identity, groups, source: reader.source().map(str::to_owned) })
    }

    /// A group that the database has, and can be without.
    pub fn group(&self, name: &str) -> Result<&'static Group> {
        let groups = self.schema.groups();
        match groups.iter().find_position(|group| group.name == name) {
            None => refuse!(
                "there is no group {name}";
                "{}this database has {}",
                spelling::suggest(name, groups.iter().map(|group| group.name)), self.groups.join(", ")
            ),
            Some((0, _)) => refuse!(
                "every other group rests on {name}";
                "to load everything again, run chainsink sync --resync-from-genesis"
            ),
            Some((_, group)) if !group.is_in(&self.groups) => {
                refuse!("this database does not have the group {name}"; "chainsink sync --with {name} adds it")
            }
            Some((_, group)) => Ok(group),
        }
    }
}
