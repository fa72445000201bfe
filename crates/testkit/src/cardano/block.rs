//! Puts encoded transactions under a header.

use super::byron;
use super::cbor::Cbor;
use super::hash::{Hash32, blake2b_256};
use super::network::{Network, Producer, SLOTS_PER_KES_PERIOD};
use super::random::{Domain, Random};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Era {
    Byron,
    Shelley,
    Allegra,
    Mary,
    Alonzo,
    Babbage,
    Conway,
}

impl Era {
    pub const ALL: [Era; 7] =
        [Era::Byron, Era::Shelley, Era::Allegra, Era::Mary, Era::Alonzo, Era::Babbage, Era::Conway];

    /// The number in a stored block's wrapper, where 0 stands for an epoch boundary block.
    pub fn wrapper_tag(self) -> u8 {
        self as u8 + 1
    }

    /// Conway's is past the bootstrap phase, which a chain goes through only if it comes from Babbage.
    pub(super) fn protocol_major(self) -> u8 {
        [1, 2, 3, 4, 5, 7, 10][self as usize]
    }
}

/// The encoded pieces of one transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TxParts {
    pub body: Vec<u8>,
    /// The witness set; in Byron, the list of witnesses.
    pub witnesses: Vec<u8>,
    /// Ignored in Byron.
    pub auxiliary_data: Option<Vec<u8>>,
    /// Whether its scripts succeeded. Ignored before Alonzo.
    pub is_valid: bool,
}

impl TxParts {
    /// A valid transaction of Shelley or later with an empty witness set.
    pub fn unsigned(body: Vec<u8>) -> Self {
        TxParts { body, witnesses: Cbor::encode(|c| c.map(0)), auxiliary_data: None, is_valid: true }
    }

    pub fn id(&self) -> Hash32 {
        blake2b_256(&self.body)
    }
}

/// What a block needs to know of its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tip {
    pub hash: Hash32,
    pub height: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub era: Era,
    /// An epoch boundary block has the first slot of its epoch.
    pub slot: u64,
    /// An epoch boundary block has its parent's height.
    pub height: u64,
    pub hash: Hash32,
    pub is_boundary: bool,
    /// In the era wrapper, as a chunk file holds it.
    pub bytes: Vec<u8>,
}

impl Block {
    pub fn tip(&self) -> Tip {
        Tip { hash: self.hash, height: self.height }
    }
}

/// Where a block goes and who makes it.
#[derive(Clone, Copy, Debug)]
pub struct BlockPlan {
    pub era: Era,
    /// `None` for the first block after genesis.
    pub parent: Option<Tip>,
    pub slot: u64,
    pub producer: Producer,
    /// Seeds the signatures, so that blocks alike in all else get different hashes.
    pub salt: u64,
}

impl BlockPlan {
    pub fn new(era: Era, parent: Option<Tip>, slot: u64) -> Self {
        BlockPlan { era, parent, slot, producer: Producer::GenesisDelegate(0), salt: 0 }
    }

    pub fn forge(&self, network: &Network, transactions: &[TxParts]) -> Block {
        if self.era == Era::Byron {
            return byron::main_block(self, network, transactions);
        }
        let height = self.parent.map_or(0, |parent| parent.height + 1);
        let segments = body_segments(self.era, transactions);
        let header = self.header(network, height, &segments);
        let mut block = Cbor::with_capacity(3 + header.len() + body_size(&segments));
        block.array(2).label(self.era.wrapper_tag()).array(1 + segments.len());
        block.raw(&header).each(&segments, |c, segment| c.raw(segment));
        let hash = blake2b_256(&header);
        Block { era: self.era, slot: self.slot, height, hash, is_boundary: false, bytes: block.into_bytes() }
    }

    pub(super) fn signatures(&self) -> Random {
        Random::derive(self.salt, Domain::Header, self.slot)
    }

    fn header(&self, network: &Network, height: u64, segments: &[Vec<u8>]) -> Vec<u8> {
        // Babbage dropped one VRF result, and nested the certificate and the version.
        let is_praos = self.era >= Era::Babbage;
        let keys = self.producer.keys(network.seed);
        let mut random = self.signatures();
        let segment_hashes: Vec<u8> = segments.iter().flat_map(|segment| blake2b_256(segment)).collect();

        let mut header = Cbor::with_capacity(1024);
        header.array(2).array(if is_praos { 10 } else { 15 }).uint(height).uint(self.slot);
        match self.parent {
            Some(parent) => header.bytes(&parent.hash),
            None => header.null(),
        };
        header.bytes(&keys.cold).bytes(&keys.vrf);
        for _ in 0..if is_praos { 1 } else { 2 } {
            header.array(2).bytes(&random.bytes::<64>()).bytes(&random.bytes::<80>());
        }
        header.uint(body_size(segments) as u64).bytes(&blake2b_256(&segment_hashes));
        if is_praos {
            header.array(4);
        }
        let kes_period = self.slot / SLOTS_PER_KES_PERIOD;
        let issue_number = kes_period;
        header.bytes(&keys.kes).uint(issue_number).uint(kes_period).bytes(&random.bytes::<64>());
        if is_praos {
            header.array(2);
        }
        header.uint(self.era.protocol_major()).uint(0u8).bytes(&random.bytes::<448>());
        header.into_bytes()
    }
}

fn body_size(segments: &[Vec<u8>]) -> usize {
    segments.iter().map(Vec::len).sum()
}

/// Bodies, witness sets, auxiliary data and, from Alonzo on, the positions of invalid transactions.
fn body_segments(era: Era, transactions: &[TxParts]) -> Vec<Vec<u8>> {
    let numbered = || (0u64..).zip(transactions);
    let auxiliary: Vec<_> = numbered().filter_map(|(i, tx)| Some((i, tx.auxiliary_data.as_ref()?))).collect();
    let mut segments = vec![
        Cbor::encode(|c| c.array(transactions.len()).each(transactions, |c, tx| c.raw(&tx.body))),
        Cbor::encode(|c| c.array(transactions.len()).each(transactions, |c, tx| c.raw(&tx.witnesses))),
        Cbor::encode(|c| c.map(auxiliary.len()).each(auxiliary, |c, (i, data)| c.uint(i).raw(data))),
    ];
    if era >= Era::Alonzo {
        let invalid: Vec<_> = numbered().filter(|(_, tx)| !tx.is_valid).collect();
        segments.push(Cbor::encode(|c| c.array(invalid.len()).each(invalid, |c, (i, _)| c.uint(i))));
    }
    segments
}
