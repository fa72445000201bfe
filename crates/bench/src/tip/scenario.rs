//! The work that is timed, on a database of one size.

use std::ffi::OsString;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chainsink_testkit::cardano::{Block, Chain, ChainSpec, ImmutableWriter, MAGIC, Network};
use chainsink_testkit::command::Chainsink;
use chainsink_testkit::node::MockNode;
use tempfile::TempDir;

use super::Options;
use super::by_row::{Replay, RowCounts};
use super::figures::{Figures, Rollback};
use super::follower::{self, Follower};
use crate::chain::SPENT_MARKS;
use crate::contents::Contents;
use crate::sync::sync_from;
use crate::workbench::{Database, Workbench, warm};

const MAINNET_K: u64 = 2_160;
/// Mainnet's limit on a body. A generated one ends with the transaction that reaches it.
const FULL_BLOCK_BYTES: usize = 90_112;
/// The mean of the generated history.
const USUAL_TRANSACTIONS: u64 = 10;
const FORKS: u64 = 20;
const RESTARTS: u64 = 5;
/// Real blocks are seconds apart, so none waits for the tidying up after the one before.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug)]
enum Source {
    Files,
    Socket,
    Peer,
}

pub struct Scenario<'a> {
    bench: &'a Workbench,
    options: &'a Options,
    transactions: u64,
    chainsink: Chainsink,
    chain: Chain,
    /// At the end of the history, and after each block since.
    row_counts: Vec<RowCounts>,
    node: MockNode,
    config: PathBuf,
    folder: TempDir,
}

impl<'a> Scenario<'a> {
    pub fn generate(
        bench: &'a Workbench,
        options: &'a Options,
        seed: u64,
        transactions: u64,
    ) -> Result<Self> {
        eprintln!("tip, {transactions}: generating");
        let folder = TempDir::with_prefix_in("chain-", bench.folder.path())?;
        let mut chain = Chain::new(&ChainSpec::new(seed, transactions));
        let network = Network { deepest_fork: Some(MAINNET_K), ..chain.network().clone() };
        let mut writer = ImmutableWriter::create(folder.path(), network.security_parameter)?;
        chain.by_ref().try_for_each(|block| writer.append(&block))?;
        writer.finish()?;
        Ok(Self {
            bench,
            options,
            transactions,
            chainsink: Chainsink::new(&bench.chainsink),
            row_counts: vec![chain.totals().rows.clone()],
            chain,
            node: MockNode::from_files(MAGIC, folder.path())?,
            config: network.write_config(folder.path())?,
            folder,
        })
    }

    pub fn measure(mut self, runs: usize) -> Result<Figures> {
        let mut figures = Figures { transactions: self.transactions, ..Figures::default() };
        let loaded = self.history(runs, &mut figures)?;

        // Each contender gets a fresh copy, so that neither finds more of it in the server's buffers.
        let ours = loaded.copy("chainsink")?;
        figures.full_by_peer = self.full_blocks(&mut self.follow(&ours, Source::Peer)?)?;
        let mut follower = self.follow(&ours, Source::Socket)?;
        figures.full_by_socket = self.full_blocks(&mut follower)?;
        figures.catch_up = self.catch_up(&mut follower)?;
        drop(follower);

        self.say("writing the same blocks row by row")?;
        let baseline = loaded.copy("by_row")?;
        drop(loaded);
        figures.full_by_row = Replay::of(&ours, &baseline, &self.row_counts)?.write(&baseline)?;
        let catching_up = figures.full_by_row.split_off(2 * self.options.full_blocks as usize);
        figures.catch_up_by_row = catching_up.iter().sum();
        // Rewards have no ids to tell the new ones by, so the baseline is spared them.
        let replayed =
            Contents::of(&ours, SPENT_MARKS)?.without("public.reward").without("public.reward_rest");
        replayed.expect_in(&baseline)?;
        drop(baseline);

        figures.deep = (0..runs).map(|_| self.deep_rollback(&ours)).collect::<Result<_>>()?;
        figures.restarts = (0..RESTARTS).map(|_| self.restart(&ours)).collect::<Result<_>>()?;
        figures.shallow = self.forks(&mut self.follow(&ours, Source::Socket)?)?;
        Ok(figures)
    }

    /// Returns a database that was loaded from files.
    fn history(&self, runs: usize, figures: &mut Figures) -> Result<Database<'a>> {
        let load = |source, name| -> Result<_> {
            let database = self.bench.new_database(name)?;
            warm(self.folder.path())?;
            let seconds = self.sync_once(&database, source)?;
            self.say(&format!("history from {source:?} took {seconds:.2} s").to_lowercase())?;
            Ok((database, seconds))
        };
        let mut expected = None;
        for _ in 0..runs {
            for source in [Source::Socket, Source::Peer, Source::Files] {
                let (database, seconds) = load(source, "history")?;
                figures.history[source as usize].push(seconds);
                let contents = Contents::of(&database, SPENT_MARKS)?.without("public.epoch_sync_time");
                expected.get_or_insert(contents).expect_in(&database)?;
                if figures.history[Source::Files as usize].len() == runs {
                    return Ok(database);
                }
            }
        }
        unreachable!("there is at least one run")
    }

    fn full_blocks(&mut self, follower: &mut Follower) -> Result<Vec<f64>> {
        self.say("full blocks")?;
        let mut seconds = Vec::new();
        for _ in 0..self.options.full_blocks {
            let block = self.grow(|chain| chain.grow_by_bytes(FULL_BLOCK_BYTES));
            thread::sleep(PAUSE);
            seconds.push(self.announce(&[block], follower)?);
        }
        Ok(seconds)
    }

    fn catch_up(&mut self, follower: &mut Follower) -> Result<f64> {
        self.say("catching up")?;
        let count = self.options.catch_up_blocks;
        let blocks: Vec<_> = (0..count).map(|_| self.grow(|chain| chain.grow(USUAL_TRANSACTIONS))).collect();
        self.announce(&blocks, follower)
    }

    /// By the command, and then forward again.
    fn deep_rollback(&self, database: &Database) -> Result<Rollback> {
        self.say("a deep rollback")?;
        let tip = self.node.tip().context("the chain has no blocks")?;
        let height =
            tip.height.checked_sub(self.options.rollback_blocks).context("the chain is too short")?;
        let command = self.chainsink.command(["rollback", "--database", &database.url()]);
        let start = Instant::now();
        let log = command.option("--to-height", height).succeeds().stderr;
        let outside = start.elapsed().as_secs_f64();
        self.sync_once(database, Source::Socket)?;
        Ok(Rollback {
            outside,
            inside: follower::rollback_times(&log).pop().context("no rollback is logged")?,
        })
    }

    /// From starting the process to the commit of the one block that it missed.
    fn restart(&mut self, database: &Database) -> Result<f64> {
        let block = self.chain.grow(USUAL_TRANSACTIONS);
        let hash = block.hash;
        self.node.append(&[block]);
        let mut follower = self.spawn(database, Source::Socket)?;
        follower.wait_for_block(hash)?;
        Ok(follower.started.elapsed().as_secs_f64())
    }

    /// Each time a full block loses to two others.
    fn forks(&mut self, follower: &mut Follower) -> Result<Vec<Rollback>> {
        self.say("forks")?;
        let mut outside = Vec::new();
        for branch in 0..FORKS {
            self.announce(&[self.chain.fork(branch).grow_by_bytes(FULL_BLOCK_BYTES)], follower)?;
            let winners = [(); 2].map(|()| self.chain.grow(USUAL_TRANSACTIONS));
            thread::sleep(PAUSE);
            let start = Instant::now();
            self.node.fork(1, &winners);
            follower.wait_for_rollback()?;
            outside.push(start.elapsed().as_secs_f64());
            follower.wait_for_block(winners[1].hash)?;
        }
        let inside = follower::rollback_times(&follower.log());
        ensure!(inside.len() == outside.len(), "{} of {FORKS} rollbacks are logged", inside.len());
        Ok(inside.into_iter().zip(outside).map(|(inside, outside)| Rollback { inside, outside }).collect())
    }

    fn grow(&mut self, make: impl FnOnce(&mut Chain) -> Block) -> Block {
        let block = make(&mut self.chain);
        self.row_counts.push(self.chain.totals().rows.clone());
        block
    }

    /// The seconds until the last block's commit is notified.
    fn announce(&self, blocks: &[Block], follower: &mut Follower) -> Result<f64> {
        let start = Instant::now();
        self.node.append(blocks);
        follower.wait_for_block(blocks.last().context("nothing to announce")?.hash)?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn sync_once(&self, database: &Database, source: Source) -> Result<f64> {
        let [flag, value] = self.flags(source);
        Ok(sync_from(database, &self.config, &[&flag, &value, "--once".as_ref()], None)?.seconds)
    }

    /// Returns when chainsink waits at the tip.
    fn follow(&self, database: &Database, source: Source) -> Result<Follower> {
        let before = self.node.activity().awaits;
        let mut follower = self.spawn(database, source)?;
        follower.wait_until_idle(|| self.node.activity().awaits > before);
        Ok(follower)
    }

    fn spawn(&self, database: &Database, source: Source) -> Result<Follower> {
        let command = self.chainsink.command(["sync", "cardano"]).arg("--node-config").arg(&self.config);
        Follower::start(command.args(self.flags(source)), &database.url())
    }

    fn flags(&self, source: Source) -> [OsString; 2] {
        match source {
            Source::Files => ["--node-db".into(), self.folder.path().into()],
            Source::Socket => ["--socket-path".into(), self.node.socket_path().into()],
            Source::Peer => ["--peer".into(), self.node.peer().into()],
        }
    }

    fn say(&self, step: &str) -> Result<()> {
        eprintln!("tip, {}: {step}", self.transactions);
        self.bench.check_interrupt()
    }
}
