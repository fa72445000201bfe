//! The chain that the node has selected, and each client's place on it.

use std::sync::Arc;

use pallas_network::miniprotocols::Point;
use pallas_network::miniprotocols::chainsync::Tip;

use super::stored::Stored;

#[derive(Default)]
pub struct ServedChain {
    blocks: Vec<Arc<Stored>>,
    /// How many blocks were kept at each change so far, so that a slow client misses no fork.
    cuts: Vec<usize>,
}

impl ServedChain {
    pub fn blocks(&self) -> &[Arc<Stored>] {
        &self.blocks
    }

    pub fn replace_from(&mut self, kept: usize, blocks: Vec<Stored>) {
        if kept < self.blocks.len() {
            self.cuts.push(kept);
        }
        self.blocks.truncate(kept);
        self.blocks.extend(blocks.into_iter().map(Arc::new));
    }

    pub fn tip(&self) -> Tip {
        self.blocks.last().map_or(Tip(Point::Origin, 0), |last| Tip(last.point(), last.height))
    }

    /// How many blocks lead up to `point` and include it, if it is on the chain.
    pub fn length_at(&self, point: &Point) -> Option<usize> {
        let Point::Specific(slot, hash) = point else { return Some(0) };
        // A boundary block shares its slot with the block after it.
        let first = self.blocks.partition_point(|block| block.slot < *slot);
        let mut in_slot = self.blocks[first..].iter().take_while(|block| block.slot == *slot);
        Some(first + 1 + in_slot.position(|block| block.hash == hash[..])?)
    }
}

pub enum Step {
    Forward(Arc<Stored>),
    Backward(Point),
}

pub struct Follower {
    length: usize,
    must_roll_back: bool,
    cuts_seen: usize,
}

impl Follower {
    /// A node's first answer is always a rollback to where the client stands.
    pub fn at(length: usize, chain: &ServedChain) -> Self {
        Self { length, must_roll_back: true, cuts_seen: chain.cuts.len() }
    }

    /// `None` at the tip.
    pub fn step(&mut self, chain: &ServedChain) -> Option<Step> {
        if let Some(&kept) = chain.cuts[self.cuts_seen..].iter().min().filter(|&&kept| kept < self.length) {
            (self.length, self.must_roll_back) = (kept, true);
        }
        self.cuts_seen = chain.cuts.len();
        if std::mem::take(&mut self.must_roll_back) {
            let last = chain.blocks[..self.length].last();
            return Some(Step::Backward(last.map_or(Point::Origin, |block| block.point())));
        }
        let next = chain.blocks.get(self.length)?;
        self.length += 1;
        Some(Step::Forward(Arc::clone(next)))
    }
}
