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
                "to load everything again, run chainsink reset, or sync with --resync-from-genesis"
            ),
            Some((_, group)) if !group.is_in(&self.groups) => {
                refuse!("this database does not have the group {name}"; "chainsink sync --with {name} adds it")
            }
            Some((_, group)) => Ok(group),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_schema_references_are_up_to_date() {
        const DIFFERENCES: &str = " See also the [differences from cardano-db-sync](coming-from-db-sync.md#differences-in-the-data).";
        let with_every_table = chainsink_hive::Profile { prune_blocks: Some(1), ..Default::default() };
        for (name, file, schema, more) in [
            ("Cardano", "schema", chainsink_cardano::tables::schema(), DIFFERENCES),
            ("Bitcoin", "bitcoin-schema", chainsink_bitcoin::tables::schema(), ""),
            ("Hive", "hive-schema", chainsink_hive::tables::schema(&with_every_table), ""),
            ("Flow", "flow-schema", chainsink_flow::tables::schema(&Default::default()), ""),
        ] {
            let mut page = format!(
                "# {name}'s schema\n\nGenerated from the declarations in `crates/{}/src/tables`. An arrow names the \
                 table whose ids a column holds.{more}\n",
                name.to_lowercase()
            );
            schema.write_reference(&mut page).unwrap();
            let path = format!("{}/../../docs/{file}.md", env!("CARGO_MANIFEST_DIR"));
            if std::env::var_os("UPDATE_DOCS").is_some() {
                std::fs::write(&path, &page).unwrap();
            }
            assert!(std::fs::read_to_string(path).unwrap() == page, "run this test with UPDATE_DOCS=1");
        }
    }
}
