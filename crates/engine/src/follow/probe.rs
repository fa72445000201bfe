//! Looks whether a preferred node has returned, on a thread of its own, so that following goes on meanwhile.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::preference::ProbeSchedule;
use crate::{Live, News, Node, Point, Stop, beside, check_stop};

/// How long a node has, once connected, to show that it can serve.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(100);

/// Where following stands when a probe starts.
pub struct Probe {
    /// The place of the node that is followed. Those before it are probed.
    pub node: usize,
    pub node_height: u64,
    pub tip: Option<Point>,
}

pub struct Prober {
    pub schedule: ProbeSchedule,
    probes: Sender<Probe>,
    /// For each probe, the earliest node that can serve.
    answers: Receiver<Option<usize>>,
    is_probing: bool,
}

impl Prober {
    /// The prober's thread ends with `work`.
    pub fn during<T>(live: &Live, stop: &Stop, work: impl FnOnce(Self) -> T) -> T {
        let ((probes, probed), (answer, answers)) = (mpsc::channel::<Probe>(), mpsc::channel());
        let answer_probes = move |stop: &Stop| {
            for probe in probed {
                let mut preferred = live.nodes[..probe.node].iter();
                _ = answer.send(preferred.position(|node| can_serve(&**node, &probe, stop).unwrap_or(false)));
            }
        };
        let prober = Self { schedule: ProbeSchedule::default(), probes, answers, is_probing: false };
        beside(stop, answer_probes, || work(prober))
    }

    /// Returns a node to go back to, or starts a probe if one is due. It never waits.
    pub fn poll(&mut self, probe: Probe) -> Option<usize> {
        let now = Instant::now();
        if !self.is_probing {
            self.is_probing = self.schedule.take_turn(now) && self.probes.send(probe).is_ok();
            return None;
        }
        let answer = self.answers.try_recv().ok()?;
        self.is_probing = false;
        let preferred = answer.filter(|&place| place < probe.node)?;
        self.schedule.went_back(now);
        Some(preferred)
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
            News::Block(header, _) => header.parent == probe.tip.map(|tip| tip.hash),
            News::AtTip => true,
            News::Back(_) | News::NoCommonPoint => false,
            News::Nothing => continue,
        };
        let height = probe.node_height.max(probe.tip.map_or(0, |tip| tip.height));
        return Ok(has_our_chain && feed.node_height() >= height);
    }
    Ok(false)
}
