//! The facts of a `NewEpochState`, as cardano-ledger encodes it.

use std::path::Path;

use chainsink_cardano::block::{DRep, Voter};
use chainsink_cardano::ledger::Params;
use chainsink_cardano::ledger::governance::VoteChoice;
use ciborium::Value;

use super::cbor::Item;
use super::facts::{Fact, committee, parameters};

pub struct State<'a> {
    pub epoch: u64,
    /// The treasury and the reserves.
    pub pots: [u64; 2],
    pub voters: &'a Value,
    pools: &'a Value,
    accounts: &'a Value,
    pub outputs: &'a Value,
    pub governance: &'a Value,
    snapshots: &'a Value,
}

impl<'a> State<'a> {
    pub fn of(state: &'a Value) -> Self {
        let [pots, ledger, snapshots, _] = state.at(&[3]).fields();
        let [certificates, outputs] = ledger.fields();
        let [voters, pools, delegation] = certificates.fields();
        let (epoch, pots) = (state.at(&[0]).number(), pots.fields().each_ref().map(Item::number));
        let (accounts, governance) = (delegation.at(&[0, 0]), outputs.at(&[3]));
        Self { epoch, pots, voters, pools, accounts, outputs, governance, snapshots }
    }

    /// The current ones and the previous epoch's.
    pub fn parameters(&self, folder: &Path) -> [Params; 2] {
        [3, 4].map(|index| self.governance.at(&[index]).parameters(folder))
    }

    pub fn facts(&self, folder: &Path) -> Vec<Fact> {
        let [deposits, fees, donations] = [1, 2, 5].map(|index| self.outputs.at(&[index]).number());
        let mut facts = vec![
            Fact::Epoch(self.epoch),
            Fact::Pot("treasury", self.pots[0]),
            Fact::Pot("reserves", self.pots[1]),
            Fact::Pot("deposits", deposits),
            Fact::Pot("fees", fees),
            Fact::Pot("donations", donations),
        ];
        let [current, previous] = self.parameters(folder);
        facts.extend(parameters(&current, &previous));
        self.staking(&mut facts);
        self.pools(&mut facts);
        self.voters(&mut facts);
        self.proposals(&mut facts);
        facts
    }

    fn staking(&self, facts: &mut Vec<Fact>) {
        for (name, account) in self.accounts.entries() {
            let [amounts, _, pool, vote] = account.fields();
            let [balance, deposit] = amounts.at(&[0]).fields().each_ref().map(Item::number);
            let (pool, drep) = (pool.optional().map(Item::bytes), vote.optional().map(drep));
            facts.push(Fact::Account { name: name.credential(), balance, deposit, pool, drep });
        }
        let held = self.outputs.at(&[4, 0]).entries().iter();
        facts.extend(held.map(|(name, amount)| Fact::InOutputs(name.credential(), amount.number())));
        for snapshot in 0..3 {
            let [stakes, pools, _] = self.snapshots.at(&[snapshot]).fields();
            for (name, amount) in stakes.entries().iter().filter(|(_, amount)| amount.number() > 0) {
                let pool = pools.entries().iter().find(|(other, _)| other == name).unwrap().1.bytes();
                facts.push(Fact::Stake { snapshot, name: name.credential(), pool, amount: amount.number() });
            }
        }
    }

    fn pools(&self, facts: &mut Vec<Fact>) {
        let [current, next, retiring, deposits] = self.pools.fields().each_ref().map(Item::entries);
        for (is_current, pools) in [(true, current), (false, next)] {
            facts.extend(pools.iter().map(|(pool, params)| {
                let [_, _, pledge, cost, margin, account, ..] = params.fields::<9>();
                let (pledge, cost, margin) = (pledge.number(), cost.number(), margin.ratio());
                Fact::PoolParams {
                    pool: pool.bytes(),
                    is_current,
                    pledge,
                    cost,
                    margin,
                    account: account.reward_account(),
                }
            }));
        }
        facts.extend(retiring.iter().map(|(pool, epoch)| Fact::Retirement(pool.bytes(), epoch.number())));
        facts.extend(deposits.iter().map(|(pool, amount)| Fact::PoolDeposit(pool.bytes(), amount.number())));
    }

    fn voters(&self, facts: &mut Vec<Fact>) {
        let [dreps, hot_keys, dormant] = self.voters.fields();
        facts.push(Fact::DormantEpochs(dormant.number()));
        for (name, state) in dreps.entries() {
            let (of, [expiry, _, deposit, delegators]) = (name.credential(), state.fields());
            facts.push(Fact::DRep { name: of, expiry: expiry.number(), deposit: deposit.number() });
            facts.extend(
                delegators.items().iter().map(|name| Fact::Delegator { of, name: name.credential() }),
            );
        }
        for (cold, state) in hot_keys.entries() {
            let [has_resigned, hot] = state.fields();
            let hot = (has_resigned.number() == 0).then(|| hot.credential());
            facts.push(Fact::HotKey { cold: cold.credential(), hot });
        }
        facts.extend(committee(self.governance.at(&[1]).committee().as_ref()));
    }

    fn proposals(&self, facts: &mut Vec<Fact>) {
        let [roots, proposals] = self.governance.at(&[0]).fields();
        for (purpose, root) in roots.items().iter().enumerate() {
            facts.extend(root.optional().map(|id| Fact::LastEnacted { purpose, id: id.input() }));
        }
        for (index, proposal) in proposals.items().iter().enumerate() {
            let [id, committee, dreps, pools, _, _, last_epoch] = proposal.fields();
            facts.push(Fact::Proposal { index, id: id.input(), last_epoch: last_epoch.number() });
            let mut add = |votes: &Value, voter: fn(&Value) -> Voter| {
                facts.extend(votes.entries().iter().map(|(name, vote)| {
                    let choice =
                        [VoteChoice::No, VoteChoice::Yes, VoteChoice::Abstain][vote.number() as usize];
                    Fact::Vote { on: id.input(), by: voter(name), choice }
                }));
            };
            add(committee, |name| Voter::Committee(name.credential()));
            add(dreps, |name| Voter::DRep(name.credential()));
            add(pools, |name| Voter::Pool(name.bytes()));
        }
        let [counted, ratification] = self.governance.at(&[6]).fields();
        let ([_, dreps, _, pools], [_, ratified, expired, _]) = (counted.fields(), ratification.fields());
        facts.extend(dreps.entries().iter().map(|(name, stake)| Fact::DRepPower(drep(name), stake.number())));
        facts.extend(
            pools.entries().iter().map(|(pool, stake)| Fact::PoolPower(pool.bytes(), stake.number())),
        );
        let ratified = ratified.items().iter().enumerate();
        facts.extend(
            ratified.map(|(index, proposal)| Fact::Ratified { index, id: proposal.at(&[0]).input() }),
        );
        facts.extend(expired.items().iter().map(|id| Fact::Expired(id.input())));
    }
}

fn drep(name: &Value) -> DRep {
    match name.at(&[0]).number() {
        2 => DRep::AlwaysAbstain,
        3 => DRep::AlwaysNoConfidence,
        _ => DRep::Credential(name.credential()),
    }
}
