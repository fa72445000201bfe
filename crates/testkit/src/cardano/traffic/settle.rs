//! Applies a finished transaction to the coins, and counts the rows that cardano-db-sync gives it.

use super::Traffic;
use super::coins::{Coin, Datum, OutputRef};
use super::draft::{Draft, Output};
use super::payments::is_contract;
use crate::cardano::Shape;
use crate::cardano::hash::Hash32;

/// The share of `Shape::ManyKeys`' small outputs that may be spent later. The rest are forgotten.
const REMEMBERED: f64 = 0.1;

impl Traffic {
    pub(super) fn settle(&mut self, draft: Draft, tx: Hash32) {
        self.context.tally.add("tx", 1);
        if draft.scripts_fail { self.settle_failure(draft, tx) } else { self.settle_success(draft, tx) }
    }

    fn settle_success(&mut self, draft: Draft, tx: Hash32) {
        self.count_contents(&draft);
        self.governance.submitted(tx, self.context.epoch);
        for coin in &draft.inputs {
            self.context.tally.spend_output(coin.lovelace);
        }
        if let Some(collateral) = draft.collateral {
            self.release(collateral.coin);
        }
        let bank = draft.draws_on_bank.then(|| draft.outputs.len() - 1);
        let change = bank.unwrap_or(draft.outputs.len()) - 1;
        for (index, output) in draft.outputs.into_iter().enumerate() {
            let source = OutputRef { tx, index: index as u16 };
            self.count_output(&output);
            if let Some(script) = output.script {
                // Never spent, so that it is always there to refer to.
                self.published.insert(script, source);
            } else if Some(index) == bank {
                self.bank = output.into_coin(source);
            } else if self.context.shape == Shape::Mainnet || index == change {
                self.release(output.into_coin(source));
            } else if self.context.random.chance(REMEMBERED) {
                self.wallets.put_old(output.into_coin(source));
            }
        }
    }

    /// A failed script spends its collateral, not its inputs, and leaves only the collateral return.
    fn settle_failure(&mut self, draft: Draft, tx: Hash32) {
        let collateral = draft.collateral.expect("a transaction that runs scripts has collateral");
        self.context.tally.spend_output(collateral.coin.lovelace);
        self.context.tally.totals.fees += collateral.at_stake();
        if let Some(change) = collateral.change {
            self.count_output(&change);
            self.release(change.into_coin(OutputRef { tx, index: draft.outputs.len() as u16 }));
        }
        for coin in draft.inputs {
            self.release(coin);
        }
    }

    /// Makes a coin available. The bank's own never left it.
    fn release(&mut self, coin: Coin) {
        if is_contract(coin.lock) {
            self.contracts.put(coin);
        } else if coin.source != self.bank.source {
            self.wallets.put(coin);
        }
    }

    fn count_output(&mut self, output: &Output) {
        let tally = &mut self.context.tally;
        tally.create_output(output.lovelace);
        tally.add("ma_tx_out", output.assets.len());
        if let Some(stake) = output.address.stake {
            tally.mention("stake_address", stake.0);
        }
        if let Some(Datum::Inline(data)) = output.datum {
            tally.mention("datum", data.0);
        }
        if let Some(script) = output.script {
            tally.mention("script", script.0);
        }
    }

    /// Certificates, proposals and votes are counted where they are made.
    fn count_contents(&mut self, draft: &Draft) {
        let redeemer_fees = self.context.redeemer_fees(draft);
        let tally = &mut self.context.tally;
        tally.totals.fees += draft.fee;
        tally.totals.net_deposits += draft.deposit;
        tally.totals.donations += draft.donation;
        tally.totals.withdrawn += draft.withdrawn();
        tally.totals.redeemer_fees += redeemer_fees;
        tally.add("withdrawal", draft.withdrawals.len());
        tally.add("ma_tx_mint", draft.mint.len());
        tally.add("redeemer", draft.redeemers.len());
        tally.add("reference_tx_in", draft.references.len());
        tally.add("extra_key_witness", draft.required_signers);
        draft.mint.iter().for_each(|(asset, _)| tally.mention("multi_asset", asset.number));
        draft.redeemers.iter().for_each(|redeemer| tally.mention("redeemer_data", redeemer.data.0));
        draft.witness_datums.iter().for_each(|data| tally.mention("datum", data.0));
        draft.witness_scripts.iter().for_each(|script| tally.mention("script", script.0));
        if let Some(auxiliary) = &draft.auxiliary_data {
            tally.add("tx_metadata", auxiliary.labels);
            auxiliary.script.iter().for_each(|script| tally.mention("script", script.0));
        }
        if let Some(collateral) = &draft.collateral {
            tally.add("collateral_tx_in", 1);
            if let Some(change) = &collateral.change {
                tally.add("collateral_tx_out", 1);
                change.address.stake.iter().for_each(|stake| tally.mention("stake_address", stake.0));
            }
        }
    }
}
