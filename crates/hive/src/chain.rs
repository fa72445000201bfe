//! Hive as the engine sees it.

use anyhow::Result;
use chainsink_engine::schema::Schema;
use chainsink_engine::{Chain, Detail, Header, Identity, RawBlocks, Rows, WithHint};

use crate::filter::Filter;
use crate::protocol::block::widen;
use crate::{Decoded, Genesis, Network, Profile, tables};

pub struct Hive {
    genesis: Genesis,
    pub(crate) profile: Profile,
    pub(crate) filter: Filter,
    schema: Schema,
}

impl Hive {
    pub fn new(genesis: Genesis, mut profile: Profile) -> Result<Self> {
        profile.network.get_or_insert(genesis.network);
        Ok(Self { genesis, filter: Filter::new(&profile)?, schema: tables::schema(&profile), profile })
    }

    pub fn network(&self) -> Network {
        self.profile.network.unwrap_or(self.genesis.network)
    }
}

impl Chain for Hive {
    type Block<'a> = Decoded<'a>;
    type State = ();

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn identity(&self) -> Identity {
        let (chain, network) = ("hive".to_owned(), self.network().name().to_owned());
        Identity { chain, network, genesis: widen(&self.genesis.first_block) }
    }

    fn genesis(&self, rows: &mut Rows) -> Result<()> {
        tables::operations::write_types(rows);
        Ok(())
    }

    fn decode<'a>(&self, raw: &'a RawBlocks, _: Detail, blocks: &mut Vec<Decoded<'a>>) -> Result<()> {
        for bytes in raw.iter() {
            let decoded = Decoded::new(self, bytes);
            blocks.push(decoded.hint(
                "restore the block log; if it is sound and the chain has changed, upgrade chainsink",
            )?);
        }
        Ok(())
    }

    fn header(&self, block: &Decoded<'_>) -> Header {
        block.link
    }

    fn apply(&self, block: &Decoded<'_>, (): &mut (), rows: &mut Rows) -> Result<()> {
        tables::write(self, block, rows)
    }
}
