//! Work that runs beside the driver, and reports to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use chainsink_engine::{Backoff, Unusable};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::blocks::{CalledReceipt, Finalized};
use super::contents::Collection;
use super::endpoint::BLOCK_STREAM;
use super::node::{AccessNode, Check};
use super::nodes::Nodes;
use crate::ids::Id;
use crate::wire::{self, ExecutionResult, Outcome, Subscription};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), LONGEST_PAUSE);
const POLL_PERIOD: Duration = Duration::from_millis(400);
const FACTS_PERIOD: Duration = Duration::from_secs(5);
/// Flow finalizes a block about every second.
const STREAM_SILENCE: Duration = Duration::from_secs(15);

pub enum Arrival {
    /// A node has been checked.
    Checked,
    Block(Box<Finalized>),
    SealedResult {
        height: u64,
        id: Id,
        result: ExecutionResult,
    },
    Receipts {
        height: u64,
        receipts: Vec<CalledReceipt>,
    },
    Collection {
        height: u64,
        index: usize,
        transactions: Collection,
    },
    Preview {
        height: u64,
        ticket: u64,
        outcomes: Vec<Outcome>,
        /// These are asked for after the outcomes, in case the node has just heard of a rival.
        receipts: Vec<CalledReceipt>,
    },
    Download {
        height: u64,
        bytes: Vec<u8>,
        collection_sizes: Vec<u64>,
    },
    /// The engine has the oldest result that was handed over.
    Taken,
    /// Something without which this height cannot be persisted has failed, and will be tried again.
    Trouble {
        height: u64,
        error: Error,
    },
}

/// Dropping it ends the work.
pub struct TaskHandle(AbortHandle);

impl TaskHandle {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for TaskHandle {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[derive(Clone)]
pub struct Tasks {
    pub nodes: Arc<Nodes>,
    pub arrivals: UnboundedSender<Arrival>,
}

impl Tasks {
    fn send(&self, arrival: Arrival) {
        _ = self.arrivals.send(arrival);
    }

    /// Tries until it works, with growing pauses. Failures are reported if the work is `needed_for` a height.
    pub fn spawn_retrying<T: Clone + Send + 'static, F: Future<Output = Result<Arrival>> + Send>(
        &self,
        needed_for: Option<u64>,
        input: T,
        attempt: impl Fn(Arc<Nodes>, T) -> F + Send + 'static,
    ) -> TaskHandle {
        let tasks = self.clone();
        TaskHandle::spawn(async move {
            let mut backoff = BACKOFF;
            loop {
                let error = match attempt(tasks.nodes.clone(), input.clone()).await {
                    Ok(arrival) => return tasks.send(arrival),
                    Err(error) => error,
                };
                let pause = if error.is::<Unusable>() { LONGEST_PAUSE } else { backoff.next_pause() };
                if let Some(height) = needed_for {
                    tasks.send(Arrival::Trouble { height, error });
                }
                sleep(pause).await;
            }
        })
    }

    /// Keeps what is known of a node up to date.
    pub fn watch(&self, index: usize) -> TaskHandle {
        let tasks = self.clone();
        TaskHandle::spawn(async move {
            let (node, mut asked) = (&tasks.nodes.access[index], Instant::now());
            loop {
                let is_newest =
                    tasks.nodes.serving(u64::MAX).iter().any(|newest| std::ptr::eq(*newest, node));
                sleep(if is_newest { POLL_PERIOD } else { LONGEST_PAUSE }).await;
                let with_facts = node.known.lock().failures.0 > 0 || asked.elapsed() > FACTS_PERIOD;
                let check = if with_facts { Check::HeadsAndFacts } else { Check::Heads };
                if node.check(check).await.is_ok() && with_facts {
                    asked = Instant::now();
                }
                tasks.send(Arrival::Checked);
            }
        })
    }

    /// Brings new blocks sooner than polling does. Nothing depends on it: what it skips is asked for by height, and
    /// what it repeats is dropped.
    pub fn subscribe(&self) -> TaskHandle {
        let tasks = self.clone();
        TaskHandle::spawn(async move {
            let mut backoff = BACKOFF;
            loop {
                let nodes = tasks.nodes.serving(u64::MAX);
                for node in nodes.iter().filter(|node| !node.endpoint.lacks(BLOCK_STREAM)) {
                    if tasks.read_stream(node, nodes[0]).await > 1 {
                        backoff = BACKOFF;
                    }
                    if !tasks.is_best(nodes[0]) {
                        break;
                    }
                }
                sleep(backoff.next_pause()).await;
            }
        })
    }

    fn is_best(&self, node: &AccessNode) -> bool {
        self.nodes.serving(u64::MAX).first().is_some_and(|best| std::ptr::eq(*best, node))
    }

    /// Reads until the stream fails, or until `best` is no longer the best node, as when a preferred one has
    /// returned. Returns how many blocks came.
    async fn read_stream(&self, node: &AccessNode, best: &AccessNode) -> u64 {
        // A node refuses to start at a block that it does not have yet.
        let start_height = node.known.lock().heads.finalized;
        let request = Subscription { start_height, block_status: wire::BLOCK_FINALIZED, full_block: true };
        let opening = node.endpoint.stream(BLOCK_STREAM, request, self.nodes.most_bytes);
        let Ok(Ok(mut stream)) = timeout(STREAM_SILENCE, opening).await else { return 0 };
        let mut blocks = 0;
        while self.is_best(best) {
            let Ok(Ok(Some(reply))) = timeout(STREAM_SILENCE, stream.message()).await else { break };
            let Ok(block) = self.nodes.streamed_block(reply).await else { break };
            self.send(Arrival::Block(block.into()));
            blocks += 1;
        }
        blocks
    }
}
