//! A load whose rows are encoded and thrown away.

use std::io::Read;
use std::time::Duration;

use anyhow::Result;
use chainsink_engine::schema::Schema;
use chainsink_engine::{
    Archive, Archiver, Batch, Budget, Chain, History, Import, Importer, Located, Point, Position, Progress,
    RawBlocks, Scope, Source, Staged, Stop, Store, Stored,
};

pub struct Nowhere(Scope);

impl Nowhere {
    pub fn without(schema: &Schema, left_out: &[&str]) -> Self {
        let groups = schema.groups().into_iter().filter(|group| !left_out.contains(&group.name));
        Self(Scope::of(schema, &groups.map(|group| group.name.to_owned()).collect::<Vec<_>>()))
    }

    pub fn load(&self, chain: &impl Chain, history: &dyn History) -> Result<()> {
        with_importer(|&Importer { budget, progress, stop }| {
            let period = Duration::ZERO;
            Archiver {
                chain,
                archive: self,
                budget,
                progress,
                stop,
                stop_at_height: None,
                finality: Some(0),
                period,
            }
            .sync(Some(history), None)
        })
    }
}

pub fn import(file: &impl Import) -> Result<()> {
    with_importer(|importer| importer.run(file, &Nowhere::without(file.schema(), &[])).map(drop))
}

pub fn with_importer<T>(work: impl FnOnce(&Importer<'_>) -> T) -> T {
    let budget = &Budget::new(64 << 20, 1, 1, std::env::temp_dir()).unwrap();
    work(&Importer { budget, progress: &Progress::default(), stop: &Stop::new() })
}

impl Store for Nowhere {
    fn stored(&self) -> Result<Option<Stored>> {
        Ok(None)
    }

    fn scope(&self) -> Scope {
        self.0.clone()
    }

    fn create(&self) -> Result<()> {
        Ok(())
    }

    fn stage<'a>(&'a self, _: &Batch) -> Result<Box<dyn Staged + 'a>> {
        Ok(Box::new(Lost))
    }
}

impl Archive for Nowhere {
    fn checkpoint(&self) -> Result<Option<(Position, Box<dyn Read>)>> {
        Ok(None)
    }

    fn began_with_import(&self) -> bool {
        false
    }

    fn has_outrun_checkpoint(&self) -> bool {
        false
    }

    fn publish(&self) -> Result<()> {
        Ok(())
    }
}

struct Lost;

impl Staged for Lost {
    fn add(&mut self, _: &Batch) -> Result<()> {
        Ok(())
    }

    fn settle(&mut self, _: &Batch) -> Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// A history of this block, or of none.
#[derive(Clone)]
pub struct Only(pub Option<Vec<u8>>);

impl History for Only {
    fn after(&self, tip: Option<&Point>) -> Result<Located> {
        Ok(tip
            .map_or_else(|| Located::Found { source: Box::new(self.clone()), bytes: 1 }, |_| Located::Behind))
    }
}

impl Source for Only {
    fn read(&mut self, blocks: &mut RawBlocks, _: usize, _: &Stop) -> Result<()> {
        self.0.take().iter().for_each(|block| blocks.push(block));
        Ok(())
    }
}
