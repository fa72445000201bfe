//! Links the blocks of the files to their parents, and picks the best chain from each root.

use std::collections::HashMap;

use crate::hash::Hash;
use crate::header;

/// Half of a hash, from the end that proof of work leaves random. That of genesis's parent is 0.
pub type ShortHash = u128;

pub fn name_of(hash: &Hash) -> ShortHash {
    u128::from_le_bytes(hash.as_chunks().0[0])
}

#[derive(Clone, Copy)]
pub struct IndexEntry {
    pub name: ShortHash,
    pub parent: ShortHash,
    pub bits: u32,
    pub is_damaged: bool,
    pub file: u32,
    pub start: u64,
    pub length: u64,
}

/// The best of the chains that grow from a block that the files lack.
pub struct BestChain {
    pub root: ShortHash,
    pub blocks: Vec<u32>,
}

#[derive(Clone, Copy)]
struct ChainPosition {
    chain: u32,
    /// How many blocks lie between this one and the root.
    depth: u32,
    work: u128,
}

pub struct BlockIndex {
    /// Sorted by `name`.
    pub entries: Vec<IndexEntry>,
    positions: Vec<ChainPosition>,
    pub chains: Vec<BestChain>,
}

pub enum After<'a> {
    Blocks(&'a [u32]),
    /// The block is off the best chain, but has as much work as its tip.
    Nothing,
    Outdone,
}

impl BlockIndex {
    /// The best chain is the one that ends at `chosen`, a node's own tip. Failing that, it is the one with the most
    /// work, and of equals the one that arrived first.
    pub fn new(mut entries: Vec<IndexEntry>, chosen: Option<ShortHash>) -> Self {
        entries.sort_unstable_by_key(|entry| (entry.name, entry.is_damaged, entry.file, entry.start));
        entries.dedup_by_key(|entry| entry.name);
        let mut index = Self { entries, positions: Vec::new(), chains: Vec::new() };
        index.find_positions();
        let mut tips: Vec<Option<usize>> = vec![None; index.chains.len()];
        let rank = |ordinal: usize| {
            let IndexEntry { name, file, start, .. } = index.entries[ordinal];
            (Some(name) == chosen, index.positions[ordinal].work, std::cmp::Reverse((file, start)))
        };
        for (ordinal, position) in index.positions.iter().enumerate() {
            let tip = &mut tips[position.chain as usize];
            if tip.is_none_or(|tip| rank(ordinal) >= rank(tip)) {
                *tip = Some(ordinal);
            }
        }
        for (chain, tip) in tips.into_iter().enumerate() {
            let back = std::iter::successors(tip, |&ordinal| index.find(index.entries[ordinal].parent));
            let mut blocks: Vec<u32> = back.map(|ordinal| ordinal as u32).collect();
            blocks.reverse();
            index.chains[chain].blocks = blocks;
        }
        index
    }

    fn find(&self, name: ShortHash) -> Option<usize> {
        self.entries.binary_search_by_key(&name, |entry| entry.name).ok()
    }

    /// Works out each block's position, after its parent's.
    fn find_positions(&mut self) {
        const UNKNOWN: ChainPosition = ChainPosition { chain: u32::MAX, depth: 0, work: 0 };
        self.positions = vec![UNKNOWN; self.entries.len()];
        let (mut roots, mut last_work) = (HashMap::new(), (0, 0));
        for ordinal in 0..self.entries.len() {
            let back =
                std::iter::successors(Some(ordinal), |&ordinal| self.find(self.entries[ordinal].parent));
            let waiting: Vec<usize> =
                back.take_while(|&ordinal| self.positions[ordinal].chain == UNKNOWN.chain).collect();
            for ordinal in waiting.into_iter().rev() {
                let IndexEntry { parent, bits, .. } = self.entries[ordinal];
                if last_work.0 != bits {
                    last_work = (bits, header::work(bits).try_into().unwrap_or(u128::MAX));
                }
                self.positions[ordinal] = match self.find(parent).map(|parent| self.positions[parent]) {
                    Some(ChainPosition { chain, depth, work }) => {
                        ChainPosition { chain, depth: depth + 1, work: work.saturating_add(last_work.1) }
                    }
                    None => {
                        let chain = *roots.entry(parent).or_insert_with(|| {
                            self.chains.push(BestChain { root: parent, blocks: Vec::new() });
                            self.chains.len() as u32 - 1
                        });
                        ChainPosition { chain, depth: 0, work: last_work.1 }
                    }
                };
            }
        }
    }

    /// `None` if the files have neither that block nor a child of it.
    pub fn after(&self, name: ShortHash) -> Option<After<'_>> {
        let Some(ordinal) = self.find(name) else {
            return self
                .chains
                .iter()
                .find(|chain| chain.root == name)
                .map(|chain| After::Blocks(&chain.blocks));
        };
        let ChainPosition { chain, depth, work } = self.positions[ordinal];
        let best = &self.chains[chain as usize].blocks;
        Some(match best.get(depth as usize..) {
            Some([first, rest @ ..]) if *first as usize == ordinal => After::Blocks(rest),
            _ if work >= self.positions[*best.last()? as usize].work => After::Nothing,
            _ => After::Outdone,
        })
    }
}
