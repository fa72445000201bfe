//! Access nodes as a source of sealed results. A driver keeps the forest, tasks download for it, and a feed hands
//! what is sealed to the engine.

mod blocks;
mod checks;
mod contents;
mod driver;
mod endpoint;
mod evidence;
mod feed;
mod held;
mod intake;
mod node;
mod nodes;
mod report;
mod tasks;
mod work;

use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use chainsink_engine::{
    Budget, Feed, Hint, Node, NodeSet, Point, Progress, Remedy, Stop, Stopped, TipRule, Unusable, WithHint,
    describe,
};
use futures_util::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tracing::{info, warn};

use self::endpoint::Endpoint;
use self::feed::SealedFeed;
use self::node::{AccessNode, Check};
use self::nodes::Nodes;
use crate::{Agreement, Board, Metrics};

const USUAL_ANSWER_BYTES: (usize, usize) = (256 << 10, 4 << 20);
const LARGE_CALLS: usize = 2;
/// The least time between log lines about the forest's mode. A forest that is just full changes its mode with every
/// block.
const BETWEEN_MODE_LINES: Duration = Duration::from_secs(1);

pub struct AccessSettings {
    pub access: Vec<String>,
    pub execution_data: Vec<String>,
    pub from_height: Option<u64>,
    pub stop_at_height: Option<u64>,
    pub agreement: Agreement,
    /// The forest's bound.
    pub forest_blocks: u64,
    /// The most calls in flight.
    pub requests: usize,
    pub once: bool,
}

struct Shared {
    settings: AccessSettings,
    nodes: Arc<Nodes>,
    chain_id: OnceLock<String>,
    /// The memory for sealed results that wait their turn. What is read ahead of the seals may take half as much
    /// again.
    room_bytes: usize,
    board: Arc<Board>,
    metrics: Arc<Metrics>,
    progress: Arc<Progress>,
    said_mode: Mutex<Option<(bool, Instant)>>,
}

impl Shared {
    fn check_network(&self) -> Result<()> {
        for node in &self.nodes.access {
            let Some(theirs) = node.known.lock().facts.as_ref().map(|facts| facts.chain_id.clone()) else {
                continue;
            };
            let ours = self.chain_id.get_or_init(|| theirs.clone());
            if *ours != theirs {
                let error =
                    anyhow!("{} is a node of {theirs}, and not of {ours}", node.endpoint).context(Unusable);
                return Err(error.context(Hint("give --access the nodes of one network".to_owned())));
            }
        }
        Ok(())
    }

    /// Whether a line about the forest's mode is due.
    fn is_mode_line_due(&self, reaches_tip: bool) -> bool {
        let mut said = self.said_mode.lock();
        let is_due = said
            .is_none_or(|(reached_tip, at)| reached_tip != reaches_tip && at.elapsed() > BETWEEN_MODE_LINES);
        if is_due {
            *said = Some((reaches_tip, Instant::now()));
        }
        is_due
    }
}

/// All the nodes as one: they stand in for each other call by call, and each spork needs its own.
pub struct AccessNodes {
    shared: Arc<Shared>,
    runtime: Runtime,
    has_connected: AtomicBool,
}

impl AccessNodes {
    pub fn new(settings: AccessSettings, budget: &Budget, progress: Arc<Progress>) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(budget.jobs).enable_all().build()?;
        let (entered, metrics) = (runtime.enter(), Arc::<Metrics>::default());
        let node = |url: &String| {
            Endpoint::new(url, "--access").map(|endpoint| AccessNode { endpoint, known: Mutex::default() })
        };
        let nodes = Nodes {
            access: settings.access.iter().map(node).try_collect()?,
            data: settings
                .execution_data
                .iter()
                .map(|url| Endpoint::new(url, "--execution-data"))
                .try_collect()?,
            has_had_data: AtomicBool::new(false),
            data_warning: Once::new(),
            calls: Semaphore::new(settings.requests),
            usual_bytes: (budget.item_bytes / settings.requests)
                .clamp(USUAL_ANSWER_BYTES.0, USUAL_ANSWER_BYTES.1),
            large_calls: Semaphore::new(LARGE_CALLS),
            most_bytes: budget.item_bytes,
            metrics: metrics.clone(),
        };
        drop(entered);
        let shared = Shared {
            settings,
            nodes: nodes.into(),
            chain_id: OnceLock::new(),
            room_bytes: budget.item_bytes / 4,
            board: Arc::default(),
            metrics,
            progress,
            said_mode: Mutex::default(),
        };
        Ok(Self { shared: shared.into(), runtime, has_connected: AtomicBool::new(false) })
    }

    pub fn board(&self) -> Arc<Board> {
        self.shared.board.clone()
    }

    pub fn metrics(&self) -> Arc<Metrics> {
        self.shared.metrics.clone()
    }

    /// Fails unless a node answers. Returns the errors of those that do not.
    fn check(&self, stop: &Stop) -> Result<Vec<Error>> {
        let checks = join_all(self.shared.nodes.access.iter().map(|node| node.check(Check::HeadsAndFacts)));
        let checks = self.runtime.block_on(stop.run_until_cancelled(checks)).ok_or(Stopped)?;
        let mut errors = checks.into_iter().filter_map(Result::err).collect_vec();
        if errors.len() == self.shared.nodes.access.len() {
            return Err(errors.swap_remove(0));
        }
        self.shared.check_network().map(|()| errors)
    }

    /// What the nodes call their network.
    pub fn chain_id(&self, stop: &Stop) -> Result<&str> {
        for error in self.check(stop)? {
            warn!("going on without a node until it answers: {}", describe(&error));
        }
        Ok(self.shared.chain_id.get().context("no node names its network")?)
    }

    pub fn node_set(self) -> NodeSet {
        let once = self.shared.settings.once;
        NodeSet { nodes: vec![Box::new(self)], finality: 0, tip_rule: TipRule::NewestBlocks(0), once }
    }

    fn first_height(&self, tip: Option<Point>, stop: &Stop) -> Result<u64> {
        let is_first_time = !self.has_connected.swap(true, Ordering::Relaxed);
        match (tip, self.shared.settings.from_height) {
            (Some(tip), Some(from)) if from > tip.height + 1 => {
                let error = anyhow!(
                    "the database ends at block {}, so --from-height {from} would leave a gap",
                    tip.height
                );
                let hint = "leave --from-height out to go on, or pass --resync-from-genesis to start again from there";
                Err(error.context(Unusable)).remedy(Remedy::Resync, hint)
            }
            (Some(tip), from) => {
                if from.is_some() && is_first_time {
                    info!("the database is under way, so --from-height changes nothing");
                }
                Ok(tip.height + 1)
            }
            (None, Some(from)) if from > self.shared.nodes.heads().finalized + 1 => {
                let head = self.shared.nodes.heads().finalized;
                let error =
                    anyhow!("--from-height {from} is past the newest block, {head}").context(Unusable);
                Err(error.context(Hint("give a lower height, or let the node catch up".to_owned())))
            }
            (None, Some(from)) => Ok(from),
            (None, None) => {
                let root = self
                    .shared
                    .nodes
                    .facts()
                    .iter()
                    .map(|facts| facts.root)
                    .min()
                    .context("no node has answered")?;
                let finding = stop.run_until_cancelled(self.shared.nodes.first_whole_height(root));
                let first = self.runtime.block_on(finding).ok_or(Stopped)??;
                if let Some(last) = self.shared.settings.stop_at_height.filter(|&last| last < first) {
                    let error =
                        anyhow!("--stop-at-height {last} is below the first block that is served, {first}");
                    return Err(error.context(Unusable).context(Hint("give a higher one".to_owned())));
                }
                if first == root {
                    info!("no --from-height is given: starting at the node's root, block {root}");
                } else {
                    info!(
                        "no --from-height is given: starting at block {first}, since the node lacks \
                         collections just after its root, block {root}"
                    );
                }
                Ok(first)
            }
        }
    }
}

impl Display for AccessNodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the access API at {}",
            self.shared.nodes.access.iter().map(|node| &node.endpoint).join(", ")
        )
    }
}

impl Node for AccessNodes {
    fn connect(&self, known: &[Option<Point>], stop: &Stop) -> Result<Box<dyn Feed>> {
        self.check(stop)?;
        let tip = known.first().copied().flatten();
        let first = self.first_height(tip, stop)?;
        self.shared.nodes.check_served(first)?;
        let _entered = self.runtime.enter();
        Ok(Box::new(SealedFeed::start(self.shared.clone(), first, tip.map(|tip| tip.hash))))
    }

    fn is_trusted(&self) -> bool {
        true
    }

    fn starts_anywhere(&self) -> bool {
        true
    }
}
