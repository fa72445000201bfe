//! Which chain a database holds, its stage, its cursors, and the feed of events for applications.

use anyhow::{Context, Result, anyhow};
use chainsink_engine::schema::{Event, OwnOrdinal, Profile, Schema};
use chainsink_engine::{Diverged, Horizon, Identity, Point, Stage, Stored, journal};

use crate::args;
use crate::bookkeeping::lanes::{GroupsByLane, Lane, LaneContext};
use crate::bookkeeping::once::OnceOnly;
use crate::bookkeeping::{migrate, once, own_tables};
use crate::server::connection::Connection;
use crate::server::locks;
use crate::tables::{ddl, replication};

pub const CREATE: &str = "
    CREATE SCHEMA IF NOT EXISTS chainsink;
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
        rollback_done_to_slot numeric,
        layout text NOT NULL DEFAULT '{}',
        source text,
        pruned_to bigint NOT NULL DEFAULT 0,
        final_height bigint
    );
    CREATE TABLE chainsink.cursor (
        table_group text PRIMARY KEY,
        blocks bigint,
        height bigint,
        slot bigint,
        hash bytea,
        horizon bigint[],
        lane smallint NOT NULL DEFAULT 0
    );
    CREATE TABLE chainsink.journal (
        blocks bigint NOT NULL,
        height bigint NOT NULL,
        page bytea NOT NULL,
        lane smallint NOT NULL DEFAULT 0,
        PRIMARY KEY (lane, blocks)
    );
    CREATE INDEX ON chainsink.journal (lane, height, blocks);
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
pub struct Metadata {
    pub identity: Identity,
    pub groups_by_lane: GroupsByLane,
    pub profile: Profile,
    pub own: Vec<OwnOrdinal>,
    /// Whether any rows are committed.
    pub started: bool,
    pub done: OnceOnly,
}

/// The chain's name, or `None` if chainsink has never used this database. These columns are in every format.
pub fn read_chain(connection: &mut Connection) -> Result<Option<String>> {
    if !has_table(connection, "state")? {
        return Ok(None);
    }
    // A reader's snapshot may be older than the table.
    Ok(connection.all::<(String,)>("SELECT chain FROM chainsink.state", args![])?.pop().map(|(chain,)| chain))
}

/// Some of our own tables are made only when they are first needed.
pub fn has_table(connection: &mut Connection, name: &str) -> Result<bool> {
    connection.value("SELECT to_regclass('chainsink.' || $1) IS NOT NULL", args![name])
}

pub fn read(connection: &mut Connection) -> Result<Metadata> {
    let (chain, network, genesis, layout, started) = connection.one(
        "SELECT chain, network, genesis, layout, EXISTS (SELECT FROM chainsink.cursor WHERE blocks IS NOT NULL)
         FROM chainsink.state",
        args![],
    )?;
    let done = once::read(connection)?;
    let groups_by_lane = GroupsByLane::read(connection)?;
    let profile = Profile { groups: groups_by_lane.all(), layout };
    let own = own_tables::read(connection)?;
    Ok(Metadata {
        identity: Identity { chain, network, genesis },
        groups_by_lane,
        profile,
        own,
        started,
        done,
    })
}

/// Names the chain and the profile of a database that has no rows yet. Part of a transaction.
pub fn begin(
    connection: &mut Connection,
    LaneContext { schema, groups_by_lane, scope, .. }: &LaneContext<'_>,
    identity: &Identity,
    done: &OnceOnly,
) -> Result<()> {
    connection
        .run("DELETE FROM chainsink.state; DELETE FROM chainsink.cursor; DELETE FROM chainsink.journal")?;
    let (format, version) = migrate::current(schema);
    let (Identity { chain, network, genesis }, layout) = (identity, &schema.layout);
    connection.execute(
        "WITH cursors AS (INSERT INTO chainsink.cursor (table_group) SELECT unnest($6::text[]))
         INSERT INTO chainsink.state (format, schema_version, chain, network, genesis, resync_done, layout)
         VALUES ($1, $2, $3, $4, $5, false, $7)",
        args![format, version, chain, network, genesis, &groups_by_lane.main, layout],
    )?;
    for column in schema.dependent_columns().filter(|column| column.is_required) {
        locks::run_ddl(connection, &ddl::require(column, scope.has(column.needs)))?;
    }
    own_tables::begin(connection, schema)?;
    replication::give_identities(connection, schema)?;
    once::note(connection, done)
}

pub fn pruned_to(connection: &mut Connection, lane: Lane) -> Result<u64> {
    Ok(connection.value::<i64>(&format!("SELECT pruned_to FROM {}", lane.table("state")), args![])? as u64)
}

pub fn note_pruned_to(connection: &mut Connection, lane: Lane, blocks: u64) -> Result<()> {
    let sql = format!("UPDATE {} SET pruned_to = $1 WHERE pruned_to < $1", lane.table("state"));
    connection.execute(&sql, args![blocks as i64]).map(drop)
}

/// Notes the schema's layout, and brings the stored rows in line if it has changed.
pub fn note_layout(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let sql = "UPDATE chainsink.state SET layout = $1 WHERE layout <> $1";
    if connection.execute(sql, args![&schema.layout])? > 0 {
        connection.run_at(schema, &Event::LayoutChanged)?;
    }
    Ok(())
}

pub fn set_stage(connection: &mut Connection, stage: Stage) -> Result<()> {
    let name = STAGES.iter().find(|(known, _)| *known == stage).map(|(_, name)| *name);
    connection.execute("UPDATE chainsink.state SET stage = $1", args![name]).map(drop)
}

pub fn note_source(connection: &mut Connection, source: &str) -> Result<()> {
    let sql = "UPDATE chainsink.state SET source = $1 WHERE source IS DISTINCT FROM $1";
    connection.execute(sql, args![source]).map(drop)
}

pub fn note_node_height(connection: &mut Connection, height: Option<u64>) -> Result<()> {
    let sql = "UPDATE chainsink.state SET node_height = $1 WHERE node_height IS DISTINCT FROM $1";
    connection.execute(sql, args![height.map(u64::cast_signed)]).map(drop)
}

/// The age of the last block in seconds, as part of a transaction. `None` if it has no time, or its table is locked.
pub fn tip_age(connection: &mut Connection, schema: &Schema) -> Result<Option<i64>> {
    let sql =
        format!("SELECT extract(epoch FROM (now() AT TIME ZONE 'UTC') - ({}))::bigint", schema.tip_time);
    Ok(locks::unless_locked(connection, |connection| connection.value(&sql, args![]))?.flatten())
}

/// A back-fill is always loading: it never looks keys up in the tables, which are ahead of it.
pub fn stored(connection: &mut Connection, lane: Lane) -> Result<Option<Stored>> {
    type Row = (i64, Option<[i64; 4]>, String, i64, Option<Vec<u8>>);
    let [state, cursor, journal] = ["state", "cursor", "journal"].map(|name| lane.table(name));
    let sql = format!(
        "SELECT c.blocks, c.horizon, m.stage, m.pruned_to,
             (SELECT page FROM {journal} j WHERE j.lane = c.lane AND j.blocks = c.blocks)
         FROM {state} m, {cursor} c WHERE c.lane = $1 AND c.blocks IS NOT NULL LIMIT 1"
    );
    let mut cursors: Vec<Row> = connection.all(&sql, args![lane as i16])?;
    let Some((blocks, horizon, stage, pruned_to, page)) = cursors.pop() else { return Ok(None) };
    let position = journal::last_position(&page.unwrap_or_default(), blocks as u64)?;
    let horizon = horizon.map(|numbers| {
        let [blocks, first_output, next_output, next_spender] = numbers.map(i64::cast_unsigned);
        Horizon { blocks, first_output, next_output, next_spender }
    });
    let (stage, _) = STAGES
        .into_iter()
        .find(|(_, name)| *name == stage)
        .context("chainsink.state has an unknown stage")?;
    let stage = if lane == Lane::Main { stage } else { Stage::Loading };
    Ok(Some(Stored { position, horizon, stage, pruned_to: pruned_to as u64 }))
}

/// How many blocks lead to a tip, and the tip.
pub type Cursor = (u64, Option<Point>);

/// Moves the cursors of a lane's groups, but only from where the caller expects it.
pub fn move_cursor(
    connection: &mut Connection,
    lane: Lane,
    from: Option<Cursor>,
    (blocks, tip): Cursor,
    horizon: Option<Horizon>,
) -> Result<()> {
    let horizon =
        horizon.map(|h| [h.blocks, h.first_output, h.next_output, h.next_spender].map(u64::cast_signed));
    let moved = connection.execute(
        &format!(
            "UPDATE {} SET blocks = $3, height = $4, slot = $5, hash = $6, horizon = $7
             WHERE lane = $8 AND (blocks, hash) IS NOT DISTINCT FROM ($1, $2)",
            lane.table("cursor")
        ),
        args![
            from.map(|(blocks, _)| blocks as i64),
            from.and_then(|(_, tip)| tip).map(|tip| tip.id().to_vec()),
            blocks as i64,
            tip.map(|tip| tip.height as i64),
            tip.map(|tip| tip.slot as i64),
            tip.as_ref().map(Point::id),
            horizon,
            lane as i16,
        ],
    )?;
    match (moved, lane) {
        (0, Lane::Main) => Err(anyhow!("something else has moved the cursor in chainsink.cursor")),
        (0, _) => Err(anyhow!("a rollback has moved the back-fill's cursor").context(Diverged)),
        _ => Ok(()),
    }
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
            tip.as_ref().map(Point::id),
        ],
    )?;
    Ok(())
}
