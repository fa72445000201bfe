//! cardano-db-sync 13.7's tables. Each file declares some, and writes their rows.

mod action_json;
pub mod address;
pub mod block;
pub mod certificate;
mod checks;
pub mod committee;
mod dependencies;
pub mod epoch;
mod events;
pub mod genesis;
pub mod governance;
pub mod ledger;
pub mod meta;
pub mod multi_asset;
pub mod names;
pub mod off_chain;
pub mod output;
pub mod params;
pub mod pool;
mod pruning;
pub mod scripts;
pub mod staking;
pub mod tx;
pub mod utxo;

use std::sync::Arc;

use chainsink_engine::schema::{
    ColumnType, FlagNames, JsonStorage, Migrations, Row, Schema, Spends, SqlType,
};

use self::output::OutputTables;
use crate::block::Era;
// Programs with tables of their own name the groups beside the tables.
pub use crate::groups;
use crate::profile::{Addresses, JsonType, Layout};
use crate::sql_types::OutSum;

/// What every file here needs.
mod prelude {
    pub use chainsink_engine::keys::{KeySpace, Part};
    pub use chainsink_engine::schema::Row;
    pub use chainsink_engine::{Rows, table};

    pub use super::TxContext;
    pub use crate::groups::*;
    pub use crate::sql_types::*;
}

/// The comment on an index that we add.
const ADDED: &str = "not in cardano-db-sync";

/// What the rows of a transaction need to know besides the transaction itself.
#[derive(Clone, Copy)]
pub struct TxContext {
    pub era: Era,
    pub mainnet: bool,
    pub block_id: u64,
    pub epoch: u64,
    pub slot: u64,
    pub tx_id: u64,
    pub block_index: u64,
    /// The genesis files' balances and certificates lack some columns.
    pub in_genesis: bool,
    pub addresses: Addresses,
}

macro_rules! tables {
    ($($file:ident: $($row:ident)+;)+) => { vec![$($($file::$row::table()),+),+] };
}

/// The schema in the default layout.
pub fn schema() -> Schema {
    schema_in(&Layout::default(), u64::MAX)
}

/// `finality` is how many blocks a fork can undo.
pub fn schema_in(layout: &Layout, finality: u64) -> Schema {
    let output_tables = OutputTables::of(layout.addresses);
    const EXTRA_TYPES: &[SqlType] = &[OutSum::SQL];
    let for_events = layout.clone();
    let mut schema = Schema {
        tables: tables! {
            block: Block SlotLeader;
            tx: Tx TxCbor TxMetadata;
            epoch: EpochFinalized EpochSyncEnabled EpochSyncTime;
            names: StakeAddress PoolHash;
            meta: Meta SchemaVersion ExtraMigrations ReverseIndex DelistedPool ReservedPoolTicker;
            utxo: TxOut TxIn CollateralTxOut CollateralTxIn ReferenceTxIn;
            multi_asset: MultiAsset MaTxOut MaTxMint;
            scripts: Script Datum Redeemer RedeemerData ExtraKeyWitness;
            staking: StakeRegistration StakeDeregistration Delegation Withdrawal Reserve Treasury PotTransfer;
            pool: PoolUpdate PoolMetadataRef PoolOwner PoolRelay PoolRetire;
            governance: GovActionProposal TreasuryWithdrawal Constitution VotingProcedure VotingAnchor;
            committee: DrepHash DrepRegistration DelegationVote CommitteeHash
                CommitteeRegistration CommitteeDeRegistration;
            params: ParamProposal CostModel;
            ledger: AdaPots EpochParam EpochStake EpochStakeProgress EpochState Reward RewardRest
                PoolStat DrepDistr Committee CommitteeMember NewCommittee EventInfo;
            off_chain: PoolData PoolFetchError VoteData VoteAuthor VoteDrepData VoteExternalUpdate
                VoteFetchError VoteGovActionData VoteReference;
            ledger: LedgerLog LedgerSnapshot LedgerFill LedgerDoubt LedgerOutputs;
        },
        views: &epoch::VIEWS,
        extra_types: EXTRA_TYPES,
        key_spaces: vec![
            &block::SLOT_LEADERS,
            &names::STAKE_ADDRESSES,
            &names::POOLS,
            output_tables.outputs,
            output_tables.script_locks,
            &multi_asset::ASSETS,
            &scripts::SCRIPT_IDS,
            &scripts::DATUMS,
            &scripts::REDEEMER_DATA,
            &staking::POINTERS,
            &pool::RETIREMENTS,
            &governance::ACTIONS,
            &governance::ANCHORS,
            &committee::DREPS,
            &committee::MEMBERS,
            &params::COST_MODELS,
            &ledger::COMMITTEES,
            &governance::CONSTITUTIONS,
            &ledger::outputs::OUTPUTS,
        ],
        spends: Some(Spends { mark: output_tables.consumed_by(), spenders: tx::Tx::table(), inputs: None }),
        dependencies: dependencies::all(layout.addresses),
        layout: layout.to_json(),
        json: if layout.json_type == JsonType::Text { JsonStorage::Text } else { JsonStorage::Jsonb },
        pruning: pruning::of(layout, finality),
        deferred: Some(ledger::deferred_tables()),
        event_sql: Arc::new(move |event| events::sql_at(&for_events, event)),
        checks: checks::of(layout.outputs),
        flags: FlagNames { network: "the config", files: Some("--node-db") },
        tip_time: "SELECT time FROM block ORDER BY id DESC LIMIT 1",
        height_at_slot: "SELECT block_no::bigint FROM block WHERE slot_no >= $1 ORDER BY slot_no LIMIT 1",
        migrations: Migrations { first_version: 6, steps: &[] },
        predecessor: Some(("cardano-db-sync", ("schema_version", "stage_one"))),
        ..Schema::of_tables(Vec::new())
    };
    if layout.addresses == Addresses::Table {
        for table in [output_tables.tx_out, output_tables.collateral_tx_out] {
            for inline in schema.tables.iter_mut().filter(|inline| inline.name == table.name) {
                *inline = table;
            }
        }
        // The ordinal is fixed, so that tables that a later release appends do not move it.
        schema.tables.insert(schema.ordinal_of(output_tables.tx_out), address::Address::table());
        schema.key_spaces.push(&address::ADDRESSES);
    }
    schema
}
