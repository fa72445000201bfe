//! A generated chain in memory, which can fork at any height.

use std::sync::Arc;

use super::{Block, Draft, Generator, Totals};

#[derive(Clone)]
pub struct Chain {
    /// Block 1 is the first.
    pub blocks: Vec<Arc<Block>>,
    generator: Generator,
}

impl Chain {
    /// Blocks up to `height`. All but the first have so many transactions.
    pub fn new(seed: u64, height: u32, transactions: usize) -> Self {
        Self { blocks: Vec::new(), generator: Generator::new(seed) }.grown(height, transactions)
    }

    pub fn grown(mut self, blocks: u32, transactions: usize) -> Self {
        (0..blocks).for_each(|_| self.push(transactions, |_| {}));
        self
    }

    /// Adds one block, changed before it is sealed.
    pub fn push(&mut self, transactions: usize, change: impl FnOnce(&mut Draft)) {
        self.blocks.push(Arc::new(self.generator.grow_with(transactions, change)));
    }

    /// The chain up to and with `height`. It grows other blocks than this one did, and others for each `branch`.
    pub fn fork_at(&self, height: u32, branch: u64) -> Self {
        let mut generator = self.generator.branch(branch);
        self.up_to(height).iter().for_each(|block| generator.follow(block));
        Self { blocks: self.up_to(height).to_vec(), generator }
    }

    pub fn up_to(&self, height: u32) -> &[Arc<Block>] {
        &self.blocks[..height as usize]
    }

    pub fn block(&self, number: u32) -> &Block {
        &self.blocks[number as usize - 1]
    }

    pub fn height(&self) -> u32 {
        self.blocks.len() as u32
    }

    pub fn tip(&self) -> &Block {
        self.block(self.height())
    }

    pub fn totals(&self) -> Totals {
        Totals::of(&self.blocks)
    }
}
