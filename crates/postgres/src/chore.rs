//! A chain's upkeep during a first load, for which no writer waits.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use chainsink_engine::{Stage, Stop, beside, describe, pause};
use tracing::warn;

use crate::roster::Lane;
use crate::{Database, books};

const PERIOD: Duration = Duration::from_secs(30);

impl Database<'_> {
    pub fn with_chore(&self, stop: &Stop, load: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.schema.scripts.chore.is_empty() {
            return load();
        }
        let chore = |stop: &Stop| {
            while pause(PERIOD, stop).is_ok() {
                match self.do_chore(stop) {
                    Ok(true) => {}
                    Err(error) if !stop.is_cancelled() => {
                        warn!("a resume of this load may be slow: {}", describe(&error))
                    }
                    _ => break,
                }
            }
        };
        beside(stop, chore, load)
    }

    /// False once the first load is over.
    fn do_chore(&self, stop: &Stop) -> Result<bool> {
        if !self.has_tables.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let pool = self.pool.sibling(stop);
        let mut connection = pool.lease()?;
        if books::stored(&mut connection, Lane::Main)?.is_some_and(|stored| stored.stage != Stage::Loading) {
            return Ok(false);
        }
        connection.run(self.schema.scripts.chore).map(|_| true)
    }
}
