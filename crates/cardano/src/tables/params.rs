//! Proposed protocol parameters.

use chainsink_engine::keys::to_words;
use minicbor::data::Int;

use super::action_json;
use super::prelude::*;
use crate::block::{self, ParamUpdate};
use crate::cbor;
use crate::hash::{Hash28, Hash32, blake2b};

table! {
    /// Proposed parameters: a genesis key's vote, or a Conway action's. NULL means unchanged.
    ParamProposal = param_proposal in GOVERNANCE {
        /// The vote counts at the end of this epoch. NULL from Conway on.
        epoch_no: Option<Word31>,
        /// The genesis key. NULL from Conway on.
        key: Option<Bytes28>,
        min_fee_a: Option<Word64>,
        min_fee_b: Option<Word64>,
        max_block_size: Option<Word64>,
        max_tx_size: Option<Word64>,
        max_bh_size: Option<Word64>,
        key_deposit: Option<Lovelace>,
        pool_deposit: Option<Lovelace>,
        max_epoch: Option<Word64>,
        optimal_pool_count: Option<Word64>,
        influence: Option<Double>,
        monetary_expand_rate: Option<Double>,
        treasury_growth_rate: Option<Double>,
        decentralisation: Option<Double>,
        entropy: Option<Bytes32>,
        protocol_major: Option<Word31>,
        protocol_minor: Option<Word31>,
        min_utxo_value: Option<Lovelace>,
        min_pool_cost: Option<Lovelace>,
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
        registered_tx_id: Id => tx,
        /// For each word in Alonzo, and for each byte later.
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
        idx_param_proposal_cost_model_id: Tree(cost_model_id),
        idx_param_proposal_registered_tx_id: Tree(registered_tx_id),
    }
}

table! {
    /// A set of Plutus cost models that is proposed or, with the group `ledger`, in force. Ids come from `hash`.
    CostModel = cost_model in GOVERNANCE, ids FromContent, undo UNUSED_COST_MODELS {
        /// A list of numbers for each language.
        costs: Jsonb,
        hash: Bytes32,
    }
    indexes { unique_cost_model: Unique(hash) }
}

pub static COST_MODELS: KeySpace = KeySpace {
    from: "cost_model",
    key: &[Part::Number("id")],
    value: &[Part::Bytes("hash", 32)],
    spent_by: None,
};

const UNUSED_COST_MODELS: &str = "NOT EXISTS (SELECT FROM param_proposal WHERE cost_model_id = cost_model.id)
    AND NOT EXISTS (SELECT FROM epoch_param WHERE cost_model_id = cost_model.id)";

/// Programs that read JSON hold so many bits exactly.
const ID_BITS: u32 = 52;

/// Builds a `$row` from the parameters and the listed columns. `$always` adapts the values that Shelley had already.
macro_rules! row_of_params {
    ($params:expr, $always:path, $row:ident { $($column:ident: $value:expr,)* }) => {{
        let update: &$crate::block::ParamUpdate = $params;
        let number = |key| update.number(key);
        let ratio = |key, part| update.nth_ratio(key, part).map($crate::block::Ratio::to_f64);
        $row {
            $($column: $value,)*
            min_fee_a: $always(number(0)),
            min_fee_b: $always(number(1)),
            max_block_size: $always(number(2)),
            max_tx_size: $always(number(3)),
            max_bh_size: $always(number(4)),
            key_deposit: $always(number(5)),
            pool_deposit: $always(number(6)),
            max_epoch: $always(number(7)),
            optimal_pool_count: $always(number(8)),
            influence: $always(ratio(9, 0)),
            monetary_expand_rate: $always(ratio(10, 0)),
            treasury_growth_rate: $always(ratio(11, 0)),
            decentralisation: $always(ratio(12, 0)),
            protocol_major: $always(update.nth_number(14, 0)),
            protocol_minor: $always(update.nth_number(14, 1)),
            min_utxo_value: $always(number(15)),
            min_pool_cost: $always(number(16)),
            coins_per_utxo_size: number(17),
            price_mem: ratio(19, 0),
            price_step: ratio(19, 1),
            max_tx_ex_mem: update.nth_number(20, 0),
            max_tx_ex_steps: update.nth_number(20, 1),
            max_block_ex_mem: update.nth_number(21, 0),
            max_block_ex_steps: update.nth_number(21, 1),
            max_val_size: number(22),
            collateral_percent: number(23),
            max_collateral_inputs: number(24),
            pvt_motion_no_confidence: ratio(25, 0),
            pvt_committee_normal: ratio(25, 1),
            pvt_committee_no_confidence: ratio(25, 2),
            pvt_hard_fork_initiation: ratio(25, 3),
            pvtpp_security_group: ratio(25, 4),
            dvt_motion_no_confidence: ratio(26, 0),
            dvt_committee_normal: ratio(26, 1),
            dvt_committee_no_confidence: ratio(26, 2),
            dvt_update_to_constitution: ratio(26, 3),
            dvt_hard_fork_initiation: ratio(26, 4),
            dvt_p_p_network_group: ratio(26, 5),
            dvt_p_p_economic_group: ratio(26, 6),
            dvt_p_p_technical_group: ratio(26, 7),
            dvt_p_p_gov_group: ratio(26, 8),
            dvt_treasury_withdrawal: ratio(26, 9),
            committee_min_size: number(27),
            committee_max_term_length: number(28),
            gov_action_lifetime: number(29),
            gov_action_deposit: number(30),
            drep_deposit: number(31),
            drep_activity: number(32),
            min_fee_ref_script_cost_per_byte: ratio(33, 0),
        }
    }};
}
pub(super) use row_of_params;

/// `vote` is the epoch and the genesis key, before Conway.
pub fn write_proposal(
    update: &ParamUpdate,
    vote: Option<(u64, &Hash28)>,
    context: TxContext,
    rows: &mut Rows,
) -> u64 {
    let models = if rows.scope().has(&GOVERNANCE) { update.cost_models() } else { None };
    let row = row_of_params!(
        update,
        std::convert::identity,
        ParamProposal {
            registered_tx_id: context.tx_id,
            epoch_no: vote.map(|(epoch, _)| epoch),
            key: vote.map(|(_, key)| &key[..]),
            entropy: update.entropy().map(|nonce| &nonce[..]),
            cost_model_id: models.map(|models| cost_model(models, rows)),
        }
    );
    rows.push(row)
}

/// Only the ledger knows which sets come into force, so counted ids would depend on whether it runs.
pub fn cost_model(models: &[block::CostModel], rows: &mut Rows) -> u64 {
    let (known, costs) = action_json::cost_models(models);
    let bytes = cbor::encode(|out| {
        known.iter().try_fold(out.map(known.len() as u64)?, |out, (language, costs)| {
            let mut costs = costs.iter().map(|&cost| Int::try_from(cost).unwrap_or(minicbor::data::MAX_INT));
            costs.try_fold(out.u64(*language)?.begin_array()?, |out, cost| out.int(cost))?.end()
        })
    });
    let hash: &Hash32 = &blake2b(&[&bytes]);
    let words = to_words(hash);
    let mut id = 1 + (words[0] >> (u64::BITS - ID_BITS));
    let is_known = loop {
        match rows.get(&COST_MODELS, &id.to_be_bytes()) {
            Some(other) if other != words && !rows.is_dry_run() => id += 1,
            found => break found.is_some(),
        }
    };
    // A back-fill may know a row only from the other lane, whose rollback can take it away.
    if !is_known || !rows.scope().added().is_empty() {
        rows.put(&COST_MODELS, &id.to_be_bytes(), words);
        rows.push_as(id, CostModel { costs: serde_json::Value::from(costs).to_string().as_bytes(), hash });
    }
    id
}
