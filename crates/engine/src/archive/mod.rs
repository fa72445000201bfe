//! Loading into an archive: a store that is only appended to, and answers no questions. It gets final blocks
//! only, and no mark is set on its rows.

mod checkpoint;
mod final_blocks;
mod leg;
mod pending;
mod write_only;

use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{info, warn};

pub(crate) use self::checkpoint::write_checkpoint;
use self::final_blocks::final_blocks;
use self::leg::Leg;
use self::write_only::WriteOnly;
use crate::follow::{End, Follower, Recent};
use crate::load::{Limit, Resolver};
use crate::sync::Nothing;
use crate::{
    Budget, Chain, History, Live, Located, Phase, Position, Progress, Source, Stop, Store, Syncer, WithHint,
    name_of, pause, refuse,
};

/// Checkpoints take no more than one part in so many of a run's time.
const WORK_FOR_A_CHECKPOINT: u32 = 20;
const SHORTEST_POLL: Duration = Duration::from_millis(200);
const LONGEST_POLL: Duration = Duration::from_secs(60);
const AFTER_A_FORK: &str = "use the source that these files came from; if its chain has changed, write to a new folder, with a larger --finality";

pub trait Archive: Store {
    /// What [`Store::keep_checkpoint`] was last given, and where. That may be before the stored position.
    fn checkpoint(&self) -> Result<Option<(Position, Box<dyn Read>)>>;

    /// Whether its first rows are a snapshot's.
    fn began_with_import(&self) -> bool;

    /// Whether blocks have been published since the last checkpoint was taken.
    fn has_outrun_checkpoint(&self) -> bool;

    /// Makes lasting what has been committed. A large amount is published without being asked.
    fn publish(&self) -> Result<()>;
}

pub struct Archiver<'a, C> {
    pub chain: &'a C,
    pub archive: &'a dyn Archive,
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
    pub stop_at_height: Option<u64>,
    /// How many blocks must be on top of one for it to be final, in place of what the source says.
    pub finality: Option<u64>,
    /// How long blocks from a node are gathered before they are published.
    pub period: Duration,
}

impl<C: Chain> Archiver<'_, C> {
    /// Appends the final blocks of the history, then those of the nodes.
    pub fn sync(&self, history: Option<&dyn History>, live: Option<Live>) -> Result<()> {
        let Self { chain, archive, progress, stop, stop_at_height, .. } = *self;
        // A load leaves half of its jobs' cores to a server, and here there is none.
        let budget = &Budget { jobs: 2 * self.budget.jobs, ..self.budget.clone() };
        let syncer = Syncer { chain, sink: &WriteOnly(archive), budget, progress, stop, stop_at_height };
        let resolver = checkpoint::resume(&syncer, archive)?;
        let (checkpointed, checkpoint_due) = (resolver.rows.position.blocks, Instant::now());
        let mut pass = Pass { archiver: self, syncer: &syncer, resolver, checkpointed, checkpoint_due };
        let loaded = pass.load_all(history, live);
        // Whole blocks are kept whatever came after them. Genesis alone may be that of the wrong network.
        if loaded.is_err()
            && progress.snapshot().tip.is_some()
            && let Err(error) = archive.publish()
        {
            warn!("the last blocks are not published: {}", crate::describe(&error));
        }
        loaded
    }
}

struct Pass<'p, 'a, C: Chain> {
    archiver: &'p Archiver<'p, C>,
    syncer: &'p Syncer<'a, C>,
    resolver: Resolver<'a, C>,
    /// How many blocks lead to the last checkpoint.
    checkpointed: u64,
    checkpoint_due: Instant,
}

impl<C: Chain> Pass<'_, '_, C> {
    fn load_all(&mut self, history: Option<&dyn History>, live: Option<Live>) -> Result<()> {
        if let Some(history) = history.filter(|_| !self.is_at_limit()) {
            self.load_history(history)?;
        }
        if let Some(live) = live.filter(|_| !self.is_at_limit()) {
            self.follow(final_blocks(live, self.archiver.finality, &self.archiver.budget.spill_folder))?;
        }
        // Commits genesis, if no block has.
        self.syncer.load(&mut Nothing, &mut self.resolver, Limit::default())?;
        if let Some(stored) = self.resolver.rows.replay_to.as_ref().filter(|_| !self.is_at_limit()) {
            warn!("the source's final blocks end before {}, so nothing is added", name_of(stored.tip));
        }
        self.take_checkpoint()?;
        self.archiver.archive.publish()
    }

    fn is_at_limit(&self) -> bool {
        let height = self.resolver.rows.stored_position().tip.map(|tip| tip.height);
        Limit { blocks: None, height: self.archiver.stop_at_height }.is_reached(0, height)
    }

    fn load_history(&mut self, history: &dyn History) -> Result<()> {
        let Position { blocks, tip, .. } = self.resolver.rows.position;
        let (mut source, bytes) = match history.after(tip.as_ref())? {
            Located::Found { source, bytes } => (source, bytes),
            Located::Behind => return Ok(()),
            Located::Forked => return self.refuse_fork(),
        };
        let mut last = None;
        if let Some(count) = history.count_after(tip.as_ref()) {
            let finality = self.archiver.finality.unwrap_or(history.finality());
            info!(
                "the newest {finality} blocks of the files are not final, and are left out; --finality sets how many"
            );
            last = Some(blocks + count.saturating_sub(finality));
        }
        self.syncer.progress.begin(Phase::Loading, bytes);
        self.load(&mut *source, last)
    }

    fn follow(&mut self, mut live: Live) -> Result<()> {
        let Archiver { archive, progress, period, budget, stop, .. } = *self.archiver;
        let mut published: Option<Instant> = None;
        // How many nodes have been passed over since the last new block.
        let mut passed_over = 0;
        progress.begin(Phase::Fetching, 0);
        loop {
            let Position { blocks, tip, .. } = self.resolver.rows.position;
            let recent = Recent::new(vec![tip], blocks, 0, &budget.spill_folder);
            let mut follower = Follower::new(&live, self.syncer.sink, progress, recent, None);
            (follower.history_only, follower.is_catching_up) = (true, true);
            // A node's advice on a deep fork is for a database.
            self.load(&mut follower, None).hint_in_place_of(&["rollback"], AFTER_A_FORK)?;
            let (end, has_taken) = (follower.end, self.resolver.rows.position.blocks > blocks);
            drop(follower);
            if self.is_at_limit() {
                return Ok(());
            } else if end != Some(End::History) {
                return self.refuse_fork();
            } else if live.once {
                return Ok(());
            }
            progress.set_trouble(None);
            if published.is_none() {
                info!("following the final blocks from {}", name_of(self.resolver.rows.position.tip));
                progress.begin(Phase::Following, 0);
                self.take_checkpoint()?;
            }
            if published.is_none_or(|last| last.elapsed() >= period) {
                archive.publish()?;
                published = Some(Instant::now());
            }
            if self.is_checkpoint_due() {
                self.take_checkpoint()?;
            }
            // A node without news may be stuck, so the next gets a turn. After news, the preferred one is first again.
            if has_taken {
                live.nodes.rotate_right(std::mem::take(&mut passed_over));
            } else {
                live.nodes.rotate_left(1);
                passed_over = (passed_over + 1) % live.nodes.len();
            }
            // A feed tells how far its node is only as its blocks are taken, so each look is a new connection.
            if let Err(stopped) = pause((period / 10).clamp(SHORTEST_POLL, LONGEST_POLL), stop) {
                return archive.publish().and_then(|()| self.take_checkpoint()).and(Err(stopped));
            }
        }
    }

    fn refuse_fork(&self) -> Result<()> {
        refuse!(
            "the source's chain lacks {}, which was taken as final", name_of(self.resolver.rows.position.tip);
            "{AFTER_A_FORK}"
        )
    }

    /// Pauses for a checkpoint whenever one is due.
    fn load(&mut self, source: &mut dyn Source, blocks: Option<u64>) -> Result<()> {
        let limit = Limit { blocks, height: self.archiver.stop_at_height };
        loop {
            let (archive, due) = (self.archiver.archive, self.checkpoint_due);
            let mut leg = Leg::new(self.archiver.chain, source, || is_due(archive, due));
            self.syncer.load(&mut leg, &mut self.resolver, limit)?;
            let at = &self.resolver.rows.position;
            if !leg.is_cut || limit.is_reached(at.blocks, at.tip.map(|tip| tip.height)) {
                return Ok(());
            }
            self.take_checkpoint()?;
        }
    }

    fn is_checkpoint_due(&self) -> bool {
        is_due(self.archiver.archive, self.checkpoint_due)
    }

    /// Every block applied has been committed.
    fn take_checkpoint(&mut self) -> Result<()> {
        let Resolver { rows, state } = &mut self.resolver;
        if rows.replay_to.is_some() || rows.position.blocks == self.checkpointed {
            return Ok(());
        }
        self.checkpointed = rows.position.blocks;
        let (began, chain) = (Instant::now(), self.archiver.chain);
        self.archiver.archive.keep_checkpoint(&mut |out| {
            write_checkpoint(chain.schema(), &chain.save(state)?, &mut rows.keys, out)
        })?;
        self.checkpoint_due = Instant::now() + WORK_FOR_A_CHECKPOINT * began.elapsed();
        Ok(())
    }
}

fn is_due(archive: &dyn Archive, due: Instant) -> bool {
    archive.has_outrun_checkpoint() && Instant::now() >= due
}
