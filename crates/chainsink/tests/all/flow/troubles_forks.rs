//! Executors disagree. A rival's outcomes may be shown as provisional, and never reach the sealed tables.

use chainsink_testkit::flow::node::{Behaviour, MockNode};
use chainsink_testkit::flow::wire::Encoding;
use chainsink_testkit::flow::{Chain, Fork, RIVAL_EVENT, Spec};

use super::trial::Trial;

const RIVAL: Fork = Fork::Rival(0);
const OUTCOMES: &str = "GetTransactionResultsByBlockID";

/// A sync at the tip of a chain whose last blocks, from `first` on, no one has executed.
struct Contest {
    chain: Chain,
    node: MockNode,
    trial: Trial,
    first: u64,
}

impl Contest {
    fn new(behave: impl FnOnce(&mut Behaviour), flags: &[&str]) -> Self {
        let chain = Chain::new(Spec::new(5)).grown(10);
        chain.seal(chain.finalized());
        chain.finalize();
        let node = MockNode::with(&chain, behave);
        let mut trial = Trial::start(&[&node], flags);
        trial.reach(&chain);
        Self { first: chain.sealed() + 1, chain, node, trial }
    }

    /// Until the provisional views give this result's outcomes for the block.
    #[track_caller]
    fn shows(&mut self, height: u64, fork: Fork) {
        let outcomes = self.chain.outcomes(height, fork, Encoding::Ccf);
        let computation: u64 = outcomes.iter().map(|outcome| outcome.computation).sum();
        let events: usize = outcomes.iter().map(|outcome| outcome.events.len()).sum();
        let query = format!(
            "SELECT sum(computation_used), (SELECT count(*) FROM provisional_event WHERE height = {height})
             FROM provisional_tx WHERE height = {height}"
        );
        self.trial.wait_for(&query, format!("{computation}|{events}"));
    }

    /// Once chainsink knows so many results for the block, it shows no outcome from there up.
    #[track_caller]
    fn hides(&mut self, height: u64, results: usize) {
        self.trial
            .wait_for(&format!("SELECT count(*) FROM provisional_result WHERE height = {height}"), results);
        let shown = format!(
            "SELECT count(*) FROM (SELECT height FROM provisional_tx UNION ALL SELECT height FROM provisional_event) AS shown
             WHERE height >= {height}"
        );
        assert_eq!(self.trial.scene.query(&shown), "0");
    }

    fn ends_well(mut self) {
        self.chain.seal(self.chain.finalized());
        self.trial.reach(&self.chain);
        let left = format!("SELECT count(*) FROM provisional_event WHERE type = '{RIVAL_EVENT}'");
        assert_eq!(self.trial.scene.query(&left), "0");
        self.trial.ends_well(&[&self.chain]);
    }
}

#[test]
fn outcomes_are_hidden_while_results_conflict() {
    let mut contest = Contest::new(|node| node.prefers_rivals = true, &[]);
    let (chain, first) = (contest.chain.clone(), contest.first);
    chain.execute(first, Fork::Winner, &[0]);
    contest.hides(first, 1);
    chain.execute(first, Fork::Winner, &[1]);
    chain.execute(first + 1, Fork::Winner, &[0, 1]);
    contest.shows(first, Fork::Winner);
    contest.shows(first + 1, Fork::Winner);
    chain.execute(first, RIVAL, &[2]);
    chain.finalize();
    contest.hides(first, 2);
    chain.seal(first);
    contest.shows(first + 1, Fork::Winner);
    contest.ends_well();
}

#[test]
fn a_branch_that_was_shown_is_abandoned_when_its_rival_is_sealed() {
    let mut contest = Contest::new(|node| node.lacks_execution_data = true, &[]);
    let (chain, first) = (contest.chain.clone(), contest.first);
    // No block holds these receipts, so only the receipt calls tell of them.
    (first..first + 3).for_each(|height| chain.gossip(height, RIVAL, &[2, 3]));
    contest.shows(first + 2, RIVAL);
    chain.seal(first);
    contest.trial.reach(&chain);
    let alive = "SELECT count(*) FROM provisional_result WHERE pipeline <> 'abandoned'";
    contest.trial.wait_for(&format!("SELECT ({alive}), (SELECT count(*) FROM provisional_tx)"), "0|0");
    contest.ends_well();
}

#[test]
fn without_receipt_calls_the_payloads_tell_of_rivals() {
    let mut contest = Contest::new(|node| (node.lacks_receipt_calls, node.lacks_streams) = (true, true), &[]);
    let (chain, first) = (contest.chain.clone(), contest.first);
    chain.execute(first, RIVAL, &[2, 3, 4]);
    chain.finalize();
    contest.shows(first, RIVAL);
    chain.execute(first, Fork::Rival(1), &[5]);
    chain.execute(first, Fork::Winner, &[0]);
    chain.finalize();
    contest.hides(first, 3);
    contest.ends_well();
}

#[test]
fn outcomes_that_came_from_a_rival_which_it_never_saw_are_read_again() {
    let behave = |node: &mut Behaviour| (node.lacks_receipt_calls, node.prefers_rivals) = (true, true);
    let mut contest = Contest::new(behave, &[]);
    let (chain, first) = (contest.chain.clone(), contest.first);
    let asked = contest.node.calls(OUTCOMES);
    chain.gossip(first, RIVAL, &[2]);
    chain.execute(first, Fork::Winner, &[0, 1]);
    chain.finalize();
    contest
        .trial
        .running
        .wait_until("it has read ahead of the seal", |_| contest.node.calls(OUTCOMES) > asked);
    contest.ends_well();
}

#[test]
fn a_backend_that_has_not_seen_the_seal_cannot_slip_a_rival_in() {
    let behave = |node: &mut Behaviour| {
        (node.stale_one_in, node.stale_by) = (Some(2), 1);
        (node.prefers_rivals, node.lacks_execution_data) = (true, true);
    };
    let contest = Contest::new(behave, &[]);
    let chain = &contest.chain;
    for height in contest.first..contest.first + 20 {
        chain.execute(height, RIVAL, &[2, 3]);
        chain.finalize();
    }
    contest.ends_well();
}

#[test]
fn a_crash_while_a_rival_is_shown_leaves_no_trace_of_it() {
    let mut contest = Contest::new(|_| {}, &[]);
    let (chain, first) = (contest.chain.clone(), contest.first);
    (first..first + 2).for_each(|height| chain.execute(height, RIVAL, &[2, 3]));
    contest.shows(first + 1, RIVAL);
    contest.trial = contest.trial.crash(|| {
        chain.execute(first, Fork::Winner, &[0, 1]);
        chain.finalize();
    });
    contest.hides(first, 2);
    contest.ends_well();
}

#[test]
fn a_forest_that_fills_with_rivals_falls_back_and_returns_to_live() {
    let mut contest = Contest::new(|node| node.prefers_rivals = true, &["--forest-blocks", "8"]);
    let (chain, first) = (contest.chain.clone(), contest.first);
    for height in first..first + 40 {
        (0..3).for_each(|rival| chain.execute(height, Fork::Rival(rival), &[2 + 2 * rival, 3 + 2 * rival]));
        chain.finalize();
    }
    contest.hides(first, 3);
    let span = "SELECT max(height) - min(height) < 8 FROM provisional_result";
    assert_eq!(contest.trial.scene.query(span), "t");
    // Far more views than the forest has room for blocks.
    chain.skip_views(5000);
    chain.seal(chain.finalize());
    contest.trial.reach(&chain);
    chain.execute(chain.sealed() + 1, Fork::Winner, &[0, 1]);
    contest.shows(chain.sealed() + 1, Fork::Winner);
    contest.ends_well();
}

/// Ten more blocks are sealed, although more executors vouch for their rivals.
fn outvote(chain: &Chain) {
    chain.seal(chain.finalized());
    for height in (chain.sealed() + 1..).take(10) {
        chain.execute(height, RIVAL, &[2, 3, 4]);
        chain.finalize();
    }
    chain.seal(chain.finalized());
}

fn a_second_node_puts_right_one_that_ignores_seals(lacks_execution_data: bool) {
    let chain = Chain::new(Spec::new(6)).grown(5);
    outvote(&chain);
    let [wrong, right] = [true, false].map(|ignores_seals| {
        MockNode::with(&chain, |node| {
            (node.ignores_seals, node.lacks_execution_data) = (ignores_seals, lacks_execution_data)
        })
    });
    let mut trial = Trial::start(&[&wrong, &right], &[]);
    trial.reach(&chain);
    outvote(&chain);
    trial.ends_well(&[&chain]);
}

#[test]
fn a_node_that_ignores_the_seal_cannot_slip_a_rival_in() {
    a_second_node_puts_right_one_that_ignores_seals(true);
}

#[test]
fn a_node_that_ignores_the_seal_cannot_spoil_the_error_messages() {
    a_second_node_puts_right_one_that_ignores_seals(false);
}

#[test]
fn a_node_that_ignores_the_seal_and_gives_no_computation_cannot_slip_a_rival_in() {
    let chain = Chain::new(Spec::new(6)).grown(5);
    outvote(&chain);
    let wrong = MockNode::with(&chain, |node| {
        (node.ignores_seals, node.lacks_computation, node.lacks_execution_data) = (true, true, true);
    });
    let right = MockNode::with(&chain, |node| node.lacks_execution_data = true);
    let mut trial = Trial::start(&[&wrong, &right], &[]);
    trial.reach(&chain);
    outvote(&chain);
    trial.reach(&chain);
    let totals = chain.totals();
    let found = trial.scene.query("SELECT count(*), (SELECT count(*) FROM tx_event) FROM tx WHERE failed");
    assert_eq!(found, format!("{}|{}", totals.failed, totals.events));
}
