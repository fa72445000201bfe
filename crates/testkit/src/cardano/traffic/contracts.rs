//! Supplies what scripts need: their code, datums, redeemers and collateral.

use super::Traffic;
use super::addresses::Lock;
use super::coins::{Coin, Datum};
use super::data::DataSource;
use super::draft::{Collateral, Draft, Output, Purpose, Redeemer, ScriptUse};
use super::payments::is_contract;
use super::scripts::Script;
use crate::cardano::block::Era;
use crate::cardano::network::{ADA, COLLATERAL_PERCENT};

const FAILURES: f64 = 0.01;
const LEAST_COLLATERAL: u64 = 30 * ADA;

impl Traffic {
    /// Has a few of the transactions that spend from a contract fail.
    pub(super) fn decide_failure(&mut self, draft: &mut Draft) {
        if draft.inputs.iter().any(|coin| is_contract(coin.lock)) && self.context.random.chance(FAILURES) {
            // The bank's coin must never be lost, so a failure needs collateral from a wallet.
            draft.collateral = self.take_collateral().map(pledge);
            draft.scripts_fail = draft.collateral.is_some();
        }
    }

    /// Now and then puts a script in an output, for later transactions to refer to.
    pub(super) fn publish_script(&mut self, draft: &mut Draft) {
        let context = &mut self.context;
        if context.era < Era::Babbage {
            return;
        }
        let script = Script::validator(context.era, &mut context.random);
        let is_awaited = script.language() > 1 && !self.published.contains_key(&script);
        if context.random.chance(if is_awaited { 0.2 } else { 0.002 }) {
            let script = if is_awaited || context.random.chance(0.8) {
                script
            } else {
                Script::multisig(&mut context.random)
            };
            draft.outputs.insert(0, Output { script: Some(script), ..Output::to(context.recipient()) });
        }
    }

    /// Must run once the inputs are final, since a spend is named by its rank among them.
    pub(super) fn satisfy_scripts(&mut self, draft: &mut Draft) {
        for coin in &draft.inputs {
            if let Lock::Script(script) = coin.lock {
                let index = draft.inputs.iter().filter(|other| other.source < coin.source).count();
                draft.script_uses.push(ScriptUse { script, purpose: Purpose::Spend, index });
                if let Some(Datum::Hashed(data)) = coin.datum {
                    draft.witness_datums.push(data);
                }
            }
        }
        draft.witness_datums.sort_unstable();
        draft.witness_datums.dedup();
        self.supply_scripts(draft);

        let context = &mut self.context;
        for &ScriptUse { purpose, index, .. } in
            draft.script_uses.iter().filter(|used| used.script.is_plutus())
        {
            let data = match context.random.below(10) {
                0 => context.data.new_large(),
                1 | 2 => context.data.new_small(),
                _ => DataSource::constructor(&mut context.random),
            };
            let memory = context.random.between(20_000, 3_000_000);
            let steps = memory * 300 + context.random.below(10_000_000);
            draft.redeemers.push(Redeemer { purpose, index, data, memory, steps });
        }
        if !draft.redeemers.is_empty() {
            draft.required_signers = context.random.weighted(&[(4, 0), (5, 1), (1, 2)]);
        }
    }

    /// Must run once the fee is known.
    pub(super) fn pledge_collateral(&mut self, draft: &mut Draft) {
        if draft.redeemers.is_empty() {
            return;
        }
        let mut collateral = match draft.collateral.take() {
            Some(collateral) => collateral,
            None => pledge(self.take_collateral().unwrap_or_else(|| self.bank.clone())),
        };
        let context = &mut self.context;
        if context.era >= Era::Babbage && context.random.chance(0.7) {
            let lovelace = collateral.coin.lovelace - (draft.fee * COLLATERAL_PERCENT).div_ceil(100);
            let assets = collateral.coin.assets.clone();
            collateral.change = Some(Output { lovelace, assets, ..Output::to(context.recipient()) });
            collateral.declares_total = context.random.chance(0.8);
        } else if !collateral.coin.assets.is_empty() {
            // Assets cannot be forfeited, so they force a return.
            let (lovelace, assets) = (collateral.coin.lovelace / 2, collateral.coin.assets.clone());
            collateral.change = Some(Output { lovelace, assets, ..Output::to(context.recipient()) });
        }
        draft.collateral = Some(collateral);
    }

    fn supply_scripts(&mut self, draft: &mut Draft) {
        let mut scripts: Vec<_> = draft.script_uses.iter().map(|used| used.script).collect();
        scripts.sort_unstable();
        scripts.dedup();
        // Plutus V1 predates reference inputs.
        let may_refer = scripts.iter().all(|script| script.language() != 1);
        for script in scripts {
            match self.published.get(&script) {
                Some(&source) if may_refer && self.context.random.chance(0.9) => {
                    draft.references.push(source)
                }
                _ => draft.witness_scripts.push(script),
            }
        }
    }

    fn take_collateral(&mut self) -> Option<Coin> {
        let most_assets = if self.context.era >= Era::Babbage { 2 } else { 0 };
        self.wallets.take_recent(&mut self.context.random, |coin| {
            coin.lock == Lock::Key && coin.lovelace >= LEAST_COLLATERAL && coin.assets.len() <= most_assets
        })
    }
}

fn pledge(coin: Coin) -> Collateral {
    Collateral { coin, change: None, declares_total: false }
}
