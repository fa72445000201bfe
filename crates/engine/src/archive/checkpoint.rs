//! What an archive's rows cannot give back: the keys, and the part of the chain's state that is too large for
//! the journal. Blocks between the last checkpoint and the archive's end are applied again without writing.

use std::io::{Read, Write};

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use tracing::{info, warn};

use super::Archive;
use crate::keys::{KeySpace, KeyStore, Part};
use crate::load::Resolver;
use crate::schema::Schema;
use crate::{Chain, Phase, Position, Rows, Syncer, WithHint, describe, name_of};

/// Each key space's first table, and the forms of its parts.
fn meaning(schema: &Schema) -> String {
    let forms = |parts: &[Part]| parts.iter().map(|part| format!("{part:?}")[..2].to_owned()).join("");
    let table = |space: &KeySpace| space.from.split_whitespace().next().unwrap_or_default();
    let spaces = schema.key_spaces.iter();
    spaces.map(|space| format!("{} {} {};", table(space), forms(space.key), forms(space.value))).join("")
}

pub fn write_checkpoint(
    schema: &Schema,
    saved: &[u8],
    keys: &mut KeyStore<'_>,
    out: &mut dyn Write,
) -> Result<()> {
    for part in [meaning(schema).as_bytes(), saved] {
        out.write_all(&(part.len() as u64).to_le_bytes())?;
        out.write_all(part)?;
    }
    keys.save(out)
}

fn read_part(input: &mut dyn Read) -> Result<Vec<u8>> {
    let (mut length, mut part) = ([0; 8], Vec::new());
    input.read_exact(&mut length)?;
    input.take(u64::from_le_bytes(length)).read_to_end(&mut part)?;
    Ok(part)
}

fn state_at<C: Chain>(position: &Position) -> Result<C::State> {
    crate::decode_state(&position.state)
}

fn read<'a, C: Chain>(
    syncer: &Syncer<'a, C>,
    position: Position,
    input: &mut dyn Read,
) -> Result<Resolver<'a, C>> {
    let schema = syncer.chain.schema();
    // A snapshot's has only the chain's own key spaces, which come first.
    ensure!(meaning(schema).as_bytes().starts_with(&read_part(input)?), "it is of a release with other keys");
    let saved = read_part(input)?;
    let mut keys = KeyStore::new(schema, syncer.budget, None);
    keys.restore(input, syncer.progress)?;
    // The checksum is at the end.
    ensure!(input.read(&mut [0])? == 0, "it is too long");
    let mut state = state_at::<C>(&position)?;
    syncer.chain.restore(&mut state, &saved)?;
    Ok(Resolver { rows: Rows::new(schema, syncer.sink, keys, Some(position)), state })
}

fn start<'a, C: Chain>(syncer: &Syncer<'a, C>, stored: Option<Position>) -> Result<Resolver<'a, C>> {
    let schema = syncer.chain.schema();
    let mut rows = Rows::new(schema, syncer.sink, KeyStore::new(schema, syncer.budget, None), None);
    rows.replay_to = stored;
    let state = syncer.chain.genesis(&mut rows);
    let state = rows.checked(state)?;
    rows.end_block(None, &state, 0)?;
    Ok(Resolver { rows, state })
}

/// Picks up at the checkpoint, or at genesis if there is none of any use.
pub fn resume<'a, C: Chain>(syncer: &Syncer<'a, C>, archive: &dyn Archive) -> Result<Resolver<'a, C>> {
    let Some(stored) = archive.stored()?.map(|stored| stored.position) else {
        info!("starting a fresh load from genesis");
        return start(syncer, None);
    };
    info!("the files end at {}: going on with what is new", name_of(stored.tip));
    syncer.progress.start_at(stored.tip);
    let (schema, state) = (syncer.chain.schema(), state_at::<C>(&stored)?);
    if schema.key_spaces.is_empty() && syncer.chain.save(&state)?.is_empty() {
        // The position is all that this chain needs.
        let keys = KeyStore::new(schema, syncer.budget, None);
        return Ok(Resolver { rows: Rows::new(schema, syncer.sink, keys, Some(stored)), state });
    }
    syncer.progress.begin(Phase::ReadingKeys, 0);
    let resolver = match archive.checkpoint()?.map(|(at, mut input)| read(syncer, at, &mut input)) {
        Some(Ok(mut resolver)) => {
            resolver.rows.replay_to = Some(stored).filter(|end| end.blocks > resolver.rows.position.blocks);
            resolver
        }
        // There is no way from genesis to a snapshot's ids.
        failed if archive.began_with_import() => {
            let error = failed.and_then(Result::err).unwrap_or(anyhow!("it is missing"));
            return Err(error.context("cannot read the checkpoint"))
                .hint("restore the folder _chainsink, or load the snapshot into a new folder");
        }
        Some(Err(error)) => {
            warn!("cannot use the checkpoint: {}", describe(&error));
            start(syncer, Some(stored))?
        }
        None => start(syncer, Some(stored))?,
    };
    if resolver.rows.replay_to.is_some() {
        info!("the blocks after {} are read again for their keys", name_of(resolver.rows.position.tip));
    }
    Ok(resolver)
}
