use super::*;
use crate::block::{Input, Pot};
use crate::ledger::outputs::KeptOutput;
use crate::ledger::rewards::RewardKind::{Leader, Member};

/// Account 1 leads the pools 1 and 2, and is a member of the first. Account 2 is a member of the second.
/// Both have made a block, and the epoch that computes its rewards has begun.
fn having_earned(era: Era, major: u64) -> World {
    let mut world = World::new(era, major);
    for id in [1, 2] {
        world.register(id, 1_000_000_000);
        world.register_pool(id, 1);
        world.apply(Event::Delegate(id, id));
    }
    world.block(2, 1, Some(1));
    world.block(2, 2, Some(2));
    world.next_epoch();
    world
}

#[test]
fn before_allegra_an_account_gets_only_its_leader_reward_from_the_pool_with_the_lowest_hash() {
    let paid_to_the_leader = |era, major| {
        let mut world = having_earned(era, major);
        world.compute_rewards();
        let rewards = world.next_epoch().rewards.into_iter().filter(|reward| reward.account == 1);
        rewards.map(|reward| (reward.kind, reward.pool)).collect::<Vec<_>>()
    };
    assert_eq!(paid_to_the_leader(Era::Shelley, 2), [(Leader, 2)]);
    assert_eq!(paid_to_the_leader(Era::Allegra, 3), [(Leader, 1), (Leader, 2), (Member, 1)]);
}

#[test]
fn where_a_reward_goes_depends_on_when_its_account_was_gone() {
    // The account's balance, the treasury and the reserves.
    let outcome = |major, gone_when_computed: bool, gone_when_paid: bool| {
        let mut world = having_earned(Era::Alonzo, major);
        if gone_when_computed {
            world.deregister(2);
        }
        world.compute_rewards();
        match (gone_when_computed, gone_when_paid) {
            (true, false) => world.register(2, 0),
            (false, true) => world.deregister(2),
            _ => {}
        }
        world.next_epoch();
        [world.balance(2), world.ledger.treasury, world.ledger.reserves]
    };
    let [reward, treasury, reserves] = outcome(6, false, false);
    assert!(reward > 0);
    assert_eq!(outcome(6, false, true), [0, treasury + reward, reserves]);
    assert_eq!(outcome(6, true, false), [0, treasury, reserves + reward]);
    assert_eq!(outcome(7, true, false), [reward, treasury, reserves]);
    assert_eq!(outcome(7, true, true), [0, treasury + reward, reserves]);
}

#[test]
fn a_retired_pool_refunds_its_newest_account_or_else_the_treasury_and_loses_its_delegators() {
    let mut world = World::new(Era::Mary, 4);
    world.register(1, 7);
    for (pool, account) in [(1, 9), (1, 1), (2, 9)] {
        world.register_pool(pool, account);
        world.apply(Event::RetirePool(pool, 1));
    }
    world.apply(Event::Delegate(1, 1));
    assert_eq!(world.next_epoch().stake.total, 7, "the snapshot comes first");
    assert_eq!([world.balance(1), world.ledger.treasury], [POOL_DEPOSIT; 2]);
    world.register_pool(1, 1);
    assert_eq!(world.next_epoch().stake.total, 0);
}

#[test]
fn instantaneous_rewards_add_up_from_alonzo_on_and_are_paid_all_or_not_at_all() {
    let paid = |major, from_treasury| {
        let mut world = World::new(Era::Mary, major);
        world.register(1, 0);
        world.apply(Event::Instant(Pot::Reserves, vec![(1, 30), (2, 1_000)]));
        world.apply(Event::Instant(Pot::Reserves, vec![(1, 4)]));
        world.apply(Event::Instant(Pot::Treasury, vec![(1, from_treasury)]));
        world.next_epoch();
        world.balance(1)
    };
    assert_eq!([paid(4, 0), paid(5, 0), paid(5, 1)], [4, 34, 0]);
}

#[test]
fn unredeemed_funds_return_to_the_reserves_at_allegra() {
    let mut world = World::before(Era::Shelley, 2);
    world.apply(Event::Keep(Input { tx: [1; 32], index: 0 }, KeptOutput::Unredeemed(77)));
    world.block(208, 0, None);
    assert_eq!(world.next_epoch().pots.unwrap().reserves, SUPPLY - SUPPLY / 3);
    world.era = Era::Allegra;
    assert_eq!(world.next_epoch().pots.unwrap().reserves, SUPPLY - SUPPLY / 3 + 77);
}

#[test]
fn a_pointer_counts_while_its_registration_lasts_and_until_conway() {
    let mut world = World::new(Era::Babbage, 8);
    world.register_pool(1, 1);
    for account in [1, 2] {
        world.register(account, 5);
        world.apply(Event::Delegate(account, 1));
        let output = Input { tx: [1; 32], index: account.into() };
        world.apply(Event::Keep(output, KeptOutput::Pointer([1, 0, account.into()], 100)));
    }
    assert_eq!(world.next_epoch().stake.total, 210);
    world.apply(Event::Deregister(2));
    world.apply(Event::Register(2, Some([9, 0, 0])));
    world.apply(Event::Delegate(2, 1));
    assert_eq!(world.next_epoch().stake.total, 110);
    world.era = Era::Conway;
    assert_eq!(world.next_epoch().stake.total, 10);
}

#[test]
fn an_update_needs_a_quorum_of_equal_votes_and_a_deposit_comes_back_as_it_was_paid() {
    let mut world = World::new(Era::Mary, 4);
    world.register(1, 0);
    let mut deposit_after = |votes: &[(u8, u64)]| {
        for &(key, deposit) in votes {
            let (epoch, update) = (world.ledger.epoch, numbers(&[(P::KEY_DEPOSIT, deposit)]));
            world.apply(Event::Update { key: [key; 28], epoch, update });
        }
        world.next_epoch().params.key_deposit()
    };
    assert_eq!(deposit_after(&[(1, 3), (1, 3), (2, 4)]), KEY_DEPOSIT);
    assert_eq!(deposit_after(&[(1, 3), (2, 4), (3, 3)]), 3);
    world.deregister(1);
    assert_eq!(world.next_epoch().pots.unwrap().stake_deposits, 0);
}
