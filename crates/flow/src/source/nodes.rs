//! All the nodes: which of them serve a height, and asking those in turn within the limits of rate and memory.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use bytesize::ByteSize;
use chainsink_engine::{Hint, Unusable};
use itertools::Itertools;
use prost::Message;
use tokio::sync::Semaphore;
use tonic::Status;
use tracing::warn;

use super::endpoint::{CallError, EXECUTION_DATA, Endpoint, Method};
use super::node::{AccessNode, NodeFacts};
use crate::Metrics;
use crate::forest::Heads;

/// How often a call that is refused for its rate is made again before the next node is asked.
const TRIES_AT_A_RATE_LIMIT: usize = 4;
const PATIENCE: Duration = Duration::from_secs(45);
const PATIENCE_FOR_A_LARGE_ANSWER: Duration = Duration::from_secs(600);

/// A node whose head is so many blocks below a height is asked for it last.
const FAR_BEHIND: u64 = 16;

pub struct Nodes {
    pub access: Vec<AccessNode>,
    /// The servers of execution data. They are asked before the access nodes for the newest spork, and after them
    /// for the others.
    pub data: Vec<Endpoint>,
    pub has_had_data: AtomicBool,
    pub data_warning: Once,
    pub calls: Semaphore,
    /// An answer's size is not known ahead. All calls in flight may have this much, and one that needs more is made
    /// again with a permit from `large_calls`.
    pub usual_bytes: usize,
    pub large_calls: Semaphore,
    pub most_bytes: usize,
    pub metrics: Arc<Metrics>,
}

impl Nodes {
    /// What each node last said, of those that have answered.
    pub fn facts(&self) -> Vec<NodeFacts> {
        self.access.iter().filter_map(|node| node.known.lock().facts.clone()).collect()
    }

    /// The heights at which the known sporks start, rising.
    pub fn sporks(&self) -> Vec<u64> {
        let root = |node: &AccessNode| node.known.lock().facts.as_ref().map(|facts| facts.spork_root);
        self.access.iter().filter_map(root).sorted().dedup().collect()
    }

    /// The nodes that have this height, best first: healthy ones before others, and then in the order given.
    ///
    /// An old spork's node may have finalized blocks past the next root, which are no part of the chain.
    pub fn serving(&self, height: u64) -> Vec<&AccessNode> {
        let spork = self.sporks().into_iter().rfind(|&root| root <= height);
        let serves = |facts: &NodeFacts| Some(facts.spork_root) == spork && facts.root <= height;
        let nodes = self.access.iter().filter(|node| node.known.lock().facts.as_ref().is_some_and(serves));
        let is_behind =
            |node: &AccessNode| node.known.lock().heads.finalized.saturating_add(FAR_BEHIND) < height;
        // The keys are worked out once, since they may change meanwhile.
        nodes.sorted_by_cached_key(|node| (node.is_unhealthy(), is_behind(node))).collect()
    }

    pub fn heads(&self) -> Heads {
        let newest = self.serving(u64::MAX).into_iter().map(|node| node.known.lock().heads);
        newest.fold(Heads::default(), |all, node| Heads {
            sealed: all.sealed.max(node.sealed),
            finalized: all.finalized.max(node.finalized),
        })
    }

    /// Fails for a height that lies before every node's root, or between two sporks' nodes.
    pub fn check_served(&self, height: u64) -> Result<()> {
        let (facts, serving) = (self.facts(), self.serving(height));
        let Some(next) = facts.iter().map(|facts| facts.root).filter(|&root| root > height).min() else {
            return Ok(());
        };
        let is_past = self.sporks().last().is_some_and(|&newest| newest > height);
        if serving.iter().any(|node| !is_past || node.known.lock().heads.sealed >= height) {
            return Ok(());
        }
        let hint = "each spork is served by its own node: add one that has this block with another --access; \
                    an empty database can also start later, with --from-height";
        let error = anyhow!("no node serves block {height}; the next that one has is {next}");
        let have_all_answered = facts.len() == self.access.len();
        Err(if have_all_answered { error.context(Unusable) } else { error }.context(Hint(hint.to_owned())))
    }

    /// The servers worth asking, best first.
    pub fn offering(&self, height: u64, method: Method) -> Vec<&Endpoint> {
        let is_data = method == EXECUTION_DATA;
        let in_newest = self.sporks().last().is_some_and(|&root| root <= height);
        let data = |is_wanted: bool| self.data.iter().filter(move |_| is_data && is_wanted);
        let access = self.serving(height).into_iter().map(|node| &node.endpoint);
        let all = data(in_newest).chain(access).chain(data(!in_newest));
        // Execution data can be done without, so a server that is down is not waited for.
        all.filter(|server| !(server.lacks(method) || is_data && server.is_shunned())).collect()
    }

    /// The first answer that passes `check`, from one round of the servers.
    pub async fn ask<Q: Message + Clone + 'static, A: Message + Default + 'static, T>(
        &self,
        height: u64,
        method: Method,
        message: Q,
        check: impl Fn(A) -> Result<T>,
    ) -> Result<T> {
        let mut first_error = None;
        for server in self.offering(height, method) {
            match self.call(server, method, &message).await.and_then(&check) {
                Ok(answer) => return Ok(answer),
                Err(error) => {
                    let is_for_data = self.data.iter().any(|data| std::ptr::eq(data, server));
                    if is_for_data && (server.is_shunned() || server.lacks(method)) {
                        self.data_warning.call_once(|| {
                            warn!("--execution-data {server} is done without while it fails: {error}")
                        });
                    }
                    first_error.get_or_insert_with(|| error.context(server.to_string()));
                }
            }
        }
        let unoffered =
            || CallError::new(method, &Status::unimplemented("no node of that spork offers it")).into();
        Err(first_error.unwrap_or_else(unoffered))
    }

    async fn call<Q: Message + Clone + 'static, A: Message + Default + 'static>(
        &self,
        server: &Endpoint,
        method: Method,
        message: &Q,
    ) -> Result<A> {
        let (_permit, mut large, mut tries) = (self.calls.acquire().await?, None, 1);
        loop {
            server.await_pace().await;
            let (most_bytes, patience) = if large.is_some() {
                (self.most_bytes, PATIENCE_FOR_A_LARGE_ANSWER)
            } else {
                (self.usual_bytes, PATIENCE)
            };
            match server.call(method, message.clone(), most_bytes, patience).await {
                Err(refusal) if refusal.is_too_large() && large.is_none() => {
                    large = Some(self.large_calls.acquire().await?);
                }
                Err(refusal) if refusal.is_too_large() => return Err(self.too_large(refusal)),
                Err(refusal) if refusal.is_rate_limit() => {
                    self.metrics.rate_limited.inc();
                    server.pace.refused();
                    if tries == TRIES_AT_A_RATE_LIMIT {
                        return Err(refusal.into());
                    }
                    tries += 1;
                }
                answer => {
                    server.pace.accepted();
                    return Ok(answer?);
                }
            }
        }
    }

    fn too_large(&self, refusal: CallError) -> Error {
        let limit = ByteSize(self.most_bytes as u64).display().si();
        let hint = Hint(format!("raise --memory: an answer may take an eighth of it, which is now {limit}"));
        Error::new(refusal).context(Unusable).context(hint)
    }
}
