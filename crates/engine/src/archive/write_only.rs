//! An archive in a sink's place. With all keys at hand and only final blocks, a load asks it nothing.

use anyhow::{Result, bail};

use super::Archive;
use crate::keys::{KeySpace, Words};
use crate::{Back, Batch, FillBulk, Point, Position, Progress, Scope, Sink, Staged, Stop, Store, Stored};

pub struct WriteOnly<'a>(pub &'a dyn Archive);

fn unable<T>() -> Result<T> {
    bail!("an archive is only appended to")
}

impl Store for WriteOnly<'_> {
    fn stored(&self) -> Result<Option<Stored>> {
        self.0.stored()
    }

    fn scope(&self) -> Scope {
        self.0.scope()
    }

    fn create(&self) -> Result<()> {
        self.0.create()
    }

    fn stage<'a>(&'a self, batch: &Batch) -> Result<Box<dyn Staged + 'a>> {
        self.0.stage(batch)
    }
}

impl Sink for WriteOnly<'_> {
    fn heartbeat(&self, _: Option<u64>) -> Result<()> {
        Ok(())
    }

    fn lacks_bulk(&self) -> Result<bool> {
        Ok(false)
    }

    fn expect_marks(&self) -> Result<()> {
        unable()
    }

    fn drop_horizon(&self, _: &Position) -> Result<()> {
        unable()
    }

    fn scan_keys(
        &self,
        _: &KeySpace,
        _: &Position,
        _: &mut dyn FnMut(&[u8], Words) -> Result<()>,
    ) -> Result<()> {
        unable()
    }

    fn find_keys(&self, _: &KeySpace, _: &[&[u8]]) -> Result<Vec<(usize, Words)>> {
        unable()
    }

    fn read(&self, _: &str, _: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        unable()
    }

    fn write_bulk(&self, _: &Stop, _: Box<FillBulk<'_>>) -> Result<()> {
        unable()
    }

    fn prepare(&self, _: &Progress) -> Result<()> {
        unable()
    }

    fn unprepare(&self) -> Result<()> {
        unable()
    }

    fn points_from(&self, _: Option<u64>) -> Result<Vec<Option<Point>>> {
        unable()
    }

    fn rewind(&self, _: Back) -> Result<Option<(u64, Position)>> {
        unable()
    }
}
