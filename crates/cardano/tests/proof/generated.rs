//! The generator shares no code with the ledger, so each checks the other.

use chainsink_cardano::config::Genesis;
use chainsink_cardano::ledger::epoch::PaymentKind;
use chainsink_cardano::ledger::rewards::RewardKind;
use chainsink_cardano::ledger::{InMemory, NewEpoch};
use chainsink_testkit::cardano::{Block, Chain, ChainSpec, Crowd, Era, Network, Start};

use crate::support::decode;

/// Panics at the first check that fails.
fn run(network: &Network, blocks: impl Iterator<Item = Block>) -> (InMemory, Vec<NewEpoch>) {
    let folder = tempfile::tempdir().unwrap();
    let genesis = Genesis::read(&network.write_config(folder.path()).unwrap()).unwrap();
    let (mut ledger, mut epochs, mut epoch) = (InMemory::at_genesis(&genesis).unwrap(), Vec::new(), 0);
    for block in blocks {
        epoch += u64::from(block.slot >= network.first_slot(epoch + 1));
        let slot_in_epoch = block.slot - network.first_slot(epoch);
        epochs.extend(ledger.apply_block(&decode(&block.bytes), epoch, slot_in_epoch).unwrap());
    }
    (ledger, epochs)
}

fn run_chain(spec: &ChainSpec) -> (Chain, InMemory, Vec<NewEpoch>) {
    let mut chain = Chain::new(spec);
    let (ledger, epochs) = run(&chain.network().clone(), chain.by_ref());
    (chain, ledger, epochs)
}

#[test]
fn chains_of_any_size_pass_every_check() {
    for (seed, transactions) in (0..).zip([0, 50, 200, 200, 1_000, 1_000, 3_000, 3_000, 10_000]) {
        for start in [Start::Byron, Start::Devnet] {
            let (chain, run, _) = run_chain(&ChainSpec { start, ..ChainSpec::new(seed, transactions) });
            assert_eq!(run.ledger.checks.withdrawals, chain.totals().rows["withdrawal"]);
        }
    }
}

#[test]
fn a_chain_through_all_eras_has_every_protocol_version_and_every_kind_of_payment() {
    let (chain, _, epochs) = run_chain(&ChainSpec::new(1, 20_000));
    let mut versions: Vec<_> = epochs.iter().map(|epoch| epoch.params.major()).collect();
    versions.dedup();
    assert_eq!(versions, Vec::from_iter(2..=10));
    assert!(chain.totals().withdrawn > 0);
    for kind in [RewardKind::Leader, RewardKind::Member, RewardKind::Refund] {
        let mut rewards = epochs.iter().flat_map(|epoch| &epoch.rewards);
        assert!(rewards.any(|reward| reward.kind == kind && reward.amount > 0), "{kind:?}");
    }
    let (before, in_conway) = epochs.split_at(epochs.partition_point(|epoch| epoch.governance.is_none()));
    assert_eq!(in_conway[0].epoch, chain.network().first_epoch(Era::Conway));
    for (epochs, kind) in [
        (before, PaymentKind::Reserves),
        (before, PaymentKind::Treasury),
        (in_conway, PaymentKind::Treasury),
        (in_conway, PaymentKind::ProposalRefund),
    ] {
        assert!(epochs.iter().flat_map(|epoch| &epoch.payments).any(|paid| paid.kind == kind), "{kind:?}");
    }
}

#[test]
fn in_a_crowd_everybody_earns_and_every_drep_has_a_say() {
    let crowd = Crowd::new(1, 15_000);
    let (network, blocks) = (crowd.network.clone(), 4 * crowd.blocks_per_epoch() + 1);
    let (_, epochs) = run(&network, crowd.take(blocks));
    let last = epochs.last().unwrap();
    let earners =
        |kind| last.rewards.iter().filter(|reward| reward.kind == kind && reward.amount > 0).count();
    assert_eq!((earners(RewardKind::Leader), earners(RewardKind::Member)), (30, 15_000 - 30));
    assert_eq!(last.governance.as_ref().unwrap().power.dreps.len(), 10);
}
