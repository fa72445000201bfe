//! Nodes' JSON-RPC API.

mod client;
mod feed;
mod fetch;
mod history_orders;
mod omissions;
mod orders;
mod virtuals;
mod window;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use anyhow::{Result, anyhow};
use chainsink_engine::{
    Backoff, Budget, Failover, Feed, Node, NodeSet, Point, PollingFeed, Progress, Stop, TipRule, Unusable,
    WithHint, pause,
};
use tracing::warn;

pub use self::client::Client;
use self::client::{Head, Overloaded, QUICK_RETRIES};
use self::feed::PolledApiNode;
use self::fetch::Fetcher;
pub(super) use self::history_orders::HistoryOrders;
use self::omissions::{Implausible, Late};
use self::orders::Delivery;
pub(super) use self::orders::Order;
use self::window::IN_FLIGHT;
use super::DEEPEST_FORK;
use crate::protocol::block::Id;
use crate::{Genesis, Profile};

/// Larger replies would only keep the first rows waiting.
const MAX_TARGET_BYTES: usize = 2 << 20;

/// With their pauses, this many retries outlast the three seconds for which a proxy may keep a reply.
const RETRIES_AT_THE_HEAD: usize = 7;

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
    stop: Stop,
}

impl Api {
    /// Asks the nodes which chain they have, and waits for one unless `once`.
    pub fn find_genesis(clients: &[Client], once: bool, progress: &Progress, stop: &Stop) -> Result<Genesis> {
        let rounds = once.then_some(1);
        Failover::default().run(clients, rounds, progress, stop, |ordinal| {
            clients[ordinal].ask_urgently(stop, Client::genesis)
        })
    }

    pub fn new(
        clients: Vec<Client>,
        genesis: Genesis,
        once: bool,
        budget: &Budget,
        progress: Arc<Progress>,
        stop: &Stop,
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
            stop: stop.clone(),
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

    pub fn node_set(&self, tip_rule: TipRule) -> NodeSet {
        let nodes =
            (0..self.0.clients.len()).map(|ordinal| Box::new(self.node(ordinal)) as Box<dyn Node>).collect();
        NodeSet { nodes, finality: DEEPEST_FORK, tip_rule, once: self.0.once }
    }

    fn node(&self, ordinal: usize) -> ApiNode {
        ApiNode { api: self.clone(), ordinal }
    }

    fn target_bytes(&self) -> usize {
        (self.0.reply_bytes / 2).min(MAX_TARGET_BYTES)
    }
}

#[derive(Clone)]
struct ApiNode {
    api: Api,
    ordinal: usize,
}

impl ApiNode {
    fn client(&self) -> &Client {
        &self.api.0.clients[self.ordinal]
    }

    fn is_alone(&self) -> bool {
        self.api.0.clients.len() == 1
    }

    /// A node that has pruned block 1 is found out by its other blocks.
    fn check_chain(&self, stop: &Stop) -> Result<()> {
        match self.client().ask_urgently(stop, |client| client.id_at(1))? {
            Some(id) if id != self.api.0.genesis.first_block => {
                Err(anyhow!("it has another chain, whose block 1 is {}", const_hex::encode(id))
                    .context(Unusable))
                .hint("give --api and --block-log of one network")
            }
            _ => Ok(()),
        }
    }

    fn head(&self) -> Result<Head> {
        self.client().ask_urgently(&self.api.0.stop, Client::head)
    }

    fn id_at(&self, number: u32) -> Result<Option<Id>> {
        self.client().ask_urgently(&self.api.0.stop, move |client| client.id_at(number))
    }

    /// A run that ends before `--first-block` would read the whole chain, and store no block.
    fn check_first_block(&self, head: Head, tip: Option<Point>) -> Result<()> {
        let first_block = self.api.0.first_block.load(Ordering::Relaxed);
        let height = tip.map_or(0, |tip| tip.height).max(head.number.into());
        if first_block == 1 || u64::from(first_block) <= height {
            return Ok(());
        }
        let cause = format!("--first-block {first_block} is past the newest block, {}", head.number);
        if self.api.0.once {
            return Err(anyhow!(cause).context(Unusable))
                .hint("give a lower --first-block, or leave out --once to wait for that block");
        }
        warn!("{cause}, so only accounts are stored until it comes");
        Ok(())
    }

    fn fill(&self, order: &Order, stop: &Stop) -> Result<Delivery> {
        let Shared { genesis, reply_bytes, once, .. } = *self.api.0;
        let with_virtual_ops = self.api.gives_virtual_ops();
        let first_block = self.api.0.first_block.load(Ordering::Relaxed);
        let fetcher = Fetcher {
            client: &self.client().until(stop),
            network: genesis.network,
            with_virtual_ops,
            first_block,
            reply_bytes,
        };
        let (mut backoff, mut retries) = (Backoff::default(), 0);
        loop {
            let error = match fetcher.fetch(order) {
                Err(error) if error.is::<Implausible>() || error.is::<Overloaded>() => error,
                fetched => return fetched,
            };
            let most_retries = if error.is::<Late>() { RETRIES_AT_THE_HEAD } else { QUICK_RETRIES };
            if retries < most_retries {
                retries += 1;
                pause(backoff.next_pause(), stop)?;
            } else if error.is::<Implausible>() {
                // A service waits, in case the node is only rebuilding its history.
                return Err(if once { error.context(Unusable) } else { error }).hint(
                    "use a node whose account history is whole and unfiltered, or pass --no-virtual-ops",
                );
            } else {
                return Err(error);
            }
        }
    }
}

impl fmt::Display for ApiNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.client().fmt(f)
    }
}

impl Node for ApiNode {
    fn connect(&self, known: &[Option<Point>], stop: &Stop) -> Result<Box<dyn Feed>> {
        self.check_chain(stop)?;
        let head = self.client().ask_urgently(stop, Client::head)?;
        self.check_first_block(head, known.first().copied().flatten())?;
        Ok(Box::new(PollingFeed::new(PolledApiNode::new(self.clone(), head), known)))
    }

    fn is_trusted(&self) -> bool {
        true
    }
}
