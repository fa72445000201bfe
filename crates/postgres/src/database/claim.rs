//! Checks, before anything is written, that a database is free or already holds this chain.

use std::sync::Arc;

use anyhow::Result;
use chainsink_engine::schema::{OwnOrdinal, Profile, Schema};
use chainsink_engine::{Identity, Progress, Stop, refuse};
use itertools::Itertools;

use crate::args;
use crate::bookkeeping::metadata::Metadata;
use crate::bookkeeping::{metadata, migrate};
use crate::database::reset;
use crate::server::connection::Connection;
use crate::server::pool::{Attempt, Pool};
use crate::server::target::Target;

pub struct Settings<'a> {
    pub target: &'a Target,
    /// The most that write at once. One more holds the writer's lock, and a back-fill has as many again.
    pub connections: usize,
}

/// A database that no other writer can take, before it is known which tables it is to have.
pub struct Claim {
    pub(crate) pool: Pool,
    pub(crate) identity: Identity,
    pub(crate) metadata: Option<Metadata>,
}

impl Claim {
    /// Creates the database if it is missing, and migrates it if it is old. The schema may be of any layout.
    pub fn take(
        settings: &Settings<'_>,
        schema: &Schema,
        identity: Identity,
        attempt: Attempt,
        stop: &Stop,
    ) -> Result<Self> {
        let pool = Pool::open(settings.target, schema.namespace, settings.connections, attempt, stop)?;
        let metadata = read_metadata(&mut *pool.lease()?, schema, &identity)?;
        if let Some(metadata) = &metadata {
            check_network(metadata, schema, &identity, settings.target)?;
        }
        Ok(Self { pool, identity, metadata })
    }

    pub fn report_waits_to(&self, progress: Arc<Progress>) {
        self.pool.report_waits_to(progress);
    }

    /// What the database keeps of this network. Empty tables that were made for another do not count.
    pub fn remembered_profile(&self) -> Option<&Profile> {
        let metadata =
            self.metadata.as_ref().filter(|metadata| metadata.identity.genesis == self.identity.genesis);
        metadata.map(|metadata| &metadata.profile)
    }

    /// What the tables that are there were made for.
    pub fn profile(&self) -> Option<&Profile> {
        self.metadata.as_ref().map(|metadata| &metadata.profile)
    }

    pub fn own_ordinals(&self) -> &[OwnOrdinal] {
        self.metadata.as_ref().map_or(&[], |metadata| &metadata.own)
    }

    pub fn has_rows(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.started)
    }

    /// Whether `--resync-from-genesis` has had its one use.
    pub fn has_resynced(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.done.resync)
    }
}

fn read_metadata(
    connection: &mut Connection,
    schema: &Schema,
    identity: &Identity,
) -> Result<Option<Metadata>> {
    check_server(connection)?;
    match metadata::read_chain(connection)? {
        None => Ok(None),
        Some(chain) if chain != identity.chain => {
            refuse!("this database holds {chain}, not {}", identity.chain; "point --database at another database, or empty this one with chainsink reset")
        }
        Some(_) => migrate::run(connection, schema).and_then(|()| metadata::read(connection)).map(Some),
    }
}

fn check_network(metadata: &Metadata, schema: &Schema, identity: &Identity, target: &Target) -> Result<()> {
    let held = &metadata.identity;
    if !metadata.started || held.genesis == identity.genesis {
        return Ok(());
    }
    let other = if held.network == identity.network { " with another genesis" } else { "" };
    refuse!(
        "this database holds {}, but {} is for {}{other}", held.network, schema.flags.network, identity.network;
        "point --database at another database, or empty {target} with chainsink reset"
    )
}

fn check_server(connection: &mut Connection) -> Result<()> {
    let (encoding, read_only): (String, bool) = connection.one(
        "SELECT current_setting('server_encoding'), current_setting('transaction_read_only')::bool",
        args![],
    )?;
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        refuse!(
            "this database's encoding is {encoding}, which cannot hold all text on a chain";
            "use one made with: CREATE DATABASE name TEMPLATE template0 ENCODING 'UTF8'"
        );
    }
    if read_only {
        refuse!("this database is read-only"; "connect to the primary server, as a user who may write");
    }
    Ok(())
}

pub fn check_names_are_free(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let tables = schema.tables.iter().map(|table| table.name.to_owned());
    let indexes =
        schema.tables.iter().flat_map(|table| table.all_indexes()).map(|index| index.name.into_owned());
    let views = schema.views.iter().map(|view| view.name.to_owned());
    let types = schema.custom_types().into_iter().map(|sql| sql.to_string());
    let names: Vec<String> = tables.chain(views.clone()).chain(indexes).chain(types).collect();
    let taken: Vec<(String,)> = connection.all(
        "SELECT name FROM unnest($2::text[]) WITH ORDINALITY AS ours (name, place),
             format('%I.%I', CASE WHEN name = ANY ($3) THEN $4 ELSE $1 END, name) AS path
         WHERE (to_regclass(path) IS NOT NULL OR to_regtype(path) IS NOT NULL)
             AND obj_description(to_regtype(path), 'pg_type') IS DISTINCT FROM $5 ORDER BY place",
        args![schema.namespace, names, views.collect::<Vec<_>>(), schema.view_namespace, reset::LEFT_BEHIND],
    )?;
    if taken.is_empty() {
        return Ok(());
    }
    const WAY_OUT: &str = "point --database at a new database; this one was left untouched";
    if let Some((program, (table, column))) = schema.predecessor {
        let (theirs,) = connection.one(
            "SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass(format('%I.%I', $1, $2)) AND attname = $3)",
            args![schema.namespace, table, column],
        )?;
        if theirs {
            refuse!("this database holds the tables of {program}"; "{WAY_OUT}");
        }
    }
    let more = if taken.len() > 5 { format!(" and {} more", taken.len() - 5) } else { String::new() };
    refuse!(
        "another program uses names that chainsink needs in this database: {}{more}",
        taken.iter().take(5).map(|(name,)| name).join(", ");
        "{WAY_OUT}"
    )
}
