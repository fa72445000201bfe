//! The one transaction that makes a draft's files the real tables and indexes.
//!
//! A relation's files go by a number in `pg_class`. The transaction creates the indexes on the empty tables, links the
//! draft's files into the server's folder under unused numbers, and gives those numbers to the relations. `CLUSTER` does the
//! same inside the server. To write under a relation's own number would not do, since the server may have its old pages in
//! memory, and in its log.
//!
//! The files are not in the write-ahead log. A replica that replayed this transaction would thus have empty tables, and no
//! error to say so. But a base backup can be started as a replica at any later time, so it is not enough to find none now.
//! Before it commits, the transaction therefore makes the server delete a part of the log that every earlier copy would need.
//! Such a copy stops before the gap, with an error, and shows the database as it was before the load.

use std::time::Instant;

use anyhow::Result;
use chainsink_engine::Stored;
use chainsink_engine::schema::Event;
use chainsink_pages::Relation;
use itertools::Itertools;
use tracing::info;

use super::catalog::Catalog;
use super::finish::FinishedTable;
use super::links::Link;
use super::waiting::Waiting;
use super::{Draft, obstacles};
use crate::args;
use crate::bookkeeping::lanes::Lane;
use crate::bookkeeping::metadata;
use crate::server::connection::Connection;
use crate::server::locks;
use crate::tables::ddl::quote;
use crate::tables::{ddl, indexes};

/// Rolls the transaction back, for a reason that is worded to follow "since".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Obstacle(String);

fn refuse_if(obstacle: Option<String>) -> Result<()> {
    obstacle.map_or(Ok(()), |obstacle| Err(Obstacle(obstacle).into()))
}

impl Draft<'_, '_> {
    /// Returns the reason if it must not be done, in which case the database is as it was.
    pub(super) fn publish_files(
        &self,
        tables: &[FinishedTable<'_>],
        waiting: &Waiting,
        stored: &Stored,
    ) -> Result<Option<String>> {
        let (began, pool) = (Instant::now(), &self.database.pool);
        obstacles::await_free_log(self.database, self.time_spent(), self.resources.stop)?;
        let published = pool.in_transaction(|connection| {
            refuse_if(obstacles::to_bypassing_log(connection)?)?;
            // The draft is deleted as soon as this has committed.
            connection.run("SET LOCAL synchronous_commit = on")?;
            self.write_the_rest(connection, waiting, stored)?;
            let relations = self.create_indexes(connection, tables)?;
            // Nobody can log in while this is locked, so no replica can start to read the log before its gap is there.
            locks::run_ddl(connection, "LOCK TABLE pg_authid")?;
            refuse_if(obstacles::to_bypassing_log(connection)?)?;
            self.attach(connection, relations)?;
            cut_log(connection)
        });
        match published.map_err(anyhow::Error::downcast) {
            Ok(()) => info!("published the files in {:.1?}", began.elapsed()),
            Err(Ok(Obstacle(obstacle))) => return Ok(Some(obstacle)),
            Err(Err(error)) => return Err(error),
        }
        self.database.source.lock().take();
        Ok(None)
    }

    /// Writes all that is not in the draft's relations, and moves the cursor.
    fn write_the_rest(&self, connection: &mut Connection, waiting: &Waiting, stored: &Stored) -> Result<()> {
        let (context, position) = (self.database.context(), &stored.position);
        let is_drafted = |table| self.catalog.tables.iter().flatten().any(|drafted| drafted.table == table);
        let others =
            context.scope.written().iter().copied().filter(|&table| !is_drafted(table)).collect_vec();
        locks::without_queueing(connection, |connection| {
            indexes::build_early(connection, &context, &others)
        })?;
        waiting.write(connection, &context, &self.files)?;
        metadata::move_cursor(connection, Lane::Main, None, (position.blocks, position.tip), stored.horizon)?;
        metadata::set_stage(connection, stored.stage)?;
        if let Some(source) = self.database.source.lock().as_deref() {
            metadata::note_source(connection, source)?;
        }
        if let Some((first, tip)) = waiting.first_block.zip(position.tip) {
            connection.run_at(context.schema, &Event::BlocksAdded(first.height..=tip.height))?;
            metadata::add_event(connection, Some(first), Some(tip))?;
        }
        Ok(())
    }

    /// Locks the tables, and gives them their indexes. Returns the OID of each relation that has files.
    fn create_indexes(
        &self,
        connection: &mut Connection,
        tables: &[FinishedTable<'_>],
    ) -> Result<Vec<(u32, Relation)>> {
        let locks = tables.iter().map(|table| format!("LOCK TABLE {};", ddl::only(table.drafted.table)));
        locks::run_ddl(connection, &{ locks }.join(" "))?;
        refuse_if(match Catalog::read(connection, self.database)? {
            Ok(catalog) if catalog.fingerprint == self.catalog.fingerprint => None,
            Ok(_) => Some("the tables have been changed".to_owned()),
            Err(obstacle) => Some(obstacle),
        })?;
        let indexes =
            tables.iter().flat_map(|table| table.indexes.iter().map(|index| (table.drafted.table, index)));
        let indexes = indexes.collect_vec();
        connection
            .run(&indexes.iter().map(|(table, (index, _))| ddl::create_index(table, index)).join("; "))?;
        let names = indexes.iter().map(|(_, (index, _))| quote(&index.name)).collect_vec();
        let sql = "SELECT array(SELECT name::regclass::oid::int8 FROM unnest($1::text[]) AS name)";
        let oids = connection.value::<Vec<i64>>(sql, args![names])?.into_iter().map(|oid| oid as u32);
        let indexes = oids.zip(indexes.into_iter().map(|(_, (_, relation))| relation.clone()));
        Ok(tables.iter().flat_map(|table| table.storage.clone()).chain(indexes).collect())
    }

    /// Makes the draft's files those of the relations.
    ///
    /// Each relation gets a helper, which is a table without columns. The helper takes over the relation's empty files and
    /// is dropped, so that the server deletes those and forgets their pages. And the OID of the helper's row type is a
    /// number that the server has given to no file.
    fn attach(&self, connection: &mut Connection, relations: Vec<(u32, Relation)>) -> Result<()> {
        if relations.is_empty() {
            return Ok(());
        }
        let helpers = relations.iter().map(|(oid, _)| format!("chainsink.helper_{oid}")).collect_vec();
        connection.run(&helpers.iter().map(|helper| format!("CREATE TABLE {helper} ();")).join(" "))?;
        let numbers: Vec<(i64, i64)> = connection.all(
            "SELECT reltype::int8, relfilenode::int8 FROM unnest($1::text[]) WITH ORDINALITY AS helper (name, place)
             JOIN pg_class ON oid = name::regclass ORDER BY place",
            args![&helpers],
        )?;
        let oids = relations.iter().map(|(oid, _)| i64::from(*oid)).collect_vec();
        let link = |((_, relation), (number, spare_number))| Link {
            relation,
            number: number as u32,
            spare_number: spare_number as u32,
        };
        let links = relations.into_iter().zip(numbers).map(link).collect_vec();
        self.folder.link(connection, &links)?;

        let is_18: bool =
            connection.value("SELECT current_setting('server_version_num')::int >= 180000", args![])?;
        let heap_pages = "CASE relkind WHEN 'i' THEN 0 ELSE pages END";
        let frozen = if is_18 { format!(", relallfrozen = {heap_pages}") } else { String::new() };
        let column = |of: fn(&Link) -> i64| links.iter().map(of).collect_vec();
        connection.execute(
            &format!(
                "WITH files AS (
                     SELECT given.*, relfilenode AS old_number
                     FROM unnest($1::int8[], $2::text[], $3::int8[], $4::int8[], $5::int8[])
                         AS given (relation, helper, number, pages, tuples)
                     JOIN pg_class ON oid = relation::oid
                 ), helpers AS (UPDATE pg_class SET relfilenode = old_number FROM files WHERE oid = helper::regclass)
                 UPDATE pg_class SET relfilenode = number, relpages = pages, reltuples = tuples,
                     relallvisible = {heap_pages}{frozen}
                 FROM files WHERE oid = relation::oid"
            ),
            args![
                oids,
                &helpers,
                column(|link| link.number.into()),
                column(|link| link.relation.blocks.into()),
                column(|link| link.relation.rows as i64),
            ],
        )?;
        connection.run(&format!("DROP TABLE {}", helpers.join(", "))).map(drop)
    }
}

/// Has the server delete the log up to here. A checkpoint removes all segments before the one that it starts in.
fn cut_log(connection: &mut Connection) -> Result<()> {
    let segment: String = connection.value("SELECT pg_walfile_name(pg_switch_wal() - 1)", args![])?;
    connection.run("CHECKPOINT")?;
    let is_kept =
        connection.value("SELECT EXISTS (SELECT FROM pg_ls_waldir() WHERE name = $1)", args![segment])?;
    refuse_if(bool::then(is_kept, || "the server keeps its write-ahead log".to_owned()))?;
    refuse_if(obstacles::to_bypassing_log(connection)?)
}
