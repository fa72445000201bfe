//! Every operation: its fields in binary order, and the accounts that it impacts.

use super::Kind::*;
use super::asset::Symbol;
use super::kind::{alternatives, record};
use super::{AccountRole, Alternative, Field, Kind};

const U8: Kind = Unsigned(1);
const U16: Kind = Unsigned(2);
const U32: Kind = Unsigned(4);
const U64: Kind = Unsigned(8);
const HIVE: Kind = Amount(Symbol::Hive);
const HBD: Kind = Amount(Symbol::Hbd);
const VESTS: Kind = Amount(Symbol::Vests);
/// An account that is only named.
const NAME: Kind = Text;
const ACTOR: Kind = Account(AccountRole::Actor);
const PARTY: Kind = Account(AccountRole::Party);
const SIGNER: Kind = Account(AccountRole::Signer);

const AUTHORITY: Kind = record!(
    weight_threshold: U32,
    account_auths: List(&Pair(&NAME, &U16)),
    key_auths: List(&Pair(&Key, &U16)),
);
const PRICE: Kind = record!(base: Asset, quote: Asset);
const PROPERTIES: Kind = record!(account_creation_fee: Fee, maximum_block_size: U32, hbd_interest_rate: U16);
const POW: Kind = record!(worker: Key, input: Hex(32), signature: Hex(65), work: Hex(32));
const POW2_INPUT: Kind = record!(worker_account: ACTOR, prev_block: Hex(20), nonce: U64);
const PROOF: Kind = record!(n: U32, k: U32, seed: Hex(32), inputs: List(&U32));
const POW2: Kind = Variant(&alternatives! { "";
    pow2 { input: POW2_INPUT, pow_summary: U32 },
    equihash_pow { input: POW2_INPUT, proof: PROOF, prev_block: Hex(20), pow_summary: U32 },
});

pub const EXTENSIONS: Kind = List(&Variant(&alternatives! { ""; void_t {}, }));
const COMMENT_EXTENSIONS: Kind = List(&Variant(&alternatives! { "";
    comment_payout_beneficiaries { beneficiaries: List(&record!(account: PARTY, weight: U16)) },
}));
const PROPOSAL_EXTENSIONS: Kind =
    List(&Variant(&alternatives! { ""; void_t {}, update_proposal_end_date { end_date: Time }, }));
const TRANSFER_EXTENSIONS: Kind =
    List(&Variant(&alternatives! { ""; void_t {}, recurrent_transfer_pair_id { pair_id: U8 }, }));
pub const BLOCK_EXTENSIONS: Kind = List(&Variant(&[
    Alternative { name: "void_t", kind: record!(), implied: &[] },
    Alternative { name: "version", kind: Version, implied: &[] },
    Alternative {
        name: "hardfork_version_vote",
        kind: record!(hf_version: Version, hf_time: Time),
        implied: &[],
    },
]));

pub static OPERATION: Kind = Variant(&OPERATIONS);

/// The ids of the types that are treated specially.
pub mod type_id {
    /// `account_create`, `create_claimed_account` and `account_create_with_delegation`.
    pub const CREATING: [u8; 3] = [9, 23, 41];
    /// `pow` and `pow2`, which create their worker if it is new.
    pub const MINING: [u8; 2] = [14, 30];
    /// The producer's reward, conversions and comment payouts, which a block's end has before withdrawals.
    pub const BEFORE_WITHDRAWALS: [u8; 8] = [64, 50, 81, 51, 52, 53, 61, 63];
    /// A real operation, and a virtual one that it never goes without.
    pub const ALWAYS_CAUSED: [(u8, u8); 7] =
        [(3, 77), (9, 80), (14, 78), (23, 80), (41, 80), (44, 87), (48, 88)];
    pub const VOTE: u8 = 0;
    pub const FIRST_VIRTUAL: u8 = 50;
    pub const AUTHOR_REWARD: u8 = 51;
    pub const COMMENT_REWARD: u8 = 53;
    pub const FILL_VESTING_WITHDRAW: u8 = 56;
    pub const HARDFORK: u8 = 60;
    pub const PRODUCER_REWARD: u8 = 64;
    pub const EFFECTIVE_VOTE: u8 = 72;
    pub const ACCOUNT_CREATED: u8 = 80;
}

/// An operation's type id is its index here.
pub static OPERATIONS: [Alternative; 93] = alternatives! { "_operation";
    vote { voter: ACTOR, author: PARTY, permlink: Text, weight: Signed(2) },
    comment {
        parent_author: PARTY, parent_permlink: Text, author: ACTOR, permlink: Text, title: Text, body: Text,
        json_metadata: Text,
    },
    transfer { from: ACTOR, to: PARTY, amount: Asset, memo: Text },
    transfer_to_vesting { from: ACTOR, to: PARTY, amount: Asset },
    withdraw_vesting { account: ACTOR, vesting_shares: Asset },
    limit_order_create {
        owner: ACTOR, orderid: U32, amount_to_sell: Asset, min_to_receive: Asset, fill_or_kill: Bool,
        expiration: Time,
    },
    limit_order_cancel { owner: ACTOR, orderid: U32 },
    feed_publish { publisher: ACTOR, exchange_rate: PRICE },
    convert { owner: ACTOR, requestid: U32, amount: Asset },
    account_create {
        fee: Asset, creator: ACTOR, new_account_name: PARTY, owner: AUTHORITY, active: AUTHORITY,
        posting: AUTHORITY, memo_key: Key, json_metadata: Text,
    },
    account_update {
        account: ACTOR, owner: Optional(&AUTHORITY), active: Optional(&AUTHORITY),
        posting: Optional(&AUTHORITY), memo_key: Key, json_metadata: Text,
    },
    witness_update { owner: ACTOR, url: Text, block_signing_key: Key, props: PROPERTIES, fee: Asset },
    account_witness_vote { account: ACTOR, witness: PARTY, approve: Bool },
    account_witness_proxy { account: ACTOR, proxy: PARTY },
    pow { worker_account: ACTOR, block_id: Hex(20), nonce: U64, work: POW, props: PROPERTIES },
    custom { required_auths: List(&ACTOR), id: U16, data: Bytes },
    witness_block_approve { witness: NAME, block_id: Hex(20) },
    delete_comment { author: ACTOR, permlink: Text },
    custom_json { required_auths: List(&ACTOR), required_posting_auths: List(&ACTOR), id: Text, json: Text },
    comment_options {
        author: ACTOR, permlink: Text, max_accepted_payout: Asset, percent_hbd: U16, allow_votes: Bool,
        allow_curation_rewards: Bool, extensions: COMMENT_EXTENSIONS,
    },
    set_withdraw_vesting_route { from_account: ACTOR, to_account: PARTY, percent: U16, auto_vest: Bool },
    limit_order_create2 {
        owner: ACTOR, orderid: U32, amount_to_sell: Asset, exchange_rate: PRICE, fill_or_kill: Bool,
        expiration: Time,
    },
    claim_account { creator: ACTOR, fee: Asset, extensions: EXTENSIONS },
    create_claimed_account {
        creator: ACTOR, new_account_name: PARTY, owner: AUTHORITY, active: AUTHORITY, posting: AUTHORITY,
        memo_key: Key, json_metadata: Text, extensions: EXTENSIONS,
    },
    request_account_recovery {
        recovery_account: ACTOR, account_to_recover: PARTY, new_owner_authority: AUTHORITY,
        extensions: EXTENSIONS,
    },
    recover_account {
        account_to_recover: ACTOR, new_owner_authority: AUTHORITY, recent_owner_authority: AUTHORITY,
        extensions: EXTENSIONS,
    },
    change_recovery_account { account_to_recover: ACTOR, new_recovery_account: NAME, extensions: EXTENSIONS },
    escrow_transfer {
        from: ACTOR, to: PARTY, hbd_amount: Asset, hive_amount: Asset, escrow_id: U32, agent: PARTY,
        fee: Asset, json_meta: Text, ratification_deadline: Time, escrow_expiration: Time,
    },
    escrow_dispute { from: PARTY, to: PARTY, agent: PARTY, who: SIGNER, escrow_id: U32 },
    escrow_release {
        from: PARTY, to: PARTY, agent: PARTY, who: SIGNER, receiver: NAME, escrow_id: U32, hbd_amount: Asset,
        hive_amount: Asset,
    },
    pow2 { work: POW2, new_owner_key: Optional(&Key), props: PROPERTIES },
    escrow_approve { from: PARTY, to: PARTY, agent: PARTY, who: SIGNER, escrow_id: U32, approve: Bool },
    transfer_to_savings { from: ACTOR, to: PARTY, amount: Asset, memo: Text },
    transfer_from_savings { from: ACTOR, request_id: U32, to: PARTY, amount: Asset, memo: Text },
    cancel_transfer_from_savings { from: ACTOR, request_id: U32 },
    custom_binary {
        required_owner_auths: List(&ACTOR), required_active_auths: List(&ACTOR),
        required_posting_auths: List(&ACTOR), required_auths: List(&AUTHORITY), id: Text, data: Bytes,
    },
    decline_voting_rights { account: ACTOR, decline: Bool },
    reset_account { reset_account: ACTOR, account_to_reset: NAME, new_owner_authority: AUTHORITY },
    set_reset_account { account: ACTOR, current_reset_account: NAME, reset_account: NAME },
    claim_reward_balance { account: ACTOR, reward_hive: Asset, reward_hbd: Asset, reward_vests: Asset },
    delegate_vesting_shares { delegator: ACTOR, delegatee: PARTY, vesting_shares: Asset },
    account_create_with_delegation {
        fee: Asset, delegation: Asset, creator: ACTOR, new_account_name: PARTY, owner: AUTHORITY,
        active: AUTHORITY, posting: AUTHORITY, memo_key: Key, json_metadata: Text, extensions: EXTENSIONS,
    },
    witness_set_properties { owner: ACTOR, props: List(&Pair(&Text, &Bytes)), extensions: EXTENSIONS },
    account_update2 {
        account: ACTOR, owner: Optional(&AUTHORITY), active: Optional(&AUTHORITY),
        posting: Optional(&AUTHORITY), memo_key: Optional(&Key), json_metadata: Text,
        posting_json_metadata: Text, extensions: EXTENSIONS,
    },
    create_proposal {
        creator: ACTOR, receiver: PARTY, start_date: Time, end_date: Time, daily_pay: Asset, subject: Text,
        permlink: Text, extensions: EXTENSIONS,
    },
    update_proposal_votes {
        voter: ACTOR, proposal_ids: List(&Signed(8)), approve: Bool, extensions: EXTENSIONS,
    },
    remove_proposal { proposal_owner: ACTOR, proposal_ids: List(&Signed(8)), extensions: EXTENSIONS },
    update_proposal {
        proposal_id: Signed(8), creator: ACTOR, daily_pay: Asset, subject: Text, permlink: Text,
        extensions: PROPOSAL_EXTENSIONS,
    },
    collateralized_convert { owner: ACTOR, requestid: U32, amount: Asset },
    recurrent_transfer {
        from: ACTOR, to: PARTY, amount: Asset, memo: Text, recurrence: U16, executions: U16,
        extensions: TRANSFER_EXTENSIONS,
    },
    // The virtual ones.
    fill_convert_request { owner: ACTOR, requestid: U32, amount_in: HBD, amount_out: HIVE },
    author_reward {
        author: ACTOR, permlink: Text, hbd_payout: HBD, hive_payout: HIVE, vesting_payout: VESTS,
        curators_vesting_payout: VESTS, payout_must_be_claimed: Bool,
    },
    curation_reward {
        curator: ACTOR, reward: VESTS, author: NAME, permlink: Text, payout_must_be_claimed: Bool,
    },
    comment_reward {
        author: ACTOR, permlink: Text, payout: HBD, author_rewards: Signed(8), total_payout_value: HBD,
        curator_payout_value: HBD, beneficiary_payout_value: HBD,
    },
    liquidity_reward { owner: ACTOR, payout: HIVE },
    interest { owner: ACTOR, interest: HBD, is_saved_into_hbd_balance: Bool },
    fill_vesting_withdraw { from_account: ACTOR, to_account: PARTY, withdrawn: VESTS, deposited: Asset },
    fill_order {
        current_owner: ACTOR, current_orderid: U32, current_pays: Asset, open_owner: PARTY, open_orderid: U32,
        open_pays: Asset,
    },
    shutdown_witness { owner: ACTOR },
    fill_transfer_from_savings { from: ACTOR, to: PARTY, amount: Asset, request_id: U32, memo: Text },
    hardfork { hardfork_id: U32 } impacts ["initminer"],
    comment_payout_update { author: ACTOR, permlink: Text },
    return_vesting_delegation { account: ACTOR, vesting_shares: VESTS },
    comment_benefactor_reward {
        benefactor: ACTOR, author: PARTY, permlink: Text, hbd_payout: HBD, hive_payout: HIVE,
        vesting_payout: VESTS, payout_must_be_claimed: Bool,
    },
    producer_reward { producer: ACTOR, vesting_shares: Asset },
    clear_null_account_balance { total_cleared: List(&Asset) } impacts ["null"],
    proposal_pay { proposal_id: U32, receiver: PARTY, payer: ACTOR, payment: HBD },
    dhf_funding { treasury: ACTOR, additional_funds: HBD },
    hardfork_hive {
        account: PARTY, treasury: ACTOR, other_affected_accounts: List(&PARTY), hbd_transferred: HBD,
        hive_transferred: HIVE, vests_converted: VESTS, total_hive_from_vests: HIVE,
    },
    hardfork_hive_restore { account: PARTY, treasury: ACTOR, hbd_transferred: HBD, hive_transferred: HIVE },
    delayed_voting { voter: ACTOR, votes: U64 },
    consolidate_treasury_balance { total_moved: List(&Asset) } impacts ["hive.fund", "steem.dao"],
    effective_comment_vote {
        voter: ACTOR, author: PARTY, permlink: Text, weight: U64, rshares: Signed(8), total_vote_weight: U64,
        pending_payout: HBD,
    },
    ineffective_delete_comment { author: ACTOR, permlink: Text },
    dhf_conversion { treasury: ACTOR, hive_amount_in: HIVE, hbd_amount_out: HBD },
    expired_account_notification { account: ACTOR },
    changed_recovery_account { account: ACTOR, old_recovery_account: PARTY, new_recovery_account: PARTY },
    transfer_to_vesting_completed {
        from_account: ACTOR, to_account: PARTY, hive_vested: HIVE, vesting_shares_received: VESTS,
    },
    pow_reward { worker: ACTOR, reward: Asset },
    vesting_shares_split {
        owner: ACTOR, vesting_shares_before_split: VESTS, vesting_shares_after_split: VESTS,
    },
    account_created {
        new_account_name: PARTY, creator: ACTOR, initial_vesting_shares: VESTS, initial_delegation: VESTS,
    },
    fill_collateralized_convert_request {
        owner: ACTOR, requestid: U32, amount_in: HIVE, amount_out: HBD, excess_collateral: HIVE,
    },
    system_warning { message: Text } impacts ["initminer"],
    fill_recurrent_transfer {
        from: ACTOR, to: PARTY, amount: Asset, memo: Text, remaining_executions: U16,
        extensions: TRANSFER_EXTENSIONS,
    },
    failed_recurrent_transfer {
        from: ACTOR, to: PARTY, amount: Asset, memo: Text, consecutive_failures: U8,
        remaining_executions: U16, deleted: Bool, extensions: TRANSFER_EXTENSIONS,
    },
    limit_order_cancelled { seller: ACTOR, orderid: U32, amount_back: Asset },
    producer_missed { producer: ACTOR },
    proposal_fee { creator: ACTOR, treasury: PARTY, proposal_id: U32, fee: HBD },
    collateralized_convert_immediate_conversion { owner: ACTOR, requestid: U32, hbd_out: HBD },
    escrow_approved { from: ACTOR, to: PARTY, agent: PARTY, escrow_id: U32, fee: Asset },
    escrow_rejected {
        from: ACTOR, to: PARTY, agent: PARTY, escrow_id: U32, hbd_amount: HBD, hive_amount: HIVE, fee: Asset,
    },
    proxy_cleared { account: ACTOR, proxy: PARTY },
    declined_voting_rights { account: ACTOR },
};
