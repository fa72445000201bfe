//! Our own bookkeeping, in the schema `chainsink`: which chain this is, the cursors, the journal and the events.

use anyhow::{Context, Result, ensure};
use chainsink_engine::schema::Schema;
use chainsink_engine::{Horizon, Identity, Point, Stage, Stored, journal, refuse};

use crate::connection::{Connection, args};

/// SQL that takes these tables from each format to the next, starting at format 1.
const MIGRATIONS: &[&str] = &[];

pub const CREATE: &str = "
    CREATE SCHEMA chainsink;
    CREATE TABLE chainsink.state (
        singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
        format integer NOT NULL,
        schema_version integer NOT NULL,
        chain text NOT NULL,
        network text NOT NULL,
        genesis bytea NOT NULL,
        stage text NOT NULL DEFAULT 'loading',
        node_height bigint,
        resync_done boolean NOT NULL,
        rollback_done_to_slot numeric
    );
    CREATE TABLE chainsink.cursor (
        table_group text PRIMARY KEY,
        blocks bigint,
        height bigint,
        slot bigint,
        hash bytea,
        horizon bigint[]
    );
    CREATE TABLE chainsink.journal (
        blocks bigint PRIMARY KEY,
        height bigint NOT NULL,
        page bytea NOT NULL
    );
    CREATE INDEX ON chainsink.journal (height, blocks);
    CREATE TABLE chainsink.event (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        kind text NOT NULL,
        first_height bigint,
        height bigint,
        slot bigint,
        hash bytea,
        at timestamptz NOT NULL DEFAULT clock_timestamp()
    )";

const STAGES: [(Stage, &str); 3] =
    [(Stage::Loading, "loading"), (Stage::Indexing, "indexing"), (Stage::Ready, "ready")];

/// What a database says of itself.
pub struct Books {
    pub identity: Identity,
    pub groups: Vec<String>,
    /// Whether any rows are committed.
    pub started: bool,
    pub done: Requests,
}

/// Flags that destroy data. They are noted when they act, so that one left in a service file acts once.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Requests {
    pub resync: bool,
    pub rollback_to_slot: Option<u64>,
}

/// The chain's name, or `None` if chainsink has never used this database. These columns are in every format.
pub fn read_chain(connection: &mut Connection) -> Result<Option<String>> {
    match connection.one("SELECT to_regclass('chainsink.state') IS NOT NULL", args![])? {
        (true,) => Ok(Some(connection.one::<(String,)>("SELECT chain FROM chainsink.state", args![])?.0)),
        (false,) => Ok(None),
    }
}

/// The SQL that brings the database up to this release, which is empty if it is there already.
pub fn pending_migrations(connection: &mut Connection, schema: &Schema) -> Result<Vec<&'static str>> {
    let (format, version): (i32, i32) =
        connection.one("SELECT format, schema_version FROM chainsink.state", args![])?;
    let after =
        |all: &'static [&'static str], stored: i32| all.get(usize::try_from(stored).ok()?.checked_sub(1)?..);
    let (Some(ours), Some(chains)) = (after(MIGRATIONS, format), after(schema.migrations, version)) else {
        refuse!(
            "a newer release of chainsink wrote this database (format {format}.{version}; this one knows {}.{})",
            MIGRATIONS.len() + 1, schema.migrations.len() + 1;
            "upgrade chainsink, or point --database at another database"
        );
    };
    Ok([ours, chains].concat())
}

pub fn migrate(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let steps = pending_migrations(connection, schema)?;
    if !steps.is_empty() {
        let (format, version) = (MIGRATIONS.len() + 1, schema.migrations.len() + 1);
        tracing::info!("migrating the database to format {format}.{version}");
        let noted = format!("UPDATE chainsink.state SET format = {format}, schema_version = {version}");
        connection
            .run(&format!("{};\n{noted}", steps.join(";\n")))
            .context("cannot migrate the database; it is as it was")?;
    }
    Ok(())
}

pub fn read(connection: &mut Connection) -> Result<Books> {
    let (chain, network, genesis, groups, started, resync, slot): (_, _, _, _, _, _, Option<String>) = connection.one(
        "SELECT chain, network, genesis, array(SELECT table_group FROM chainsink.cursor ORDER BY 1),
             EXISTS (SELECT FROM chainsink.cursor WHERE blocks IS NOT NULL), resync_done, rollback_done_to_slot::text
         FROM chainsink.state",
        args![],
    )?;
    let done = Requests { resync, rollback_to_slot: slot.and_then(|slot| slot.parse().ok()) };
    Ok(Books { identity: Identity { chain, network, genesis }, groups, started, done })
}

/// Names the chain and the groups of a database that has no rows yet.
pub fn begin(
    connection: &mut Connection,
    schema: &Schema,
    identity: &Identity,
    groups: &[String],
    done: Requests,
) -> Result<()> {
    connection
        .run("DELETE FROM chainsink.state; DELETE FROM chainsink.cursor; TRUNCATE chainsink.journal")?;
    let (format, version) = (MIGRATIONS.len() as i32 + 1, schema.migrations.len() as i32 + 1);
    connection.execute(
        "WITH cursors AS (INSERT INTO chainsink.cursor (table_group) SELECT unnest($6::text[]))
         INSERT INTO chainsink.state (format, schema_version, chain, network, genesis, resync_done)
         VALUES ($1, $2, $3, $4, $5, false)",
        args![format, version, &identity.chain, &identity.network, identity.genesis, groups],
    )?;
    note_done(connection, done)
}

pub fn note_done(connection: &mut Connection, done: Requests) -> Result<()> {
    let slot = done.rollback_to_slot.map(|slot| slot.to_string());
    let sql = "UPDATE chainsink.state SET resync_done = $1, rollback_done_to_slot = $2::text::numeric";
    connection.execute(sql, args![done.resync, slot]).map(drop)
}

pub fn set_stage(connection: &mut Connection, stage: Stage) -> Result<()> {
    let name = STAGES.iter().find(|(known, _)| *known == stage).map(|(_, name)| *name);
    connection.execute("UPDATE chainsink.state SET stage = $1", args![name]).map(drop)
}

pub fn note_node_height(connection: &mut Connection, height: Option<u64>) -> Result<()> {
    let sql = "UPDATE chainsink.state SET node_height = $1 WHERE node_height IS DISTINCT FROM $1";
    connection.execute(sql, args![height.map(u64::cast_signed)]).map(drop)
}

pub fn stored(connection: &mut Connection) -> Result<Option<Stored>> {
    type Row = (i64, Option<[i64; 4]>, String, Option<Vec<u8>>);
    let mut cursors: Vec<Row> = connection.all(
        "SELECT c.blocks, c.horizon, m.stage, (SELECT page FROM chainsink.journal j WHERE j.blocks = c.blocks)
         FROM chainsink.state m, chainsink.cursor c WHERE c.blocks IS NOT NULL LIMIT 1",
        args![],
    )?;
    let Some((blocks, horizon, stage, page)) = cursors.pop() else { return Ok(None) };
    let position = journal::last_position(&page.unwrap_or_default(), blocks as u64)?;
    let horizon = horizon.map(|numbers| {
        let [blocks, first_output, next_output, next_spender] = numbers.map(i64::cast_unsigned);
        Horizon { blocks, first_output, next_output, next_spender }
    });
    let (stage, _) = STAGES
        .into_iter()
        .find(|(_, name)| *name == stage)
        .context("chainsink.state has an unknown stage")?;
    Ok(Some(Stored { position, horizon, stage }))
}

/// Adds pages. A batch's need not wait for its turn.
pub fn write_journal(connection: &mut Connection, pages: &[journal::Page]) -> Result<()> {
    let numbers = |of: fn(&journal::Page) -> i64| pages.iter().map(of).collect::<Vec<_>>();
    connection.execute(
        "INSERT INTO chainsink.journal SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[])",
        args![
            numbers(|page| page.blocks as i64),
            // Genesis comes before height 0.
            numbers(|page| page.tip.map_or(-1, |tip| tip.height as i64)),
            pages.iter().map(|page| &page.bytes[..]).collect::<Vec<_>>(),
        ],
    )?;
    Ok(())
}

/// How many blocks lead to a tip, and the tip.
pub type Cursor = (u64, Option<Point>);

/// Moves every group's cursor, but only from where the caller expects it.
pub fn move_cursor(
    connection: &mut Connection,
    from: Option<Cursor>,
    (blocks, tip): Cursor,
    horizon: Option<Horizon>,
) -> Result<()> {
    let horizon =
        horizon.map(|h| [h.blocks, h.first_output, h.next_output, h.next_spender].map(u64::cast_signed));
    let moved = connection.execute(
        "UPDATE chainsink.cursor SET blocks = $3, height = $4, slot = $5, hash = $6, horizon = $7
         WHERE (blocks, hash) IS NOT DISTINCT FROM ($1, $2)",
        args![
            from.map(|(blocks, _)| blocks as i64),
            from.and_then(|(_, tip)| tip).map(|tip| tip.hash),
            blocks as i64,
            tip.map(|tip| tip.height as i64),
            tip.map(|tip| tip.slot as i64),
            tip.map(|tip| tip.hash),
            horizon,
        ],
    )?;
    ensure!(moved > 0, "something else has moved the cursor in chainsink.cursor");
    Ok(())
}

/// Tells applications of the new tip: that blocks from `first` were added, or else of a rollback. Events are
/// numbered at the writer's turn, so their ids rise in the order in which they commit.
pub fn add_event(connection: &mut Connection, first: Option<Point>, tip: Option<Point>) -> Result<()> {
    connection.execute(
        "WITH added AS (
             INSERT INTO chainsink.event (kind, first_height, height, slot, hash) VALUES ($1, $2, $3, $4, $5)
             RETURNING id, kind, first_height, height, slot, encode(hash, 'hex') AS hash
         ) SELECT pg_notify('chainsink', to_json(added)::text) FROM added",
        args![
            if first.is_some() { "block" } else { "rollback" },
            first.map(|first| first.height as i64),
            tip.map(|tip| tip.height as i64),
            tip.map(|tip| tip.slot as i64),
            tip.map(|tip| tip.hash),
        ],
    )?;
    Ok(())
}
