//! A chain, its node and a database.

use chainsink_testkit::command::{Digests, Invocation, Running};
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, Spec};

use crate::support::http;
use crate::support::scene::{self, Setup};

pub type Scene = scene::Scene<Flow>;

pub struct Flow {
    pub chain: Chain,
    pub node: MockNode,
}

impl Setup for Flow {
    type Height = u64;
}

impl Scene {
    pub fn new(seed: u64, blocks: u64) -> Self {
        Self::of(&Chain::new(Spec::new(seed)).grown(blocks))
    }

    /// Without rivals, and with every block sealed but the last, which holds the seal.
    pub fn settled(seed: u64) -> Self {
        let chain = Chain::new(Spec { rivals_every: 0, transactions: 6, ..Spec::new(seed) }).grown(5);
        chain.seal(chain.finalized());
        Self::of(&chain)
    }

    pub fn of(chain: &Chain) -> Self {
        Self::with(|_| Flow { chain: chain.clone(), node: MockNode::new(chain) })
    }

    pub fn sync(&self) -> Invocation {
        self.command(&["sync", "flow"]).option("--access", self.node.url())
    }

    pub fn once(&self) -> Invocation {
        self.sync().arg("--once")
    }

    /// Returns when it is at the tip.
    pub fn follow(&self, args: &[&str]) -> Running {
        let mut running = self.sync().args(["--listen", "0"]).args(args).spawn();
        self.await_heads(&mut running);
        running
    }

    #[track_caller]
    pub fn await_heads(&self, running: &mut Running) {
        let heads = format!("{}|{}", self.chain.sealed(), self.chain.finalized());
        self.await_answer(running, "SELECT sealed, finalized FROM heights", heads);
    }

    /// Of a fresh database that is loaded in one go.
    pub fn straight_load(&self) -> Digests {
        let fresh = Self::of(&self.chain);
        fresh.once().succeeds();
        fresh.digests()
    }
}

/// `name` is without `chainsink_`.
pub fn metric(running: &Running, name: &str) -> Option<f64> {
    let (_, page) = http::get(running, "/metrics")?;
    page.lines()
        .find_map(|line| line.strip_prefix("chainsink_")?.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[track_caller]
pub fn await_metric(running: &mut Running, name: &str, value: u64) {
    running.wait_until(&format!("{name} is {value}"), |running| metric(running, name) == Some(value as f64));
}

pub fn lines(rows: impl IntoIterator<Item = String>) -> String {
    rows.into_iter().collect::<Vec<_>>().join("\n")
}
