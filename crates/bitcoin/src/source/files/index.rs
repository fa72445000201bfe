//! Puts blocks that lie in arrival order into chains, and picks the best.

use std::collections::HashMap;

use crate::hash::Hash;
use crate::header;

/// Half of a hash, from the end that proof of work leaves random. Genesis's parent is 0.
pub type Name = u128;

pub fn name_of(hash: &Hash) -> Name {
    u128::from_le_bytes(hash.as_chunks().0[0])
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub name: Name,
    pub parent: Name,
    pub bits: u32,
    pub is_damaged: bool,
    pub file: u32,
    pub start: u64,
    pub length: u64,
}

/// The best of the chains that grow from a block that the files lack.
pub struct Chain {
    pub root: Name,
    pub blocks: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Standing {
    chain: u32,
    /// Its place in a chain.
    depth: u32,
    work: u128,
}

pub struct Index {
    /// By name.
    pub entries: Vec<Entry>,
    standings: Vec<Standing>,
    pub chains: Vec<Chain>,
}

pub enum After<'a> {
    Blocks(&'a [u32]),
    /// It is on a chain that is no worse than the best.
    Nothing,
    Outdone,
}

impl Index {
    /// The chain with the most work is best, or the one that came first; but `chosen` is a node's own tip.
    pub fn new(mut entries: Vec<Entry>, chosen: Option<Name>) -> Self {
        entries.sort_unstable_by_key(|entry| (entry.name, entry.is_damaged, entry.file, entry.start));
        entries.dedup_by_key(|entry| entry.name);
        let mut index = Self { entries, standings: Vec::new(), chains: Vec::new() };
        index.stand();
        let mut tips: Vec<Option<usize>> = vec![None; index.chains.len()];
        let rank = |place: usize| {
            let Entry { name, file, start, .. } = index.entries[place];
            (Some(name) == chosen, index.standings[place].work, std::cmp::Reverse((file, start)))
        };
        for (place, standing) in index.standings.iter().enumerate() {
            let tip = &mut tips[standing.chain as usize];
            *tip = tip.filter(|&tip| rank(tip) > rank(place)).or(Some(place));
        }
        for (chain, tip) in tips.into_iter().enumerate() {
            let back = std::iter::successors(tip, |&place| index.find(index.entries[place].parent));
            let mut blocks: Vec<u32> = back.map(|place| place as u32).collect();
            blocks.reverse();
            index.chains[chain].blocks = blocks;
        }
        index
    }

    fn find(&self, name: Name) -> Option<usize> {
        self.entries.binary_search_by_key(&name, |entry| entry.name).ok()
    }

    /// Works out each block's standing, after its parent's.
    fn stand(&mut self) {
        const UNKNOWN: Standing = Standing { chain: u32::MAX, depth: 0, work: 0 };
        self.standings = vec![UNKNOWN; self.entries.len()];
        let (mut roots, mut last_work) = (HashMap::new(), (0, 0));
        for place in 0..self.entries.len() {
            let back = std::iter::successors(Some(place), |&place| self.find(self.entries[place].parent));
            let waiting: Vec<usize> =
                back.take_while(|&place| self.standings[place].chain == UNKNOWN.chain).collect();
            for place in waiting.into_iter().rev() {
                let Entry { parent, bits, .. } = self.entries[place];
                if last_work.0 != bits {
                    last_work = (bits, header::work(bits).try_into().unwrap_or(u128::MAX));
                }
                self.standings[place] = match self.find(parent).map(|parent| self.standings[parent]) {
                    Some(Standing { chain, depth, work }) => {
                        Standing { chain, depth: depth + 1, work: work.saturating_add(last_work.1) }
                    }
                    None => {
                        let chain = *roots.entry(parent).or_insert_with(|| {
                            self.chains.push(Chain { root: parent, blocks: Vec::new() });
                            self.chains.len() as u32 - 1
                        });
                        Standing { chain, depth: 0, work: last_work.1 }
                    }
                };
            }
        }
    }

    /// `None` if the files have neither that block nor a child of it.
    pub fn after(&self, name: Name) -> Option<After<'_>> {
        let Some(place) = self.find(name) else {
            return self
                .chains
                .iter()
                .find(|chain| chain.root == name)
                .map(|chain| After::Blocks(&chain.blocks));
        };
        let Standing { chain, depth, work } = self.standings[place];
        let best = &self.chains[chain as usize].blocks;
        Some(match best.get(depth as usize..) {
            Some([first, rest @ ..]) if *first as usize == place => After::Blocks(rest),
            _ if work >= self.standings[*best.last()? as usize].work => After::Nothing,
            _ => After::Outdone,
        })
    }
}
