//! The rows that the start of an epoch adds, apart from its stake, rewards and governance.

use std::collections::BTreeSet;

use super::{OF_LATER_EPOCHS, epoch_before};
use crate::ledger::epoch::{Payment, PaymentKind, Pots};
use crate::ledger::{Ledger, NewEpoch};
use crate::tables::params::{cost_model, row_of_params};
use crate::tables::prelude::*;

table! {
    /// Where all the ada is at the start of an epoch.
    AdaPots = ada_pots in LEDGER {
        slot_no: Word63,
        epoch_no: Word31,
        treasury: Lovelace,
        reserves: Lovelace,
        rewards: Lovelace,
        utxo: Lovelace,
        deposits_stake: Lovelace,
        fees: Lovelace,
        block_id: Id => block,
        deposits_drep: Lovelace,
        deposits_proposal: Lovelace,
    }
}

table! {
    /// The protocol parameters of an epoch.
    EpochParam = epoch_param in LEDGER {
        epoch_no: Word31,
        min_fee_a: Word31,
        min_fee_b: Word31,
        max_block_size: Word31,
        max_tx_size: Word31,
        max_bh_size: Word31,
        key_deposit: Lovelace,
        pool_deposit: Lovelace,
        max_epoch: Word31,
        optimal_pool_count: Word31,
        influence: Double,
        monetary_expand_rate: Double,
        treasury_growth_rate: Double,
        decentralisation: Double,
        protocol_major: Word31,
        protocol_minor: Word31,
        min_utxo_value: Lovelace,
        min_pool_cost: Lovelace,
        nonce: Option<Bytes32>,
        cost_model_id: Option<Id> => cost_model,
        price_mem: Option<Double>,
        price_step: Option<Double>,
        max_tx_ex_mem: Option<Word64>,
        max_tx_ex_steps: Option<Word64>,
        max_block_ex_mem: Option<Word64>,
        max_block_ex_steps: Option<Word64>,
        max_val_size: Option<Word64>,
        collateral_percent: Option<Word31>,
        max_collateral_inputs: Option<Word31>,
        block_id: Id => block,
        extra_entropy: Option<Bytes32>,
        coins_per_utxo_size: Option<Lovelace>,
        pvt_motion_no_confidence: Option<Double>,
        pvt_committee_normal: Option<Double>,
        pvt_committee_no_confidence: Option<Double>,
        pvt_hard_fork_initiation: Option<Double>,
        dvt_motion_no_confidence: Option<Double>,
        dvt_committee_normal: Option<Double>,
        dvt_committee_no_confidence: Option<Double>,
        dvt_update_to_constitution: Option<Double>,
        dvt_hard_fork_initiation: Option<Double>,
        dvt_p_p_network_group: Option<Double>,
        dvt_p_p_economic_group: Option<Double>,
        dvt_p_p_technical_group: Option<Double>,
        dvt_p_p_gov_group: Option<Double>,
        dvt_treasury_withdrawal: Option<Double>,
        committee_min_size: Option<Word64>,
        committee_max_term_length: Option<Word64>,
        gov_action_lifetime: Option<Word64>,
        gov_action_deposit: Option<Word64>,
        drep_deposit: Option<Word64>,
        drep_activity: Option<Word64>,
        pvtpp_security_group: Option<Double>,
        min_fee_ref_script_cost_per_byte: Option<Double>,
    }
    indexes {
        idx_epoch_param_block_id: Tree(block_id),
        idx_epoch_param_cost_model_id: Tree(cost_model_id),
    }
}

table! {
    /// Any other payment to a stake account.
    RewardRest = reward_rest in LEDGER, ids None, undo OF_LATER_EPOCHS {
        addr_id: Id => stake_address,
        r#type: RewardType,
        amount: Lovelace,
        spendable_epoch: BigInt,
    }
    generated {
        earned_epoch: BigInt = "greatest(spendable_epoch - 1, 0)" => |row| epoch_before(row, 1),
    }
}

table! {
    /// A pool's stake as an epoch begins, and its blocks in the epoch before.
    PoolStat = pool_stat in LEDGER {
        pool_hash_id: Id => pool_hash,
        epoch_no: Word31,
        number_of_blocks: Word64,
        number_of_delegators: Word64,
        stake: Word64,
        voting_power: Option<Word64>,
    }
}

pub fn write(epoch: &NewEpoch, ledger: &Ledger, (block_id, slot_no): (u64, u64), rows: &mut Rows) {
    let (epoch_no, params) = (epoch.epoch, &epoch.params.0);
    let row = row_of_params!(
        params,
        Option::unwrap_or_default,
        EpochParam {
            epoch_no: epoch_no,
            block_id: block_id,
            nonce: Some(&epoch.nonce),
            extra_entropy: params.entropy().map(|nonce| &nonce[..]),
            cost_model_id: params.cost_models().map(|models| cost_model(models, rows)),
        }
    );
    rows.push(row);
    if let Some(pots @ Pots { treasury, reserves, rewards, fees, .. }) = epoch.pots {
        rows.push(AdaPots {
            slot_no,
            epoch_no,
            treasury,
            reserves,
            rewards,
            // As in cardano-db-sync, this is what the other pots leave of the supply.
            utxo: pots.outputs.saturating_sub(ledger.checks.unpaid_deposits),
            deposits_stake: pots.stake_deposits,
            fees,
            block_id,
            deposits_drep: pots.drep_deposits,
            deposits_proposal: pots.proposal_deposits,
        });
    }
    for &Payment { account, kind, amount } in &epoch.payments {
        let r#type = match kind {
            PaymentKind::Reserves => RewardType::Reserves,
            PaymentKind::Treasury => RewardType::Treasury,
            PaymentKind::ProposalRefund => RewardType::ProposalRefund,
        };
        rows.push(RewardRest { addr_id: account.into(), r#type, amount, spendable_epoch: epoch_no });
    }
    write_pool_stats(epoch, rows);
}

fn write_pool_stats(epoch: &NewEpoch, rows: &mut Rows) {
    let power = epoch.governance.as_ref().map(|outcome| &outcome.power.pools);
    let staked = epoch.stake.pools.iter().filter(|(_, pool)| pool.stakers > 0).map(|(id, _)| id);
    let voting = power.into_iter().flat_map(|pools| pools.keys());
    for id in staked.chain(epoch.blocks.by_pool.keys()).chain(voting).collect::<BTreeSet<_>>() {
        let pool = epoch.stake.pools.get(id);
        rows.push(PoolStat {
            pool_hash_id: (*id).into(),
            epoch_no: epoch.epoch,
            number_of_blocks: epoch.blocks.by_pool.get(id).copied().unwrap_or(0),
            number_of_delegators: pool.map_or(0, |pool| pool.stakers),
            stake: pool.map_or(0, |pool| pool.stake),
            voting_power: power.and_then(|pools| pools.get(id)).copied(),
        });
    }
}
