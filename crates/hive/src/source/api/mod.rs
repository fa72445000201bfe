//! Nodes' JSON-RPC API.

mod client;
mod feed;
mod fetch;
mod omissions;
mod orders;
mod pace;
mod virtuals;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use chainsink_engine::{
    Budget, Failover, Feed, Live, Node, Point, Progress, Stop, Thresholds, Unusable, WithHint,
};

pub use self::client::Client;
use self::client::{Overloaded, PAUSES};
use self::feed::NodeFeed;
use self::fetch::Fetcher;
use self::omissions::{Late, Unbelievable};
use self::orders::Delivery;
pub(super) use self::orders::{Order, Orders};
use self::pace::IN_FLIGHT;
use super::DEEPEST_FORK;
use crate::{Genesis, Profile};

/// Larger replies would only keep the first rows waiting.
const MAX_TARGET_BYTES: usize = 2 << 20;

/// The nodes, in the order in which they are tried.
#[derive(Clone)]
pub struct Api(Arc<Shared>);

struct Shared {
    clients: Vec<Client>,
    genesis: Genesis,
    gives_virtual_ops: AtomicBool,
    first_block: AtomicU32,
    reply_bytes: usize,
    once: bool,
    progress: Arc<Progress>,
}

impl Api {
    /// Asks the nodes which chain they have, and waits for one unless `once`.
    pub fn find_genesis(clients: &[Client], once: bool, progress: &Progress, stop: &Stop) -> Result<Genesis> {
        let rounds = once.then_some(1);
        Failover::default().run(clients, rounds, progress, stop, |place| clients[place].genesis())
    }

    pub fn new(
        clients: Vec<Client>,
        genesis: Genesis,
        once: bool,
        budget: &Budget,
        progress: Arc<Progress>,
    ) -> Self {
        // A reply is in memory as text, as tokens and as bytes.
        let reply_bytes = (budget.item_bytes / (2 * IN_FLIGHT)).min(8 * MAX_TARGET_BYTES);
        Self(Arc::new(Shared {
            clients,
            genesis,
            gives_virtual_ops: true.into(),
            first_block: 1.into(),
            reply_bytes,
            once,
            progress,
        }))
    }

    /// What is fetched depends on what the database remembers, which is known only once it is open.
    pub fn serve(&self, profile: &Profile) {
        self.0.gives_virtual_ops.store(!profile.no_virtual_ops, Ordering::Relaxed);
        self.0.first_block.store(profile.first_block.unwrap_or(1), Ordering::Relaxed);
    }

    pub(super) fn gives_virtual_ops(&self) -> bool {
        self.0.gives_virtual_ops.load(Ordering::Relaxed)
    }

    pub fn live(&self, thresholds: Thresholds) -> Live {
        let nodes =
            (0..self.0.clients.len()).map(|place| Box::new(self.node(place)) as Box<dyn Node>).collect();
        Live { nodes, finality: DEEPEST_FORK, tip_blocks: 0, once: self.0.once, thresholds: Some(thresholds) }
    }

    fn node(&self, place: usize) -> ApiNode {
        ApiNode { api: self.clone(), place }
    }

    fn target_bytes(&self) -> usize {
        (self.0.reply_bytes / 2).min(MAX_TARGET_BYTES)
    }

    /// For the virtual operations of a log's blocks, from whichever node works.
    pub(super) fn orders_with_failover(&self) -> Orders {
        /// With the pauses between them, about a minute.
        const ROUNDS_FOR_ONCE: u32 = 18;
        let (api, failover) = (self.clone(), Failover::default());
        let is_checked: Vec<AtomicBool> = self.0.clients.iter().map(|_| false.into()).collect();
        let fill = move |order: &Order, stop: &Stop| {
            let has_answered = is_checked.iter().any(|checked| checked.load(Ordering::Relaxed));
            let rounds = api.0.once.then_some(if has_answered { ROUNDS_FOR_ONCE } else { 3 });
            failover.run(&api.0.clients, rounds, &api.0.progress, stop, |place| {
                if !is_checked[place].load(Ordering::Relaxed) {
                    api.node(place).check_chain()?;
                    is_checked[place].store(true, Ordering::Relaxed);
                }
                api.node(place).fill(order)
            })
        };
        Orders::new(self.target_bytes(), Arc::new(fill))
    }
}

#[derive(Clone)]
struct ApiNode {
    api: Api,
    place: usize,
}

impl ApiNode {
    fn client(&self) -> &Client {
        &self.api.0.clients[self.place]
    }

    fn is_alone(&self) -> bool {
        self.api.0.clients.len() == 1
    }

    /// A node that has pruned block 1 is found out by its other blocks.
    fn check_chain(&self) -> Result<()> {
        match self.client().id_at(1)? {
            Some(id) if id != self.api.0.genesis.first_block => {
                Err(anyhow!("it has another chain, whose block 1 is {}", const_hex::encode(id))
                    .context(Unusable))
                .hint("give --api and --block-log of one network")
            }
            _ => Ok(()),
        }
    }

    fn fill(&self, order: &Order) -> Result<Delivery> {
        let Shared { genesis, reply_bytes, once, .. } = *self.api.0;
        let with_virtual_ops = self.api.gives_virtual_ops();
        let first_block = self.api.0.first_block.load(Ordering::Relaxed);
        let fetcher = Fetcher {
            client: self.client(),
            network: genesis.network,
            with_virtual_ops,
            first_block,
            reply_bytes,
        };
        // A proxy may keep a reply for three seconds.
        let (mut pauses, mut longer) = (PAUSES.into_iter(), [1, 3].map(Duration::from_secs).into_iter());
        loop {
            let error = match fetcher.fetch(order) {
                Err(error) if error.is::<Unbelievable>() => error,
                Err(error) if error.is::<Overloaded>() => {
                    std::thread::sleep(pauses.next().ok_or(error)?);
                    continue;
                }
                fetched => return fetched,
            };
            let Some(pause) = pauses.next().or_else(|| longer.next().filter(|_| error.is::<Late>())) else {
                // A service waits, in case the node is only rebuilding its history.
                return Err(if once { error.context(Unusable) } else { error }).hint(
                    "use a node whose account history is whole and unfiltered, or pass --no-virtual-ops",
                );
            };
            std::thread::sleep(pause);
        }
    }
}

impl fmt::Display for ApiNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.client().fmt(f)
    }
}

impl Node for ApiNode {
    fn connect(&self, known: &[Option<Point>], _: &Stop) -> Result<Box<dyn Feed>> {
        self.check_chain()?;
        Ok(Box::new(NodeFeed::new(self.clone(), known, self.client().head()?)))
    }

    fn is_trusted(&self) -> bool {
        true
    }
}
