//! Chooses how a first load is written.

use std::time::Duration;

use anyhow::Result;
use chainsink_engine::{Chain, History, Resources, Sink, Syncer, refuse};
use chainsink_postgres::{Database, Draft};
use tracing::info;

use crate::location::Location;
use crate::sync::advice;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LoadMethod {
    /// Write the private server's files directly where that is possible, and otherwise use COPY
    #[default]
    Pages,
    /// Send all rows to the server, so that they can be read while the load goes on
    Copy,
}

#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct Options {
    /// How a first load from files is written [default: pages]
    #[arg(long, global = true, value_name = "METHOD", env = "CHAINSINK_LOAD_METHOD")]
    load_method: Option<LoadMethod>,

    /// The least time between two checkpoints of a load by pages, in seconds [default: 30]
    #[arg(long, global = true, value_name = "N", env = "CHAINSINK_CHECKPOINT_SECONDS")]
    checkpoint_seconds: Option<u32>,
}

const CHECKPOINT_SECONDS: u32 = 30;

impl Options {
    /// Loads the history by pages if the database has no blocks yet, and nothing speaks against it. Says whether it has.
    pub fn load<C: Chain>(
        &self,
        syncer: &Syncer<'_, C>,
        database: &Database<'_>,
        history: Option<&dyn History>,
        location: &Location,
    ) -> Result<bool> {
        let (Some(folder), has_blocks) = (location.draft_folder()?, database.stored()?.is_some()) else {
            return Ok(false);
        };
        let obstacle = match history {
            _ if has_blocks => None,
            _ if self.load_method == Some(LoadMethod::Copy) => Some("--load-method says so".to_owned()),
            None if folder.has_checkpoint() => refuse!(
                "{} holds an unfinished load from files, and this run names no files", folder.path.display();
                "name the files again to finish it, or pass --load-method copy to delete it and load from the node"
            ),
            None => Some("the blocks come from a node".to_owned()),
            Some(history) => {
                let interval =
                    Duration::from_secs(self.checkpoint_seconds.unwrap_or(CHECKPOINT_SECONDS).into());
                let resources =
                    Resources { budget: syncer.budget, progress: syncer.progress, stop: syncer.stop };
                match Draft::open(database, &folder, interval, resources)? {
                    Ok(draft) => {
                        // With a limit, the size of the files says nothing of how much will be loaded.
                        if syncer.stop_at_height.is_none() {
                            advice::ensure_room_for_draft(database, history, &folder)?;
                        }
                        return syncer.load_draft(&draft, history).map(|()| true);
                    }
                    Err(obstacle) => Some(obstacle),
                }
            }
        };
        if let Some(obstacle) = obstacle {
            info!("the load goes by COPY, since {obstacle}");
        }
        database.discard_draft(&folder).map(|()| false)
    }
}
