//! Tables that a program adds to a chain's own. They take the same path as all others, so loading, rollback
//! and back-fill need nothing more of it than a function from a block to rows.

pub mod rows;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::apply::chain::{Chain, Detail};
use crate::apply::own_tables::rows::OwnRows;
use crate::apply::rows::Rows;
use crate::apply::spend_index::Outline;
use crate::block::{Header, Identity};
use crate::refuse;
use crate::schema::scope::Scope;
use crate::schema::{Group, OwnGroup, OwnOrdinal, Row, Schema};
use crate::sink::live::LiveSink;
use crate::source::RawBlocks;
use crate::support::error::WithHint;

/// A block in full, whatever the profile, with the ids that the chain's tables gave its rows.
pub struct Resolved<'r, 'a, C: Chain> {
    pub block: &'r C::Block<'a>,
    schema: &'r Schema,
    first_ids: &'r [u64],
}

impl<C: Chain> Resolved<'_, '_, C> {
    /// The id of the block's first row in one of the chain's tables. The others follow in the block's order.
    pub fn first_id<R: Row>(&self) -> u64 {
        self.first_ids[self.schema.ordinal_of_name(R::table().name)]
    }
}

/// Writes a block's rows. It must give the same rows for the same chain, and have no other effect.
pub type Write<C> = fn(&Resolved<'_, '_, C>, &mut OwnRows) -> Result<()>;

/// A chain and a program's own groups, if it has any.
pub struct Extended<'c, C: Chain> {
    chain: &'c C,
    schema: Schema,
    writers: Vec<(OwnGroup, Write<C>)>,
}

/// What the chain's tables need of a block, and the whole block if another function is to see it.
pub struct DecodedTwice<B>(B, Option<Box<B>>);

impl<'c, C: Chain> Extended<'c, C> {
    pub fn new(chain: &'c C, own: Vec<(OwnGroup, Write<C>)>, stored: &[OwnOrdinal]) -> Result<Self> {
        let groups = own.iter().map(|(own, _)| own.clone()).collect_vec();
        Ok(Self { chain, schema: chain.schema().clone().with_own(&groups, stored)?, writers: own })
    }

    /// The chain's `groups`, and the program's.
    pub fn groups(&self, mut groups: Vec<String>) -> Result<Vec<String>> {
        for (own, _) in &self.writers {
            if let Some(Group { name, .. }) = own.needs.iter().find(|needed| !needed.is_in(&groups)) {
                refuse!("the group {} needs {name}", own.group.name; "pass --with {name}");
            }
            groups.push(own.group.name.to_owned());
        }
        Ok(groups)
    }

    fn write(&self, block: &Resolved<'_, '_, C>, rows: &mut Rows) -> Result<()> {
        for (own, write) in &self.writers {
            if rows.scope().has(own.group) {
                let mut rows = OwnRows::new(rows, &self.schema, own);
                let written = write(block, &mut rows).hint("mend it and run again: what is committed stays");
                rows.finish()
                    .and(written)
                    .with_context(|| format!("the function of the group {} failed", own.group.name))?;
            }
        }
        Ok(())
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the chain's own method")]
impl<C: Chain> Chain for Extended<'_, C> {
    type Block<'a> = DecodedTwice<C::Block<'a>>;
    type State = C::State;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn identity(&self) -> Identity {
        self.chain.identity()
    }

    fn genesis(&self, rows: &mut Rows) -> Result<C::State> {
        self.chain.genesis(rows)
    }

    fn resume(
        &self,
        state: &mut C::State,
        earlier: Option<C::State>,
        sink: &dyn LiveSink,
        rows: &mut Rows,
    ) -> Result<()> {
        self.chain.resume(state, earlier, sink, rows)
    }

    fn save(&self, state: &C::State) -> Result<Vec<u8>> {
        self.chain.save(state)
    }

    fn restore(&self, state: &mut C::State, saved: &[u8]) -> Result<()> {
        self.chain.restore(state, saved)
    }

    fn alarm(&self, state: &C::State, scope: &Scope) -> Option<String> {
        self.chain.alarm(state, scope)
    }

    fn decode<'a>(
        &self,
        raw: &'a RawBlocks,
        detail: Detail,
        blocks: &mut Vec<Self::Block<'a>>,
    ) -> Result<()> {
        let mut plain = Vec::with_capacity(raw.ends.len());
        let decoded = self.chain.decode(raw, detail, &mut plain);
        blocks.extend(plain.into_iter().map(|block| DecodedTwice(block, None)));
        decoded
    }

    /// What a profile leaves out of a block decides the ids of the chain's rows, so one decoding cannot serve both.
    fn decode_for<'a>(
        &self,
        raw: &'a RawBlocks,
        scope: &Scope,
        blocks: &mut Vec<Self::Block<'a>>,
    ) -> Result<()> {
        let (mut plain, mut whole) = (Vec::with_capacity(raw.ends.len()), Vec::new());
        let mut decoded = self.chain.decode_for(raw, scope, &mut plain);
        if self.writers.iter().any(|(own, _)| scope.has(own.group)) {
            decoded = self.chain.decode(raw, Detail::Full, &mut whole).and(decoded);
            plain.truncate(whole.len());
        }
        let mut whole = whole.into_iter().map(Box::new);
        blocks.extend(plain.into_iter().map(|block| DecodedTwice(block, whole.next())));
        decoded
    }

    fn header(&self, block: &Self::Block<'_>) -> Header {
        self.chain.header(&block.0)
    }

    fn ends_block(&self, piece: &Self::Block<'_>) -> bool {
        self.chain.ends_block(&piece.0)
    }

    fn apply(
        &self,
        DecodedTwice(plain, whole): &Self::Block<'_>,
        state: &mut C::State,
        rows: &mut Rows,
    ) -> Result<()> {
        let Some(block) = whole else { return self.chain.apply(plain, state, rows) };
        let first_ids = &rows.next_ids().to_vec();
        self.chain.apply(plain, state, rows)?;
        self.write(&Resolved { block, schema: &self.schema, first_ids }, rows)
    }

    fn outline_genesis(&self, outline: &mut Outline) {
        self.chain.outline_genesis(outline);
    }

    fn outline(&self, block: &Self::Block<'_>, outline: &mut Outline) {
        self.chain.outline(&block.0, outline);
    }
}
