//! A `sync flow` that follows troubled nodes, and what it must end in.

use chainsink_testkit::command::{Digests, Invocation, Running, assert_same};
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, Fork, Totals};

use crate::support::scene::Scene;

pub struct Trial {
    pub running: Running,
    pub scene: Scene<()>,
    flags: Vec<String>,
}

fn sync(scene: &Scene<()>, flags: &[String]) -> Invocation {
    scene.command(&["sync", "flow", "--jobs", "2", "--connections", "2"]).args(flags)
}

fn access(nodes: &[&MockNode]) -> Vec<String> {
    nodes.iter().map(|node| format!("--access={}", node.url())).collect()
}

/// What one undisturbed run leaves, from a healthy node for each spork.
pub fn straight_load(sporks: &[&Chain]) -> Digests {
    let nodes: Vec<_> = sporks.iter().map(|chain| MockNode::new(chain)).collect();
    let scene = Scene::with(|_| ());
    sync(&scene, &access(&Vec::from_iter(&nodes))).arg("--once").succeeds();
    scene.digests()
}

impl Trial {
    pub fn start(nodes: &[&MockNode], more: &[&str]) -> Self {
        let flags: Vec<_> =
            access(nodes).into_iter().chain(more.iter().map(|flag| flag.to_string())).collect();
        let scene = Scene::with(|_| ());
        Self { running: sync(&scene, &flags).spawn(), scene, flags }
    }

    /// Kills it, and starts it again afterwards.
    pub fn crash(self, meanwhile: impl FnOnce()) -> Self {
        self.running.kill();
        meanwhile();
        Self { running: sync(&self.scene, &self.flags).spawn(), ..self }
    }

    #[track_caller]
    pub fn wait_for(&mut self, query: &str, answer: impl ToString) {
        self.scene.await_answer(&mut self.running, query, answer);
    }

    /// Until all that is sealed is loaded and indexed.
    #[track_caller]
    pub fn reach(&mut self, chain: &Chain) {
        self.wait_for(
            "SELECT height FROM chainsink.cursor, chainsink.state WHERE stage = 'ready'",
            chain.sealed(),
        );
    }

    /// Until the node has had so many more calls of one kind, which shows that chainsink keeps trying.
    #[track_caller]
    pub fn wait_for_calls(&mut self, node: &MockNode, prefix: &str, more: u64) {
        let calls = node.calls(prefix) + more;
        self.running.wait_until(&format!("it has called {prefix} again"), |_| node.calls(prefix) >= calls);
    }

    /// With the last spork's sealed blocks loaded, it must stop cleanly and hold just what the generator made.
    #[track_caller]
    pub fn ends_as(mut self, sporks: &[&Chain], straight: &Digests) {
        self.reach(sporks[sporks.len() - 1]);
        let log = self.running.interrupt().success().stderr;
        assert!(!log.contains("panicked"), "{log}");

        let (mut totals, mut results) = (Totals::default(), Vec::new());
        for (index, chain) in sporks.iter().enumerate() {
            let heights = chain.root()..=sporks.get(index + 1).map_or(chain.sealed(), |next| next.root() - 1);
            totals = totals.and(chain, heights.clone());
            results.extend(heights.map(|height| hex::encode(chain.result_id(height, Fork::Winner))));
        }
        let ask = |query: &str| self.scene.query(query);
        let figures: Vec<_> = totals.figures().iter().map(u64::to_string).collect();
        assert_eq!(ask(&Totals::query()), figures.join("|"));
        let by_type: Vec<_> =
            totals.events_by_type.iter().map(|(kind, count)| format!("{kind}|{count}")).collect();
        assert_eq!(
            ask(r#"SELECT type, count(*) FROM tx_event GROUP BY 1 ORDER BY type COLLATE "C""#),
            by_type.join("\n")
        );
        assert_eq!(ask("SELECT encode(hash, 'hex') FROM sealed_result ORDER BY height"), results.join("\n"));
        // Sealed rows are written once, so without a rollback no wrong row can have come and gone.
        assert_eq!(ask("SELECT count(*) FROM chainsink.event WHERE kind = 'rollback'"), "0");
        assert_same(&self.scene.digests(), straight);
    }

    #[track_caller]
    pub fn ends_well(self, sporks: &[&Chain]) {
        self.ends_as(sporks, &straight_load(sporks));
    }
}
