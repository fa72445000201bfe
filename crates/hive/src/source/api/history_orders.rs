//! The virtual operations of a log's blocks, from whichever node works.
//!
//! The engine sees a log as files, so it is here that the nodes are held to its least rate, and that a preferred
//! node is taken again when it returns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use chainsink_engine::{Failover, IF_NO_NODE_ANSWERS, Stop, Watchdog, WithHint, describe};
use tracing::{info, warn};

use super::Api;
use super::orders::{Delivery, Order, Orders};

/// How often `--once` tries all the nodes before it gives up. With the pauses, that takes about a minute.
const ROUNDS_FOR_ONCE: u32 = 18;
/// How often `--once` tries all the nodes if none has ever answered.
const FIRST_ROUNDS_FOR_ONCE: u32 = 3;

pub struct HistoryOrders {
    pub orders: Orders,
    nodes: Arc<HistoryNodes>,
    watchdog: Watchdog,
}

struct HistoryNodes {
    api: Api,
    failover: Failover,
    /// For each node, whether it is known to have our chain.
    is_checked: Vec<AtomicBool>,
    is_probing: AtomicBool,
}

impl HistoryNodes {
    fn fill_from(&self, ordinal: usize, order: &Order, stop: &Stop) -> Result<Delivery> {
        let node = self.api.node(ordinal);
        if !self.is_checked[ordinal].load(Ordering::Relaxed) {
            node.check_chain(stop)?;
            self.is_checked[ordinal].store(true, Ordering::Relaxed);
        }
        node.fill(order, stop)
    }

    fn fill(self: &Arc<Self>, order: &Order, stop: &Stop) -> Result<Delivery> {
        if self.failover.is_probe_due() && !self.is_probing.swap(true, Ordering::Relaxed) {
            let (nodes, order, stop) = (self.clone(), order.clone(), self.api.0.stop.clone());
            std::thread::spawn(move || nodes.probe(&order, &stop));
        }
        let api = &self.api.0;
        let has_answered = self.is_checked.iter().any(|checked| checked.load(Ordering::Relaxed));
        let rounds = api.once.then_some(if has_answered { ROUNDS_FOR_ONCE } else { FIRST_ROUNDS_FOR_ONCE });
        self.failover
            .run(&api.clients, rounds, &api.progress, stop, |ordinal| self.fill_from(ordinal, order, stop))
    }

    /// Gives a copy of an order to the preferred nodes. Nothing waits for their answers.
    fn probe(&self, order: &Order, stop: &Stop) {
        let serving = (0..self.failover.node()).find(|&ordinal| self.fill_from(ordinal, order, stop).is_ok());
        if let Some(ordinal) = serving
            && self.failover.go_back_to(ordinal)
        {
            info!("going back to {}, which serves again", self.api.node(ordinal));
        }
        self.is_probing.store(false, Ordering::Relaxed);
    }
}

impl HistoryOrders {
    pub fn new(api: &Api) -> Self {
        let count = api.0.clients.len();
        let nodes = Arc::new(HistoryNodes {
            api: api.clone(),
            failover: Failover::default(),
            is_checked: (0..count).map(|_| false.into()).collect(),
            is_probing: false.into(),
        });
        let filler = nodes.clone();
        let orders = Orders::new(api.target_bytes(), Arc::new(move |order, stop| filler.fill(order, stop)));
        Self { orders, nodes, watchdog: Watchdog::new(count, api.0.once) }
    }

    /// The next block and its size in the log, if it comes in time.
    pub fn next(&mut self, wait: Duration) -> Result<Option<(Vec<u8>, usize)>> {
        let (began, was_slow) = (Instant::now(), self.watchdog.is_slow());
        let block = self.orders.next(wait)?;
        let api = &self.nodes.api.0;
        let bytes = api.clients[self.nodes.failover.node()].received.take();
        self.watchdog.waited(began.elapsed());
        self.watchdog.received(block.is_some().into(), bytes);
        if was_slow && !self.watchdog.is_slow() {
            api.progress.set_trouble(None);
        }
        if block.is_some() {
            self.watchdog.worked();
        } else if self.watchdog.is_slow() {
            self.on_slow_node()?;
        }
        Ok(block)
    }

    fn on_slow_node(&mut self) -> Result<()> {
        let HistoryNodes { api, failover, .. } = &*self.nodes;
        let ordinal = failover.node();
        let error = Watchdog::complaint().context(api.node(ordinal).to_string());
        // A failure that is on show explains the shortfall better.
        if api.0.progress.report().trouble.is_none() {
            api.0.progress.set_trouble(Some(describe(&error)));
            warn!("{}", describe(&error));
        }
        if self.watchdog.should_leave() {
            self.watchdog.failed();
            let next = (ordinal + 1) % api.0.clients.len();
            if next == 0 && self.watchdog.should_give_up() {
                return Err(error).hint(IF_NO_NODE_ANSWERS);
            }
            failover.change(ordinal, next);
            self.orders.start_again()?;
        }
        Ok(())
    }
}
