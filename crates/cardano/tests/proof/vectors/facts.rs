//! A ledger's state in a form that both sides can be put in.

use std::collections::BTreeSet;

use chainsink_cardano::block::{ActionId, Credential, DRep, Param, Ratio, Voter};
use chainsink_cardano::ledger::Params;
use chainsink_cardano::ledger::governance::{Committee, VoteChoice};

pub type PoolHash = [u8; 28];

/// A state is a set of these. They are only compared, as their debug text.
#[derive(Debug)]
#[expect(dead_code)]
pub enum Fact {
    Epoch(u64),
    Pot(&'static str, u64),
    Parameter {
        is_current: bool,
        key: u64,
        value: Param,
    },
    Account {
        name: Credential,
        balance: u64,
        deposit: u64,
        pool: Option<PoolHash>,
        drep: Option<DRep>,
    },
    InOutputs(Credential, u64),
    Stake {
        snapshot: usize,
        name: Credential,
        pool: PoolHash,
        amount: u64,
    },
    PoolParams {
        pool: PoolHash,
        is_current: bool,
        pledge: u64,
        cost: u64,
        margin: Ratio,
        account: Credential,
    },
    PoolDeposit(PoolHash, u64),
    Retirement(PoolHash, u64),
    DRep {
        name: Credential,
        expiry: u64,
        deposit: u64,
    },
    Delegator {
        of: Credential,
        name: Credential,
    },
    DormantEpochs(u64),
    Quorum(Ratio),
    Member {
        cold: Credential,
        last_epoch: u64,
    },
    HotKey {
        cold: Credential,
        hot: Option<Credential>,
    },
    Proposal {
        index: usize,
        id: ActionId,
        last_epoch: u64,
    },
    Vote {
        on: ActionId,
        by: Voter,
        choice: VoteChoice,
    },
    LastEnacted {
        purpose: usize,
        id: ActionId,
    },
    DRepPower(DRep, u64),
    PoolPower(PoolHash, u64),
    Ratified {
        index: usize,
        id: ActionId,
    },
    Expired(ActionId),
}

pub fn parameters<'a>(current: &'a Params, previous: &'a Params) -> impl Iterator<Item = Fact> {
    [(true, current), (false, previous)].into_iter().flat_map(|(is_current, params)| {
        params.0.0.clone().into_iter().map(move |(key, value)| Fact::Parameter { is_current, key, value })
    })
}

pub fn committee(committee: Option<&Committee>) -> impl Iterator<Item = Fact> {
    committee.into_iter().flat_map(|Committee { members, quorum }| {
        let members = members.iter().map(|(&cold, &last_epoch)| Fact::Member { cold, last_epoch });
        members.chain([Fact::Quorum(*quorum)])
    })
}

pub fn as_text(facts: Vec<Fact>) -> BTreeSet<String> {
    facts.iter().map(|fact| format!("{fact:?}")).collect()
}
