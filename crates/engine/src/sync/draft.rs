//! Loads the first blocks into a [draft](DraftSink), and publishes that.
//!
//! Whatever ends the load, the database is then as an ordinary load would have left it. If block 900 cannot be applied, it has
//! the blocks up to 899, without indexes, and the ordinary steps go on from there. Only a stop leaves the draft for the
//! next run.

use anyhow::Result;
use tracing::info;

use super::{Syncer, tip_of};
use crate::apply::chain::Chain;
use crate::block::name_of;
use crate::load::Loader;
use crate::load::limit::Limit;
use crate::sink::draft::DraftSink;
use crate::sink::position::{Stage, Stored};
use crate::source::History;
use crate::support::error::{Stopped, describe};

impl<C: Chain> Syncer<'_, C> {
    /// To be called before [`sync_history`](Self::sync_history), while the sink has no blocks.
    pub fn load_draft(&self, draft: &dyn DraftSink, history: &dyn History) -> Result<()> {
        let before = draft.stored()?;
        match before {
            None => info!("starting a fresh load from genesis, into files that are published at its end"),
            Some(_) => info!("resuming an unfinished load at {}", name_of(tip_of(&before))),
        }
        self.progress.start_at(tip_of(&before));
        let (loader, limit) =
            (Loader { sink: draft, ..self.loader() }, Limit { blocks: None, height: self.stop_at_height });
        let load = || loader.load_history(loader.find_start()?, history, limit).map(drop);
        let Err(error) = (if draft.is_complete() { Ok(()) } else { load() }) else {
            return draft.publish_as(Stage::Indexing);
        };
        if error.is::<Stopped>() || !draft.can_be_published() {
            return Err(error);
        }
        let blocks_of = |stored: Option<Stored>| stored.map(|stored| stored.position.blocks);
        let has_grown = blocks_of(draft.stored()?) > blocks_of(before);
        draft.publish_as(Stage::Loading)?;
        if has_grown {
            self.loader().drop_horizon_after(&error);
            return Err(error);
        }
        // The files may have changed since the draft was begun. A database can be rolled back to fit them.
        // The error's hint is left out, since it says how the draft could have been finished.
        let cause = describe(&error);
        info!("the unfinished load goes on in the database: {}", cause.lines().next().unwrap_or_default());
        Ok(())
    }
}
