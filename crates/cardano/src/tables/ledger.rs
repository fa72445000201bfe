//! Tables that need ledger state. Nothing fills them, but clients' queries need them to exist.

use super::prelude::*;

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
    /// An account's stake in an epoch.
    EpochStake = epoch_stake in LEDGER {
        addr_id: Id => stake_address,
        pool_id: Id => pool_hash,
        amount: Lovelace,
        epoch_no: Word31,
    }
    indexes {
        idx_epoch_stake_addr_id: Tree(addr_id),
        idx_epoch_stake_epoch_no: Tree(epoch_no),
        idx_epoch_stake_pool_id: Tree(pool_id),
    }
}

table! {
    /// Whether an epoch's stake is all written.
    EpochStakeProgress = epoch_stake_progress in LEDGER {
        epoch_no: Word31,
        completed: Bool,
    }
    indexes { unique_epoch_stake_progress: Unique(epoch_no) }
}

table! {
    /// The committee and constitution of an epoch.
    EpochState = epoch_state in LEDGER {
        committee_id: Option<Id> => committee,
        no_confidence_id: Option<Id> => gov_action_proposal,
        constitution_id: Option<Id> => constitution,
        epoch_no: Word31,
    }
    indexes { unique_epoch_state: Unique(epoch_no) }
}

table! {
    /// A staking reward, or the refund of a pool deposit.
    Reward = reward in LEDGER, ids None {
        addr_id: Id => stake_address,
        r#type: RewardType,
        amount: Lovelace,
        spendable_epoch: BigInt,
        pool_id: Id => pool_hash,
    }
    generated {
        earned_epoch: BigInt = "CASE type WHEN 'refund' THEN spendable_epoch ELSE greatest(spendable_epoch - 2, 0) END",
    }
    indexes {
        idx_reward_addr_id: Tree(addr_id),
        idx_reward_earned_epoch: Tree(earned_epoch),
        idx_reward_pool_id: Tree(pool_id),
        idx_reward_spendable_epoch: Tree(spendable_epoch),
    }
}

table! {
    /// Any other payment to a stake account.
    RewardRest = reward_rest in LEDGER, ids None {
        addr_id: Id => stake_address,
        r#type: RewardType,
        amount: Lovelace,
        spendable_epoch: BigInt,
    }
    generated {
        earned_epoch: BigInt = "greatest(spendable_epoch - 1, 0)",
    }
}

table! {
    /// A pool's figures for an epoch.
    PoolStat = pool_stat in LEDGER {
        pool_hash_id: Id => pool_hash,
        epoch_no: Word31,
        number_of_blocks: Word64,
        number_of_delegators: Word64,
        stake: Word64,
        voting_power: Option<Word64>,
    }
}

table! {
    /// A DRep's voting power in an epoch.
    DrepDistr = drep_distr in LEDGER {
        hash_id: Id => drep_hash,
        amount: BigInt,
        epoch_no: Word31,
        active_until: Option<Word31>,
    }
    indexes { idx_drep_distr_hash_id_epoch_no: Tree(hash_id, epoch_no) }
}

table! {
    /// A constitutional committee, in office or proposed.
    Committee = committee in LEDGER {
        gov_action_proposal_id: Option<Id> => gov_action_proposal,
        quorum_numerator: BigInt,
        quorum_denominator: BigInt,
    }
}

table! {
    /// A member of a `committee`.
    CommitteeMember = committee_member in LEDGER {
        committee_id: Id => committee,
        committee_hash_id: Id => committee_hash,
        expiration_epoch: Word31,
    }
    indexes { idx_committee_member_committee_id: Tree(committee_id) }
}

table! {
    /// Unused, also by cardano-db-sync.
    NewCommittee = new_committee in LEDGER {
        gov_action_proposal_id: Id => gov_action_proposal,
        deleted_members: Varchar,
        added_members: Varchar,
        quorum_numerator: BigInt,
        quorum_denominator: BigInt,
    }
}

table! {
    /// A ledger event.
    EventInfo = event_info in LEDGER {
        tx_id: Option<Id> => tx,
        epoch: Word31,
        r#type: Varchar,
        explanation: Option<Varchar>,
    }
}
