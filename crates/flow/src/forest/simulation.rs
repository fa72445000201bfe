//! Seeded runs of the forest against made-up networks, with answers that arrive in any order.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const SEEDS: u64 = 3000;
const FIRST: u64 = 100;

#[derive(Clone, Copy)]
struct Claim {
    height: u64,
    id: Id,
    previous: Id,
}

#[derive(Clone, Copy)]
enum Fact {
    Receipt(Claim, Id),
    Seal(Claim),
}

#[derive(Clone, Copy)]
enum Answer {
    Block(u64),
    SealedResult(u64),
    Download(u64),
    Preview(u64, u64),
    Persisted,
    Fact(Fact),
}

fn id(height: u64, branch: u8) -> Id {
    let mut id = [branch; 32];
    id[..8].copy_from_slice(&height.to_be_bytes());
    id
}

/// Branch 0 is the one that gets sealed.
fn winner(height: u64) -> Claim {
    Claim { height, id: id(height, 0), previous: id(height - 1, 0) }
}

struct Network {
    payloads: BTreeMap<u64, Vec<Fact>>,
    /// For each height, that of the block with its seal.
    sealed_in: BTreeMap<u64, u64>,
    receipts: Vec<Fact>,
    last: u64,
}

impl Network {
    fn new(dice: &mut ChaCha8Rng) -> Self {
        let (length, fork_rate, lag) =
            (dice.random_range(1..40), dice.random_range(0..4), dice.random_range(1..6));
        let mut network =
            Self { payloads: BTreeMap::new(), sealed_in: BTreeMap::new(), receipts: Vec::new(), last: 0 };
        let mut parents = vec![winner(FIRST - 2)];
        for height in FIRST - 1..FIRST + length {
            let rivals = (1..=dice.random_range(0..=fork_rate * fork_rate / 2)).map(|branch| Claim {
                height,
                id: id(height, branch),
                previous: parents.choose(dice).unwrap().id,
            });
            parents = rivals.chain([winner(height)]).collect();
            for &claim in &parents {
                for _ in 0..dice.random_range(1..4) {
                    let receipt = Fact::Receipt(claim, [dice.random_range(0..4); 32]);
                    network.receipts.push(receipt);
                    network.payloads.entry(height + dice.random_range(1..=lag)).or_default().push(receipt);
                }
            }
            let stall = if dice.random_bool(0.05) { 30 } else { 0 };
            network.last = network.last.max(height + lag + stall);
            network.sealed_in.insert(height, network.last);
            // As at the end of a spork, some seals are in no block that we load.
            if dice.random_bool(0.95) {
                network.payloads.entry(network.last).or_default().push(Fact::Seal(winner(height)));
            }
        }
        network.payloads.values_mut().for_each(|facts| facts.shuffle(dice));
        network
    }

    fn heads_at(&self, finalized: u64) -> Heads {
        let sealed =
            self.sealed_in.iter().filter(|(_, holder)| **holder <= finalized).map(|(height, _)| *height);
        Heads { sealed: sealed.max().unwrap_or(FIRST - 2), finalized }
    }
}

#[derive(Default)]
struct Coverage {
    by_height: u64,
    refused: u64,
    abandoned: u64,
    shown: u64,
    discarded: u64,
    returns_to_tip: u64,
}

struct Simulation<'a> {
    dice: ChaCha8Rng,
    network: Network,
    forest: Forest,
    under_way: Vec<Answer>,
    early_blocks: BTreeSet<u64>,
    /// For each level, every result that was offered, with its executors.
    heard: BTreeMap<u64, BTreeMap<Id, BTreeSet<Id>>>,
    shown: BTreeSet<u64>,
    downloaded: BTreeMap<u64, Id>,
    handed: Vec<Id>,
    coverage: &'a mut Coverage,
}

impl Simulation<'_> {
    fn learn(&mut self, fact: Fact) {
        match fact {
            Fact::Seal(claim) => self.forest.add_seal(claim.height, claim.id).unwrap(),
            Fact::Receipt(Claim { height, id, previous }, executor) => {
                self.forest.add_result(height, id, previous);
                self.forest.add_receipt(id, executor);
                if self.forest.level(height).is_some() {
                    self.heard.entry(height).or_default().entry(id).or_default().insert(executor);
                    self.coverage.refused += u64::from(!self.forest.heights.contains_key(&id));
                }
            }
        }
    }

    fn deliver(&mut self, answer: Answer) {
        match answer {
            Answer::Block(height) => {
                self.early_blocks.insert(height);
                while self.early_blocks.remove(&self.forest.end()) {
                    let facts = self.network.payloads.get(&self.forest.end()).cloned();
                    self.forest.add_block();
                    facts.into_iter().flatten().for_each(|fact| self.learn(fact));
                }
            }
            Answer::SealedResult(height) => {
                let Claim { id, previous, .. } = winner(height);
                self.forest.add_seal(height, id).unwrap();
                self.forest.add_result(height, id, previous);
            }
            Answer::Download(height) => _ = self.forest.end_download(height, self.dice.random_bool(0.8)),
            Answer::Preview(height, ticket) if self.forest.end_preview(height, ticket) => {
                self.coverage.shown += u64::from(self.shown.insert(height));
            }
            Answer::Preview(..) => {}
            Answer::Persisted => self.forest.persisted(),
            Answer::Fact(fact) => self.learn(fact),
        }
    }

    /// `has_room` may be false for ever.
    fn ask(&mut self, has_room: bool, node: Heads) {
        self.under_way.extend(std::iter::from_fn(|| self.forest.block_to_load()).map(Answer::Block));
        for height in self.forest.seals_to_load() {
            assert!(height <= node.sealed, "an unsealed result is asked for");
            self.coverage.by_height += 1;
            self.under_way.push(Answer::SealedResult(height));
        }
        while let Some((height, id)) = self.forest.start_download(has_room) {
            assert!(height <= node.sealed, "outcomes are read for good before the seal");
            self.downloaded.insert(height, id);
            self.under_way.push(Answer::Download(height));
        }
        for review in self.forest.review(2) {
            match review {
                Review::Read { height, ticket } => self.under_way.push(Answer::Preview(height, ticket)),
                Review::Discard { height } => {
                    self.coverage.discarded += u64::from(self.shown.remove(&height))
                }
            }
        }
        while let Some(height) = self.forest.hand_over() {
            self.handed.push(self.downloaded[&height]);
            self.under_way.push(Answer::Persisted);
        }
    }

    fn check(&mut self) {
        let forest = &self.forest;
        let results = forest.levels.iter().map(|level| level.results.len()).sum::<usize>();
        assert!(forest.levels.len() as u64 <= forest.bound && results as u64 <= 3 * forest.bound);
        assert_eq!(results, forest.result_count());
        for &height in self.shown.range(forest.first..) {
            let mut unsealed = (forest.first..=height).rev().take_while(|&at| forest.seal_of(at).is_none());
            assert!(
                unsealed.all(|at| self.heard[&at].len() == 1),
                "outcomes are shown while results conflict"
            );
            let (&id, executors) = self.heard[&height].first_key_value().unwrap();
            assert!(self.heard[&height].len() == 1 && forest.seal_of(height).is_none_or(|seal| seal == id));
            assert!(
                executors.len() >= 2 && forest.agreement.required.iter().all(|id| executors.contains(id))
            );
        }
        let mut lost = Vec::new();
        for (height, level) in (forest.first..).zip(&forest.levels) {
            for result in &level.results {
                let is_rival = |height, id| forest.seal_of(height).is_some_and(|seal| seal != id);
                let has_lost = is_rival(height, result.id)
                    || is_rival(height - 1, result.previous)
                    || lost.contains(&result.previous);
                assert!(result.is_abandoned || !has_lost, "a rival's line goes on");
                assert!(!result.is_abandoned || result.id != winner(height).id, "the winner is abandoned");
                lost.extend(has_lost.then_some(result.id));
            }
        }
        self.coverage.abandoned += lost.len() as u64;
    }
}

fn simulate(seed: u64, coverage: &mut Coverage) {
    let mut dice = ChaCha8Rng::seed_from_u64(seed);
    let network = Network::new(&mut dice);
    let bound = *[1, 2, 3, 5, 8, 16, 64].choose(&mut dice).unwrap();
    let agreement =
        Agreement { executors: 2, required: dice.random_bool(0.3).then_some([0; 32]).into_iter().collect() };
    // A short restart, a long downtime, or all of the chain waiting.
    let mut finalized = *[FIRST - 1, FIRST + 20, network.last].choose(&mut dice).unwrap().min(&network.last);
    let (room_rate, pace) = (*[0.0, 0.5, 1.0].choose(&mut dice).unwrap(), dice.random_range(0.02..0.5));
    let mut run = Simulation {
        forest: Forest::new(FIRST, bound, agreement),
        under_way: Vec::new(),
        early_blocks: BTreeSet::new(),
        heard: BTreeMap::new(),
        shown: BTreeSet::new(),
        downloaded: BTreeMap::new(),
        handed: Vec::new(),
        dice,
        network,
        coverage,
    };
    let mut node = run.network.heads_at(finalized);
    run.forest.raise_heads(node);
    for step in 0.. {
        assert!(step < 100_000, "seed {seed} does not end");
        let (reached_tip, has_room) = (run.forest.reaches_tip(), run.dice.random_bool(room_rate));
        run.ask(has_room, node);
        run.check();
        if run.under_way.is_empty() {
            assert_eq!(run.forest.first(), FIRST.max(node.sealed + 1), "seed {seed} is stuck");
            if finalized == run.network.last {
                break;
            }
        }
        if finalized < run.network.last && (run.under_way.is_empty() || run.dice.random_bool(pace)) {
            finalized += 1;
            node = run.network.heads_at(finalized);
            run.forest.raise_heads(node);
            run.forest.raise_heads(run.network.heads_at(finalized - run.dice.random_range(0..10)));
            run.under_way
                .extend(run.network.receipts.choose_multiple(&mut run.dice, 3).copied().map(Answer::Fact));
        } else {
            let answer = run.under_way.swap_remove(run.dice.random_range(0..run.under_way.len()));
            run.deliver(answer);
        }
        run.coverage.returns_to_tip += u64::from(!reached_tip && run.forest.reaches_tip());
    }
    let sealed: Vec<Id> = (FIRST..=node.sealed).map(|height| winner(height).id).collect();
    assert!(run.handed == sealed, "seed {seed} persists another chain");
}

#[test]
fn in_any_order_the_forest_holds_its_bound_makes_progress_and_persists_exactly_the_sealed_chain() {
    let mut coverage = Coverage::default();
    (0..SEEDS).for_each(|seed| simulate(seed, &mut coverage));
    let Coverage { by_height, refused, abandoned, shown, discarded, returns_to_tip } = coverage;
    let counts = [by_height, refused, abandoned, shown, discarded, returns_to_tip];
    assert!(counts.iter().all(|&count| count > 100), "the runs miss a case: {counts:?}");
}

#[test]
fn nodes_that_disagree_on_a_seal_are_an_error() {
    let mut forest = Forest::new(FIRST, 4, Agreement { executors: 2, required: Vec::new() });
    forest.add_block();
    forest.add_seal(FIRST, id(FIRST, 0)).unwrap();
    assert!(forest.add_seal(FIRST, id(FIRST, 1)).is_err());
}
