//! Our own bookkeeping, in the schema `chainsink`: which chain this is, the cursors and the journal.

use anyhow::{Context, Result, ensure};
use chainsink_engine::{Batch, Horizon, Identity, Point, Stored, journal};

use crate::connection::{Connection, args};

/// The version of all that is stored: these tables, the journal's pages, and the chains' tables.
pub const FORMAT: i32 = 1;

pub const CREATE: &str = "
    CREATE SCHEMA chainsink;
    CREATE TABLE chainsink.meta (
        singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
        format integer NOT NULL,
        chain text NOT NULL,
        network text NOT NULL,
        genesis bytea NOT NULL,
        indexed boolean NOT NULL DEFAULT false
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
        slot bigint NOT NULL,
        page bytea NOT NULL
    );
    CREATE INDEX ON chainsink.journal (height, blocks);
    CREATE INDEX ON chainsink.journal (slot, blocks)";

/// What a database says of itself.
pub struct Books {
    pub identity: Identity,
    pub groups: Vec<String>,
    /// Whether any rows are committed.
    pub started: bool,
}

/// `None` if chainsink has never used this database.
pub fn read_format(connection: &mut Connection) -> Result<Option<i32>> {
    match connection.one("SELECT to_regclass('chainsink.meta') IS NOT NULL", args![])? {
        (true,) => Ok(Some(connection.one::<(i32,)>("SELECT format FROM chainsink.meta", args![])?.0)),
        (false,) => Ok(None),
    }
}

pub fn read(connection: &mut Connection) -> Result<Books> {
    let (chain, network, genesis, groups, started) = connection.one(
        "SELECT chain, network, genesis, array(SELECT table_group FROM chainsink.cursor ORDER BY 1),
             EXISTS (SELECT FROM chainsink.cursor WHERE blocks IS NOT NULL)
         FROM chainsink.meta",
        args![],
    )?;
    Ok(Books { identity: Identity { chain, network, genesis }, groups, started })
}

/// Names the chain and the groups of a database that has no rows yet.
pub fn begin(connection: &mut Connection, identity: &Identity, groups: &[String]) -> Result<()> {
    connection.run("DELETE FROM chainsink.meta; DELETE FROM chainsink.cursor")?;
    connection.execute(
        "WITH cursors AS (INSERT INTO chainsink.cursor (table_group) SELECT unnest($5::text[]))
         INSERT INTO chainsink.meta (format, chain, network, genesis) VALUES ($1, $2, $3, $4)",
        args![FORMAT, &identity.chain, &identity.network, identity.genesis, groups],
    )?;
    Ok(())
}

pub fn stored(connection: &mut Connection) -> Result<Option<Stored>> {
    let mut cursors: Vec<(i64, Option<[i64; 4]>, bool, Option<Vec<u8>>)> = connection.all(
        "SELECT c.blocks, c.horizon, m.indexed, j.page
         FROM chainsink.meta m, chainsink.cursor c LEFT JOIN chainsink.journal j USING (blocks)
         WHERE c.blocks IS NOT NULL LIMIT 1",
        args![],
    )?;
    let Some((blocks, horizon, indexed, page)) = cursors.pop() else { return Ok(None) };
    let last =
        journal::read(&page.unwrap_or_default(), blocks as u64)?.pop().context("the journal is empty")?;
    let horizon = horizon.map(|numbers| {
        let [blocks, first_output, next_output, next_spender] = numbers.map(i64::cast_unsigned);
        Horizon { blocks, first_output, next_output, next_spender }
    });
    Ok(Some(Stored { position: last.position, horizon, indexed }))
}

/// Adds a batch's pages. They need not wait for its turn.
pub fn write_journal(connection: &mut Connection, pages: &[journal::Page]) -> Result<()> {
    let numbers = |of: fn(&journal::Page) -> i64| pages.iter().map(of).collect::<Vec<_>>();
    connection.execute(
        "INSERT INTO chainsink.journal SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bytea[])",
        args![
            numbers(|page| page.blocks as i64),
            // Genesis comes before height 0 and slot 0.
            numbers(|page| page.tip.map_or(-1, |tip| tip.height as i64)),
            numbers(|page| page.tip.map_or(-1, |tip| tip.slot as i64)),
            pages.iter().map(|page| &page.bytes[..]).collect::<Vec<_>>(),
        ],
    )?;
    Ok(())
}

/// Moves every group's cursor, but only from where the batch expects it.
pub fn move_cursor(connection: &mut Connection, batch: &Batch) -> Result<()> {
    set_cursor(connection, batch.follows, (batch.blocks, batch.tip), batch.horizon)
}

pub fn set_cursor(
    connection: &mut Connection,
    from: Option<u64>,
    (blocks, tip): (u64, Option<Point>),
    horizon: Option<Horizon>,
) -> Result<()> {
    let horizon =
        horizon.map(|h| [h.blocks, h.first_output, h.next_output, h.next_spender].map(u64::cast_signed));
    let moved = connection.execute(
        "UPDATE chainsink.cursor SET blocks = $2, height = $3, slot = $4, hash = $5, horizon = $6
         WHERE blocks IS NOT DISTINCT FROM $1",
        args![
            from.map(u64::cast_signed),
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
