//! Whatever forks and failures nodes go through, the rows are those of a straight load of the chain that has won.

use rand::Rng;

use super::fixtures::chain::{Block, archive_scope, grow};
use super::fixtures::files::Files;
use super::fixtures::live_sink::MemorySink;
use super::fixtures::model::archived_rows_of;
use super::fixtures::node::{Behaviour, MemoryNode};
use super::fixtures::sink::{AppendOnlySink, Call, Injected, fail_at};
use super::fixtures::{Random, Run, for_seeds};
use crate::{Node, NodeSet, Remedy, TipRule};

const FINALITY: usize = 5;

/// Eight chains. Each is longer than the one before, and undoes no more than [`FINALITY`] of its blocks.
fn forking_chains(first_length: usize, random: &mut Random) -> Vec<Vec<Block>> {
    let mut chains = vec![grow(&[], first_length, random)];
    while let Some(last) = chains.last().filter(|_| chains.len() < 8) {
        let kept = last.len().saturating_sub(random.random_range(0..=FINALITY));
        chains.push(grow(&last[..kept], last.len() + random.random_range(1..4), random));
    }
    chains
}

fn node_set(nodes: Vec<Box<dyn Node>>, random: &mut Random) -> NodeSet {
    let tip_rule = TipRule::NewestBlocks(random.random_range(0..=2 * FINALITY as u64));
    NodeSet { nodes, finality: FINALITY as u64, tip_rule, once: true }
}

fn one_node(chains: &[Vec<Block>], behaviour: Behaviour, random: &mut Random) -> NodeSet {
    node_set(vec![MemoryNode::boxed(chains, behaviour, random)], random)
}

/// Each drop of the last node costs a pause before the next connection, so there are few.
fn random_behaviour(random: &mut Random) -> Behaviour {
    Behaviour { is_trusted: random.random(), drops: random.random_range(0..=1), ..Behaviour::default() }
}

/// Follows the nodes into an empty sink, and returns how many rollbacks that took.
fn follow_to(winner: &[Block], nodes: &NodeSet, random: &mut Random) -> u64 {
    let (run, sink) = (Run::random(random), MemorySink::new());
    run.follow(&sink, nodes).unwrap();
    sink.assert_holds(winner);
    run.progress.report().rollbacks
}

#[test]
fn forks_and_dropped_feeds_leave_no_trace() {
    let rollbacks = for_seeds(16, |random| {
        // The first chain may be so short that a fork goes back to genesis.
        let chains = forking_chains(random.random_range(1..12), random);
        follow_to(chains.last().unwrap(), &one_node(&chains, random_behaviour(random), random), random)
    });
    assert!(rollbacks.iter().sum::<u64>() > 16, "{rollbacks:?}");
}

#[test]
fn forks_that_a_node_announces_leave_no_trace() {
    let rollbacks = for_seeds(8, |random| {
        let chains = forking_chains(2 * FINALITY, random);
        let behaviour = Behaviour { announces_forks: true, ..random_behaviour(random) };
        follow_to(chains.last().unwrap(), &one_node(&chains, behaviour, random), random)
    });
    assert!(rollbacks.iter().sum::<u64>() > 8, "{rollbacks:?}");
}

#[test]
fn a_second_node_takes_over_from_one_that_goes_down_on_a_losing_fork() {
    let rollbacks = for_seeds(12, |random| {
        let chains = forking_chains(random.random_range(1..12), random);
        let (early, late) = chains.split_at(random.random_range(1..chains.len()));
        let first = Behaviour { goes_down: true, ..random_behaviour(random) };
        let nodes = vec![
            MemoryNode::boxed(early, first, random),
            MemoryNode::boxed(late, random_behaviour(random), random),
        ];
        follow_to(chains.last().unwrap(), &node_set(nodes, random), random)
    });
    assert!(rollbacks.iter().sum::<u64>() > 12, "{rollbacks:?}");
}

#[test]
fn after_a_failure_of_the_sink_a_new_run_finds_the_forks_that_it_has_missed() {
    for_seeds(12, |random| {
        let (chains, sink) = (forking_chains(10, random), MemorySink::new());
        let failing =
            sink.with_hook(fail_at(Call::random(random), random.random_range(1..=chains[5].len() as u64)));
        let error =
            Run::random(random).follow(&failing, &one_node(&chains[..6], Behaviour::default(), random));
        assert!(error.unwrap_err().is::<Injected>());
        Run::random(random).follow(&sink, &one_node(&chains[6..], Behaviour::default(), random)).unwrap();
        sink.assert_holds(chains.last().unwrap());
    });
}

#[test]
fn a_fork_deeper_than_finality_is_refused_and_undoes_nothing() {
    for_seeds(2, |random| {
        let (chain, sink) = (grow(&[], 20, random), MemorySink::new());
        Run::random(random).sync(&sink, &Files::whole(&chain)).unwrap();
        let mut follow_fork = |depth: usize| {
            let fork = [grow(&chain[..20 - depth], 25, random)];
            let outcome = Run::random(random).follow(&sink, &one_node(&fork, Behaviour::default(), random));
            outcome.map(|()| sink.assert_holds(&fork[0]))
        };
        assert_eq!(follow_fork(FINALITY + 1).unwrap_err().downcast_ref(), Some(&Remedy::RollBack));
        sink.assert_holds(&chain);
        follow_fork(FINALITY).unwrap();
    });
}

#[test]
fn an_archive_gets_only_the_blocks_that_no_fork_can_undo() {
    for_seeds(8, |random| {
        let (chains, sink) = (forking_chains(10, random), AppendOnlySink::new(archive_scope()));
        for chain in &chains {
            let nodes = one_node(std::slice::from_ref(chain), Behaviour::default(), random);
            Run::random(random).archiver(&sink).sync(None, Some(nodes)).unwrap();
            assert_eq!(sink.tables(), archived_rows_of(&chain[..chain.len() - FINALITY]));
        }
    });
}
