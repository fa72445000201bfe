//! An access node, and what it says of itself: its network, its spork and its heads.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use prost::Message;
use tonic::Code;

use super::endpoint::{self, CallError, Endpoint, Method};
use crate::forest::Heads;
use crate::wire::{ByHeight, Empty, HeaderReply, Latest, NetworkReply, VersionReply};

const PATIENCE: Duration = Duration::from_secs(10);
/// A node that takes longer than this to name its two heads is slow.
const SLOW: Duration = Duration::from_secs(2);
const RATE_LIMIT_PAUSE: Duration = Duration::from_millis(50);
const SMALL_ANSWER_BYTES: usize = 1 << 20;
const SEALED: Latest = Latest { is_sealed: true };
const FINALIZED: Latest = Latest { is_sealed: false };

/// What a check asks a node for.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Heads,
    HeadsAndFacts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFacts {
    pub chain_id: String,
    pub spork_root: u64,
    /// Its first block, which may be later than its spork's.
    pub root: u64,
}

#[derive(Clone, Default)]
pub struct NodeStatus {
    pub facts: Option<NodeFacts>,
    pub heads: Heads,
    /// How many checks in a row it has failed, and why the last did.
    pub failures: (u32, String),
    /// Whether it was slow at the last check that it passed.
    is_slow: bool,
}

pub struct AccessNode {
    pub endpoint: Endpoint,
    pub known: Mutex<NodeStatus>,
}

impl AccessNode {
    /// Whether the other nodes should be asked first. That lasts until it passes a check in good time.
    pub fn is_unhealthy(&self) -> bool {
        let known = self.known.lock();
        known.failures.0 > 0 || known.is_slow || self.endpoint.is_shunned()
    }

    /// These few calls do not queue behind the downloads.
    async fn call<Q: Message + Clone + 'static, A: Message + Default + 'static>(
        &self,
        method: Method,
        message: Q,
    ) -> Result<A, CallError> {
        let began = Instant::now();
        loop {
            match self.endpoint.call(method, message.clone(), SMALL_ANSWER_BYTES, PATIENCE).await {
                Err(refusal) if refusal.is_rate_limit() && began.elapsed() < 3 * PATIENCE => {
                    self.endpoint.pace.refused();
                    tokio::time::sleep(RATE_LIMIT_PAUSE).await;
                }
                answer => return answer,
            }
        }
    }

    async fn head(&self, latest: Latest) -> Result<u64> {
        let reply: HeaderReply = self.call(endpoint::LATEST_HEADER, latest).await?;
        let height = reply.header.context("it has no latest block")?.height;
        ensure!(i64::try_from(height).is_ok(), "it claims the height {height}");
        Ok(height)
    }

    async fn facts(&self) -> Result<NodeFacts> {
        let NetworkReply { chain_id } = self.call(endpoint::NETWORK, Empty {}).await?;
        let is_plain = chain_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        ensure!(is_plain && (1..=40).contains(&chain_id.len()), "it does not name a Flow network");
        let info = match self.call::<_, VersionReply>(endpoint::VERSION, Empty {}).await {
            Err(CallError { code: Code::Unimplemented, .. }) => None,
            reply => reply?.info,
        };
        let earlier = self.known.lock().facts.clone();
        let (spork_root, root) = match info.map(|info| (info.spork_root_height, info.node_root_height)) {
            Some((spork_root, root)) if spork_root.max(root) > 0 => (spork_root, spork_root.max(root)),
            _ if let Some(earlier) = earlier => (earlier.spork_root, earlier.root),
            _ => self.find_root().await.map(|root| (root, root))?,
        };
        Ok(NodeFacts { chain_id, spork_root, root })
    }

    /// The nodes of old sporks do not say where they start.
    async fn find_root(&self) -> Result<u64> {
        let (mut low, mut high, mut height) = (0, self.head(SEALED).await?, 0);
        while low < high {
            match self.call::<_, HeaderReply>(endpoint::HEADER, ByHeight { height, full_block: false }).await
            {
                Ok(_) => high = height,
                Err(CallError {
                    code: Code::NotFound | Code::OutOfRange | Code::InvalidArgument, ..
                }) => low = height + 1,
                Err(refusal) => return Err(refusal.into()),
            }
            height = low.midpoint(high);
        }
        Ok(low)
    }

    /// Updates what is known of the node. Even its facts can change: after a spork, the same address has another
    /// node.
    pub async fn check(&self, check: Check) -> Result<()> {
        let asked = async {
            let facts = if check == Check::HeadsAndFacts { Some(self.facts().await?) } else { None };
            let began = Instant::now();
            // In this order, the block with the last seal is among the finalized ones.
            let heads = Heads { sealed: self.head(SEALED).await?, finalized: self.head(FINALIZED).await? };
            anyhow::Ok((facts, heads, began.elapsed()))
        };
        let answer = asked.await.with_context(|| self.endpoint.to_string());
        let known = &mut *self.known.lock();
        let (facts, heads, took) =
            answer.inspect_err(|error| known.failures = (known.failures.0 + 1, format!("{error:#}")))?;
        if facts.is_some() && facts != known.facts {
            *known = NodeStatus { facts, ..NodeStatus::default() };
        }
        known.failures.0 = 0;
        known.is_slow = took > SLOW;
        known.heads.sealed = known.heads.sealed.max(heads.sealed);
        known.heads.finalized = known.heads.finalized.max(heads.finalized);
        Ok(())
    }
}
