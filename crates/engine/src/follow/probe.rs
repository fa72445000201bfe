//! Looks whether a preferred node has returned, on a thread of its own, so that following goes on meanwhile.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::block::Point;
use crate::source::failover::Failover;
use crate::source::node::{FeedEvent, Node, NodeSet};
use crate::support::error::{Stop, check_stop};
use crate::support::threads::beside;

/// How long a node has, once connected, to show that it can serve.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(100);

/// Where following stands when a probe starts.
pub struct Probe {
    /// The ordinal of the node that is followed. Those before it are probed.
    pub node: usize,
    pub node_height: u64,
    pub tip: Option<Point>,
}

pub struct Prober {
    probes: Sender<Probe>,
    /// For each probe, the earliest node that can serve.
    answers: Receiver<Option<usize>>,
    is_probing: bool,
}

impl Prober {
    /// The prober's thread ends with `work`.
    pub fn during<T>(node_set: &NodeSet, stop: &Stop, work: impl FnOnce(Self) -> T) -> T {
        let ((probes, probed), (answer, answers)) = (mpsc::channel::<Probe>(), mpsc::channel());
        let answer_probes = move |stop: &Stop| {
            for probe in probed {
                let mut preferred = node_set.nodes[..probe.node].iter();
                _ = answer.send(preferred.position(|node| can_serve(&**node, &probe, stop).unwrap_or(false)));
            }
        };
        let prober = Self { probes, answers, is_probing: false };
        beside(stop, answer_probes, || work(prober))
    }

    /// Returns a node that can serve again, or starts a probe if one is due. It never waits.
    pub fn poll(&mut self, failover: &Failover, probe: Probe) -> Option<usize> {
        if !self.is_probing {
            self.is_probing = failover.is_probe_due() && self.probes.send(probe).is_ok();
            return None;
        }
        let answer = self.answers.try_recv().ok()?;
        self.is_probing = false;
        answer
    }
}

/// A node that answers may still be catching up, or be on another fork. It must be as far as the present one, and
/// either stand at our tip or give the block after it.
fn can_serve(node: &dyn Node, probe: &Probe, stop: &Stop) -> Result<bool> {
    let mut feed = node.connect(&[probe.tip], stop)?;
    let began = Instant::now();
    while began.elapsed() < TIME_LIMIT {
        check_stop(stop)?;
        let has_our_chain = match feed.next(TICK)? {
            FeedEvent::Block(header, _) => header.parent == probe.tip.map(|tip| tip.hash),
            FeedEvent::AtTip => true,
            FeedEvent::Back(_) | FeedEvent::NoCommonPoint => false,
            FeedEvent::Nothing => continue,
        };
        let height = probe.node_height.max(probe.tip.map_or(0, |tip| tip.height));
        return Ok(has_our_chain && feed.node_height() >= height);
    }
    Ok(false)
}
