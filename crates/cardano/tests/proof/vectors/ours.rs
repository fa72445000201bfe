//! The facts of the product's ledger.

use std::collections::BTreeMap;

use chainsink_cardano::block::Credential;
use chainsink_cardano::ledger::governance::{ActionPurpose, Governance};
use chainsink_cardano::ledger::{AccountId, Ledger, PoolId};

use super::facts::{Fact, PoolHash, committee, parameters};
use super::replay::Replay;

/// In cardano-ledger's order.
const PURPOSES: [ActionPurpose; 4] = [
    ActionPurpose::Parameters,
    ActionPurpose::HardFork,
    ActionPurpose::Committee,
    ActionPurpose::Constitution,
];

struct Named<'a> {
    ledger: &'a Ledger,
    accounts: BTreeMap<AccountId, Credential>,
    pools: BTreeMap<PoolId, PoolHash>,
}

pub fn facts(Replay { run, power, .. }: &Replay) -> Vec<Fact> {
    let (ledger, pots) = (&run.ledger, run.ledger.pots());
    let named = Named {
        ledger,
        accounts: run.names.accounts.iter().map(|(account, id)| (*id, account.credential)).collect(),
        pools: run.names.pools.iter().map(|(hash, id)| (*id, *hash)).collect(),
    };
    let mut facts = vec![
        Fact::Epoch(ledger.epoch),
        Fact::Pot("treasury", pots.treasury),
        Fact::Pot("reserves", pots.reserves),
        Fact::Pot("deposits", pots.stake_deposits + pots.drep_deposits + pots.proposal_deposits),
        Fact::Pot("fees", pots.fees),
        Fact::Pot("donations", ledger.donations),
    ];
    facts.extend(parameters(&ledger.params, &ledger.previous_params));
    facts.extend(power.dreps.iter().map(|(drep, stake)| Fact::DRepPower(*drep, *stake)));
    facts.extend(power.pools.iter().map(|(pool, stake)| Fact::PoolPower(named.pools[pool], *stake)));
    named.staking(&mut facts);
    named.pools(&mut facts);
    named.voters(&mut facts);
    proposals(&ledger.governance, &mut facts);
    facts
}

impl Named<'_> {
    fn staking(&self, facts: &mut Vec<Fact>) {
        for (&id, &name) in &self.accounts {
            let account = self.ledger.accounts.all.get(id);
            let (balance, deposit) = (account.balance, account.deposit);
            let pool = account.pool.map(|pool| self.pools[&pool.get()]);
            let drep = self.ledger.governance.dreps.name(account.drep);
            facts.extend(account.is_registered.then_some(Fact::Account {
                name,
                balance,
                deposit,
                pool,
                drep,
            }));
            facts.extend((account.in_outputs > 0).then_some(Fact::InOutputs(name, account.in_outputs)));
        }
        let snapshots = &self.ledger.snapshots;
        for (snapshot, taken) in [&snapshots.mark, &snapshots.set, &snapshots.go].into_iter().enumerate() {
            facts.extend(taken.stakes.iter().map(|stake| {
                let (name, pool) = (self.accounts[&stake.account], self.pools[&stake.pool]);
                Fact::Stake { snapshot, name, pool, amount: stake.amount }
            }));
        }
    }

    fn pools(&self, facts: &mut Vec<Fact>) {
        for state in self.ledger.pools.0.values() {
            let pool = state.params.hash;
            for (is_current, params) in
                [true, false].into_iter().zip([&state.params].into_iter().chain(&state.next_params))
            {
                let (pledge, cost, margin) = (params.pledge, params.cost, params.margin);
                let account = self.accounts[&params.account];
                facts.push(Fact::PoolParams { pool, is_current, pledge, cost, margin, account });
            }
            facts.push(Fact::PoolDeposit(pool, state.deposit));
            facts.extend(state.retires_in.map(|epoch| Fact::Retirement(pool, epoch)));
        }
    }

    fn voters(&self, facts: &mut Vec<Fact>) {
        let Governance { dreps, hot_keys, enacted, .. } = &self.ledger.governance;
        facts.push(Fact::DormantEpochs(dreps.dormant_epochs));
        for (&of, state) in &dreps.registered {
            facts.push(Fact::DRep { name: of, expiry: state.expiry, deposit: state.deposit });
            facts.extend(state.delegators.iter().map(|id| Fact::Delegator { of, name: self.accounts[id] }));
        }
        facts.extend(hot_keys.iter().map(|(&cold, &hot)| Fact::HotKey { cold, hot }));
        facts.extend(committee(enacted.committee.as_ref()));
    }
}

fn proposals(Governance { proposals, enacted, ratification, .. }: &Governance, facts: &mut Vec<Fact>) {
    for (purpose, key) in PURPOSES.iter().enumerate() {
        facts.extend(enacted.latest.get(key).map(|&id| Fact::LastEnacted { purpose, id }));
    }
    for (index, proposal) in proposals.iter().enumerate() {
        let id = proposal.proposed.id;
        facts.push(Fact::Proposal { index, id, last_epoch: proposal.last_epoch });
        facts.extend(proposal.votes.iter().map(|(&by, &choice)| Fact::Vote { on: id, by, choice }));
    }
    facts.extend(ratification.ratified.iter().enumerate().map(|(index, &id)| Fact::Ratified { index, id }));
    facts.extend(ratification.expired.iter().copied().map(Fact::Expired));
}
