//! `chainsink reset`: removes all that chainsink made in a database, whichever network it holds.

use anyhow::Result;
use chainsink_engine::schema::{Event, Schema, SqlType};
use chainsink_engine::{Identity, Stop};
use itertools::Itertools;

use crate::args;
use crate::bookkeeping::metadata::Metadata;
use crate::bookkeeping::{metadata, migrate};
use crate::database::SNAPSHOT_NAMESPACE;
use crate::draft::DraftFolder;
use crate::groups::rebuild;
use crate::server::connection::Connection;
use crate::server::errors::HAS_DEPENDENTS;
use crate::server::pool::{Attempt, Pool};
use crate::server::target::Target;
use crate::tables::ddl::quote;
use crate::tables::removal::{Confirm, Removal};
use crate::tables::{removal, replication};

/// The comment on a type of ours that stays because a user's column has it. The next load takes it over.
pub const LEFT_BEHIND: &str = "left by chainsink reset";

/// Holds the database against other writers, from before the user is asked.
pub struct Reset {
    pool: Pool,
    metadata: Option<Metadata>,
    pub has_part_of_snapshot: bool,
    pub database_bytes: u64,
}

impl Reset {
    pub fn open(target: &Target, stop: &Stop) -> Result<Self> {
        // Opening a pool would create a database that is missing.
        let mut connection = target.connect(stop)?;
        let database_bytes =
            connection.value::<i64>("SELECT pg_database_size(current_database())", args![])? as u64;
        drop(connection);
        let pool = Pool::open(target, "public", 1, Attempt::First, stop)?;
        let mut connection = pool.lease()?;
        let metadata =
            metadata::read_chain(&mut connection)?.map(|_| metadata::read(&mut connection)).transpose()?;
        let has_part_of_snapshot =
            connection.value("SELECT to_regnamespace($1) IS NOT NULL", args![SNAPSHOT_NAMESPACE])?;
        drop(connection);
        Ok(Self { pool, metadata, has_part_of_snapshot, database_bytes })
    }

    /// What the database holds, and in which layout.
    pub fn held(&self) -> Option<(&Identity, &str)> {
        self.metadata.as_ref().map(|metadata| (&metadata.identity, metadata.profile.layout.as_str()))
    }

    /// Whether a load has got anywhere.
    pub fn has_blocks(&self) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM chainsink.cursor WHERE hash IS NOT NULL)";
        Ok(self.has_part_of_snapshot
            || (self.metadata.is_some() && self.pool.lease()?.value(sql, args![])?))
    }

    /// `schema` is the chain's in the [held](Self::held) layout. It needs no declaration of a program's own tables.
    /// A draft goes last, since it is of no use without the tables.
    pub fn run(
        self,
        schema: Option<&Schema>,
        draft: Option<&DraftFolder>,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let mut drops = Vec::new();
        if let Some((schema, metadata)) = schema.zip(self.metadata.as_ref()) {
            // A newer release may have made objects that this one does not know of.
            migrate::pending(&mut *self.pool.lease()?, schema)?;
            self.pool.enter(schema.namespace)?;
            drops = drop_statements(schema, metadata);
        }
        let removal = Removal::plan(&self.pool, &drops, confirm)?;
        self.pool.in_transaction(|connection| {
            removal.run(connection)?;
            rebuild::discard(connection)?;
            connection.run(&format!("DROP SCHEMA IF EXISTS {SNAPSHOT_NAMESPACE} CASCADE"))?;
            let Some(schema) = schema else { return Ok(()) };
            drop_types_and_namespaces(connection, schema)
        })?;
        draft.map_or(Ok(()), |draft| draft.discard(&mut *self.pool.lease()?))
    }
}

fn drop_statements(schema: &Schema, metadata: &Metadata) -> Vec<String> {
    let own_tables = metadata.own.iter().filter_map(|own| own.names.as_ref());
    let with_trigger = schema.tables.iter().filter(|table| !table.generated.is_empty());
    let bookkeeping = ["state", "cursor", "journal", "event", "own_table", "rollback_done"];
    let mut drops = Vec::from_iter(removal::drop_views(schema));
    drops.extend(schema.sql_at(&Event::Resetting));
    drops.extend(own_tables.map(|(name, _)| format!("DROP TABLE IF EXISTS {}", quote(name))));
    drops.push(removal::drop_tables(schema));
    drops.extend(
        with_trigger.map(|table| format!("DROP FUNCTION IF EXISTS {}", replication::trigger_function(table))),
    );
    drops.push(format!(
        "DROP TABLE IF EXISTS {}",
        bookkeeping.map(|name| format!("chainsink.{name}")).join(", ")
    ));
    drops
}

/// Those that the user's own objects need stay.
fn drop_types_and_namespaces(connection: &mut Connection, schema: &Schema) -> Result<()> {
    for sql in schema.custom_types().into_iter().rev() {
        let kind = if matches!(sql, SqlType::Domain { .. }) { "DOMAIN" } else { "TYPE" };
        let name = format!("{kind} {}.{sql}", quote(schema.namespace));
        if !drop_unless_used(connection, &name.replacen(' ', " IF EXISTS ", 1))? {
            connection.run(&format!("COMMENT ON {name} IS '{LEFT_BEHIND}'"))?;
        }
    }
    let namespaces = [schema.view_namespace, schema.namespace, "chainsink"];
    for namespace in namespaces.into_iter().unique().filter(|name| *name != "public") {
        drop_unless_used(connection, &format!("SCHEMA IF EXISTS {}", quote(namespace)))?;
    }
    Ok(())
}

/// Says whether the object is gone.
fn drop_unless_used(connection: &mut Connection, object: &str) -> Result<bool> {
    let is_used =
        connection.run_expecting(&format!("SAVEPOINT trial; DROP {object}"), HAS_DEPENDENTS)?.is_some();
    connection.run(if is_used { "ROLLBACK TO trial; RELEASE trial" } else { "RELEASE trial" })?;
    Ok(!is_used)
}
