//! A generated chain in memory, which can fork at any height.

use bitcoin::{Block, BlockHash};

use super::{Flavour, Generator, Ledger, forge};

#[derive(Clone)]
pub struct Chain {
    pub flavour: Flavour,
    /// By height, so genesis is the first.
    pub blocks: Vec<Block>,
    /// The generator after each block.
    generators: Vec<Generator>,
}

impl Chain {
    /// Blocks up to `height`. Those from [`Generator::FIRST_PAYMENTS`] on have so many payments each.
    pub fn new(seed: u64, flavour: Flavour, height: u32, payments: usize) -> Self {
        let generators = vec![Generator::new(seed, flavour)];
        Self { flavour, blocks: vec![forge::genesis()], generators }.grown(height, payments)
    }

    pub fn grown(mut self, blocks: u32, payments: usize) -> Self {
        (0..blocks).for_each(|_| self.push(|generator| generator.grow(payments)));
        self
    }

    /// Adds the one block that `grow` takes from the generator.
    pub fn push(&mut self, grow: impl FnOnce(&mut Generator) -> Block) {
        let mut generator = self.generators.last().expect("genesis").clone();
        self.blocks.push(grow(&mut generator));
        self.generators.push(generator);
    }

    /// The chain up to and with `height`. It grows other blocks than this one did, and others for each `branch`.
    pub fn fork_at(&self, height: u32, branch: u64) -> Self {
        let mut generators = self.generators[..height as usize].to_vec();
        generators.push(self.generators[height as usize].fork(branch));
        Self { flavour: self.flavour, blocks: self.up_to(height).to_vec(), generators }
    }

    pub fn up_to(&self, height: u32) -> &[Block] {
        &self.blocks[..=height as usize]
    }

    pub fn height(&self) -> u32 {
        self.blocks.len() as u32 - 1
    }

    pub fn tip(&self) -> BlockHash {
        self.blocks[self.height() as usize].block_hash()
    }

    pub fn ledger(&self) -> Ledger {
        self.ledger_at(self.height())
    }

    pub fn ledger_at(&self, height: u32) -> Ledger {
        Ledger::of(self.flavour, self.up_to(height))
    }
}
