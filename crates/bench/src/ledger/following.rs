//! Follows a node for one epoch, block by block, with restarts just before the boundary.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chainsink_testkit::cardano::{Crowd, Hash32, MAGIC};
use chainsink_testkit::command::Chainsink;
use chainsink_testkit::node::MockNode;

use super::LAST_LOADED_EPOCH;
use crate::chain::Chain;
use crate::tip::follower::Follower;
use crate::workbench::Database;

const RESTARTS: usize = 3;
/// From a block's commit to the next block. On mainnet it is 20 s.
const WITHIN_EPOCH: Duration = Duration::from_millis(2);
const AT_BOUNDARY: Duration = Duration::from_millis(100);

/// Times are in seconds.
#[derive(Default)]
pub struct Following {
    pub peak_rss: u64,
    /// The waits for the two blocks at which the ledger works: where it computes rewards, and an epoch's first.
    pub boundary: f64,
    pub boundary_rows: f64,
    pub restart: f64,
    pub longest_pause: f64,
}

struct Run<'a> {
    database: &'a Database<'a>,
    chain: &'a Chain,
    crowd: &'a mut Crowd,
    chainsink: Chainsink,
    node: MockNode,
    figures: Following,
}

/// `database` holds `chain`, and `crowd` continues it.
pub fn measure(database: &Database, chain: &Chain, crowd: &mut Crowd) -> Result<Following> {
    let node = MockNode::from_files(MAGIC, &chain.db)?;
    let blocks = node.tip().context("the chain has no blocks")?.height as usize + 1;
    let left_in_epoch = crowd.blocks_per_epoch() - blocks % crowd.blocks_per_epoch();
    let chainsink = Chainsink::new(&database.bench.chainsink);
    let mut run = Run { database, chain, crowd, chainsink, node, figures: Following::default() };

    let mut follower = run.start()?;
    for _ in 1..left_in_epoch - RESTARTS {
        run.next_block(&mut follower, WITHIN_EPOCH)?;
    }
    for _ in 0..RESTARTS {
        run.stop(follower)?;
        follower = run.start()?;
    }
    run.cross_boundary(&mut follower)?;
    run.stop(follower)?;
    Ok(run.figures)
}

impl Run<'_> {
    /// Returns when chainsink has committed one block that it missed.
    fn start(&mut self) -> Result<Follower> {
        let hash = self.announce()?;
        let command =
            self.chainsink.command(["sync", "cardano"]).arg("--node-config").arg(&self.chain.config);
        let command = command.arg("--socket-path").arg(self.node.socket_path());
        let mut follower = Follower::start(command, &self.database.url())?;
        follower.wait_for_block(hash)?;
        self.figures.restart = self.figures.restart.max(follower.started.elapsed().as_secs_f64());
        Ok(follower)
    }

    fn stop(&mut self, follower: Follower) -> Result<()> {
        self.figures.peak_rss = self.figures.peak_rss.max(follower.peak_rss().context("no peak RSS")?);
        Ok(())
    }

    /// Blocks keep coming until the boundary's rows are there.
    fn cross_boundary(&mut self, follower: &mut Follower) -> Result<()> {
        let epoch = LAST_LOADED_EPOCH + 1;
        let is_complete = format!(
            "SELECT (EXISTS (SELECT FROM ada_pots WHERE epoch_no = {epoch})
                 AND EXISTS (SELECT FROM epoch_stake_progress WHERE epoch_no = {epoch} + 1 AND completed))::text"
        );
        let (mut session, start) = (self.database.session()?, Instant::now());
        // The slowest block so far stands for the one that began the rewards.
        let rewards = self.figures.longest_pause;
        self.figures.boundary = rewards + self.next_block(follower, AT_BOUNDARY)?;
        let mut blocks_left = self.crowd.blocks_per_epoch() - 1;
        while !session.value::<bool>(&is_complete)? {
            ensure!(blocks_left > 0, "epoch {epoch} ends without its ledger rows:\n{}", follower.log());
            self.next_block(follower, AT_BOUNDARY)?;
            blocks_left -= 1;
        }
        self.figures.boundary_rows = start.elapsed().as_secs_f64();
        Ok(())
    }

    /// The seconds until its commit.
    fn next_block(&mut self, follower: &mut Follower, rest: Duration) -> Result<f64> {
        self.database.bench.check_interrupt()?;
        let start = Instant::now();
        follower.wait_for_block(self.announce()?)?;
        let wait = start.elapsed().as_secs_f64();
        self.figures.longest_pause = self.figures.longest_pause.max(wait);
        thread::sleep(rest);
        Ok(wait)
    }

    fn announce(&mut self) -> Result<Hash32> {
        let block = self.crowd.next().context("the chain has ended")?;
        let hash = block.hash;
        self.node.append(&[block]);
        Ok(hash)
    }
}
