//! A load whose rows are encoded and thrown away.

use std::time::Duration;

use anyhow::Result;
use chainsink_engine::schema::Schema;
use chainsink_engine::{
    Archiver, Batch, Budget, Chain, History, Import, Located, Point, Progress, RawBlocks, Resources, Scope,
    Sink, Source, StagedBatch, Stop, Stored, import_file,
};

pub struct Nowhere(Scope);

impl Nowhere {
    pub fn without(schema: &Schema, left_out: &[&str]) -> Self {
        let groups = schema.groups().into_iter().filter(|group| !left_out.contains(&group.name));
        Self(Scope::of(schema, &groups.map(|group| group.name.to_owned()).collect::<Vec<_>>()))
    }

    pub fn load(&self, chain: &impl Chain, history: &dyn History) -> Result<()> {
        with_resources(|Resources { budget, progress, stop }| {
            let period = Duration::ZERO;
            Archiver {
                chain,
                sink: self,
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
    with_resources(|resources| import_file(file, &Nowhere::without(file.schema(), &[]), resources).map(drop))
}

pub fn with_resources<T>(work: impl FnOnce(Resources<'_>) -> T) -> T {
    let budget = &Budget::new(64 << 20, 1, 1, std::env::temp_dir()).unwrap();
    work(Resources { budget, progress: &Progress::default(), stop: &Stop::new() })
}

impl Sink for Nowhere {
    fn stored(&self) -> Result<Option<Stored>> {
        Ok(None)
    }

    fn scope(&self) -> Scope {
        self.0.clone()
    }

    fn stage<'a>(&'a self, _: &Batch) -> Result<Box<dyn StagedBatch + 'a>> {
        Ok(Box::new(Lost))
    }
}

struct Lost;

impl StagedBatch for Lost {
    fn add(&mut self, _: &Batch) -> Result<()> {
        Ok(())
    }

    fn move_cursor(&mut self, _: &Batch) -> Result<()> {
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
