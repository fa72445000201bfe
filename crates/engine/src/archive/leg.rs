//! A source that ends early, between two blocks.

use anyhow::Result;

use crate::{Chain, Detail, RawBlocks, Source, Stop};

pub struct Leg<'a, C, F> {
    chain: &'a C,
    source: &'a mut dyn Source,
    should_end: F,
    /// Whether it has ended before its source.
    pub is_cut: bool,
}

impl<'a, C: Chain, F> Leg<'a, C, F> {
    pub fn new(chain: &'a C, source: &'a mut dyn Source, should_end: F) -> Self {
        Self { chain, source, should_end, is_cut: false }
    }

    /// A piece that cannot be decoded is left for the load to report.
    fn ends_block(&self, blocks: &RawBlocks) -> bool {
        let mut decoded = Vec::new();
        self.chain.decode(blocks, Detail::Outline, &mut decoded).is_ok()
            && decoded.last().is_some_and(|piece| self.chain.ends_block(piece))
    }
}

impl<C: Chain, F: Fn() -> bool + Send> Source for Leg<'_, C, F> {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        if !self.is_cut {
            self.source.read(blocks, bytes, stop)?;
            self.is_cut = (self.should_end)() && self.ends_block(blocks);
        }
        Ok(())
    }
}
