//! What the command line needs to know of a chain.

use anyhow::Result;
use chainsink_engine::schema::{Group, OwnOrdinal, Schema};
use chainsink_engine::{Chain, Identity, Stop, refuse};
use chainsink_postgres::{Reader, Summary, Target};
use clap::{ArgMatches, Parser};
use itertools::Itertools;

use crate::program::Program;
use crate::run::Run;
use crate::spelling;
use crate::sync::SyncArgs;
use crate::sync::job::Job;

/// The flags of `chainsink sync NAME`, and all else that the command line must know of a chain. The command's name is
/// the one that clap derives, and must be the chain's [`Identity::chain`].
pub trait ChainCommand: Parser {
    type Chain: Chain + 'static;

    /// The tables of a database that remembers this [layout](Schema::layout). `{}` is the default one. It serves the
    /// commands that add no blocks, such as `status` and `rollback`.
    fn schema(layout: &str) -> Result<Schema>;

    /// Opens the sources that the flags name, and finds out which network they have.
    fn job(&self, sync: &SyncArgs, run: &mut Run<'_>) -> Result<Job<Self::Chain>>;

    /// What `status` shows of the stored [`Chain::State`].
    fn report(_state: &[u8]) -> Result<Option<GroupReport>> {
        Ok(None)
    }

    /// What `verify` prints besides the digests.
    fn summary() -> Option<Summary> {
        None
    }
}

/// How a group is doing, as text and as JSON.
pub struct GroupReport {
    pub group: &'static Group,
    pub lines: Vec<String>,
    pub json: serde_json::Value,
}

/// A [`ChainCommand`] without its type.
pub(crate) struct ChainEntry {
    pub definition: clap::Command,
    pub schema: fn(&str) -> Result<Schema>,
    pub sync: fn(&ArgMatches, &SyncArgs, &mut Run<'_>) -> Result<()>,
    report: fn(&[u8]) -> Result<Option<GroupReport>>,
    pub summary: fn() -> Option<Summary>,
}

impl ChainEntry {
    pub fn of<C: ChainCommand>() -> Self {
        Self {
            definition: C::command(),
            schema: C::schema,
            sync: |matches, sync, run| C::from_arg_matches(matches)?.job(sync, run)?.sync(sync, run),
            report: C::report,
            summary: C::summary,
        }
    }
}

impl Program {
    pub(crate) fn find_chain(&self, name: &str) -> Result<&ChainEntry> {
        match self.chains.iter().find(|chain| chain.definition.get_name() == name) {
            Some(chain) => Ok(chain),
            None => {
                refuse!("this database holds the chain {name:?}, which this build does not know"; "upgrade chainsink")
            }
        }
    }

    /// A chain's tables, without those that the program adds.
    pub(crate) fn built_in_schema(&self, chain: &str, layout: &str) -> Result<Schema> {
        (self.find_chain(chain)?.schema)(layout)
    }

    pub(crate) fn schema_of(&self, chain: &str, layout: &str, own: &[OwnOrdinal]) -> Result<Schema> {
        self.built_in_schema(chain, layout)?.with_own(&self.own_groups_in(own), own)
    }

    /// The tables that a database has. They are not for adding blocks.
    pub(crate) fn schema_in(&self, reader: &Reader) -> Result<Schema> {
        self.schema_of(reader.chain(), reader.layout(), reader.own_ordinals())
    }

    /// The chain's report, if it is about one of these groups.
    pub(crate) fn report_on(
        &self,
        chain: &str,
        groups: &[String],
        state: Option<&[u8]>,
    ) -> Result<Option<GroupReport>> {
        let report = state.map_or(Ok(None), self.find_chain(chain)?.report)?;
        Ok(report.filter(|report| report.group.is_in(groups)))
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
    pub fn read(program: &Program, target: &Target, stop: &Stop) -> Result<Self> {
        let mut reader = Reader::open(target, stop)?;
        let schema = program.schema_in(&reader)?;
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
