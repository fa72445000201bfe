//! What some mainnet pools paid in each epoch, from their delegators' stake.

use std::collections::BTreeMap;
use std::path::Path;

use chainsink_cardano::ledger::pools::PoolParams;
use chainsink_cardano::ledger::rewards::Reward;
use chainsink_cardano::ledger::stake::{PoolStake, Stake};
use chainsink_cardano::ledger::{CowArc, Event, PoolId};
use chainsink_testkit::outside::say;
use serde_json::Value;

use crate::mainnet_pots::Mainnet;
use crate::support::{ratio, read_json};

const POOL: PoolId = 1;

/// Only what was paid is published, and a member who deregisters before the payment gets nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Paid {
    AllThatWeCompute,
    AllButOneReward,
    Less,
    OneLovelaceMore,
    More,
}

/// They are written as doubles, which hold them exactly.
fn lovelace(amount: &Value) -> u64 {
    amount.as_f64().unwrap() as u64
}

/// `None` unless the pool made a block in the epoch, and the data has every delegator.
fn compare(mainnet: &Mainnet, pool: &Path, epoch: u64) -> Option<Paid> {
    let file = |name| read_json(&pool.join(format!("{name}_epoch_{epoch}.json"))).filter(Value::is_object);
    let (history, owners) = (file("history")?, file("owner_account_history")?);
    let blocks = history["blockCount"].as_u64().filter(|blocks| *blocks > 0)?;
    let delegators = || (1..).zip(history["delegators"].as_array().unwrap());
    let stakes: Vec<_> = delegators()
        .map(|(account, delegator)| Stake {
            account,
            pool: POOL,
            amount: lovelace(&delegator["activeStake"]),
        })
        .collect();
    let stake = lovelace(&history["activeStake"]);
    if stakes.iter().map(|stake| stake.amount).sum::<u64>() != stake {
        return None;
    }
    let is_owner =
        |delegator: &Value| owners["stakeAddresses"].as_array().unwrap().contains(&delegator["stakeAddress"]);
    let leader = stakes.len() as u32 + 1;
    let params = CowArc::new(PoolParams {
        hash: [0; 28],
        pledge: lovelace(&file("parameters")?["pledge"]),
        cost: lovelace(&history["fixedCost"]),
        margin: ratio(&history["margin"]),
        account: leader,
        owners: delegators()
            .filter(|(_, delegator)| is_owner(delegator))
            .map(|(account, _)| account)
            .collect(),
    });

    let mut ledger = mainnet.ledger_for_rewards_of(epoch)?;
    for account in 1..=leader {
        ledger.apply(&Event::Register(account, None), &mainnet.genesis, &mut Vec::new()).unwrap();
    }
    let owners_stake = lovelace(&owners["activeStake"]);
    ledger
        .snapshots
        .go
        .pools
        .insert(POOL, PoolStake { params, stake, owners_stake, delegators: 0, stakers: 0 });
    ledger.snapshots.go.stakes = stakes;
    ledger.previous_blocks.by_pool.insert(POOL, blocks);
    let published = lovelace(&history["poolFees"]) + lovelace(&history["delegatorRewards"]);
    Some(judge(&ledger.compute_rewards(&mainnet.genesis).rewards, published))
}

fn judge(rewards: &[Reward], published: u64) -> Paid {
    let computed: u64 = rewards.iter().map(|reward| reward.amount).sum();
    match computed.checked_sub(published) {
        Some(0) => Paid::AllThatWeCompute,
        Some(unpaid) if rewards.iter().any(|reward| reward.amount == unpaid) => Paid::AllButOneReward,
        Some(_) => Paid::Less,
        None if published == computed + 1 => Paid::OneLovelaceMore,
        None => Paid::More,
    }
}

#[test]
fn pools_paid_what_their_stake_and_blocks_earn() {
    let Some(mainnet) = Mainnet::read() else { return };
    let mut counts = BTreeMap::<Paid, usize>::new();
    for pool in mainnet.folder.join("pools").read_dir().unwrap() {
        let pool = pool.unwrap().path();
        let outcomes = mainnet.epochs().filter_map(|epoch| compare(&mainnet, &pool, epoch));
        outcomes.for_each(|paid| *counts.entry(paid).or_default() += 1);
    }
    let all: usize = counts.values().sum();
    say(&format!("of {all} pools' epochs, the pool paid {counts:?}"));
    assert_eq!(counts.get(&Paid::More), None);
    // A wrong formula would hit next to none to the lovelace.
    assert!(2 * counts[&Paid::AllThatWeCompute] > all);
}
