//! Chains in which each block has one transaction, with one link.

use std::sync::LazyLock;

use chainsink_testkit::cardano::{
    Block, BlockPlan, Cbor, Era, Hash32, Network, TxParts, blake2b_256, genesis_tx_id,
};

const ADDRESS: [u8; 29] = [0x60; 29];
const ACCOUNT: [u8; 29] = [0xe0; 29];
const FUNDS: u64 = 1_000_000_000_000;
/// What each transaction leaves for its fee and its deposit.
const COST: u64 = 501_000_000;

pub static NETWORK: LazyLock<Network> = LazyLock::new(|| Network {
    first_epochs: Era::ALL.map(|_| 0),
    ..Network::devnet(vec![(ADDRESS.to_vec(), FUNDS)])
});

#[derive(Clone, Copy)]
pub enum Role {
    /// With a byte that tells pools apart.
    Pool(u8),
    DRep,
    Proposal,
    Resignation,
    /// A proposal of a constitution, with the same link for both.
    Constitution,
}

#[derive(Clone)]
pub struct Link {
    pub role: Role,
    pub url: String,
    pub hash: Hash32,
}

impl Role {
    pub fn link(self, url: impl Into<String>, document: &[u8]) -> Link {
        Link { role: self, url: url.into(), hash: blake2b_256(document) }
    }
}

impl Link {
    fn write_field<'c>(&self, c: &'c mut Cbor) -> &'c mut Cbor {
        let anchor = &Cbor::encode(|c| c.array(2).text(&self.url).bytes(&self.hash));
        let key = &Cbor::encode(|c| c.array(2).label(0).bytes(&[1; 28]));
        let proposal = &Cbor::encode(|c| c.label(20).array(1).array(4).uint(1_000u64).bytes(&ACCOUNT));
        match self.role {
            Role::Pool(pool) => {
                c.label(4).array(1).array(10).label(3).bytes(&[pool; 28]).bytes(&[pool; 32]);
                c.uint(0u8).uint(0u8).ratio(1, 100).bytes(&ACCOUNT).array(0).array(0).raw(anchor)
            }
            Role::DRep => c.label(4).array(1).array(3).label(18).raw(key).raw(anchor),
            Role::Resignation => c.label(4).array(1).array(3).label(15).raw(key).raw(anchor),
            Role::Proposal => c.raw(proposal).array(1).label(6).raw(anchor),
            Role::Constitution => {
                c.raw(proposal).array(3).label(5).null().array(2).raw(anchor).null().raw(anchor)
            }
        }
    }
}

/// Two lists that begin alike give chains that begin alike.
pub fn chain(links: &[Link]) -> Vec<Block> {
    let (mut blocks, mut spent) = (Vec::<Block>::new(), genesis_tx_id(&ADDRESS));
    for (link, number) in links.iter().zip(1..) {
        let tx = TxParts::unsigned(Cbor::encode(|c| {
            c.map(4).label(0).array(1).array(2).bytes(&spent).uint(0u8);
            c.label(1).array(1).array(2).bytes(&ADDRESS).uint(FUNDS - number * COST);
            link.write_field(c.label(2).uint(1_000_000u64))
        }));
        spent = tx.id();
        blocks
            .push(BlockPlan::new(Era::Conway, blocks.last().map(Block::tip), number).forge(&NETWORK, &[tx]));
    }
    blocks
}
