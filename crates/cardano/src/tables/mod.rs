//! cardano-db-sync 13.7's tables. Each file declares some, and writes their rows.

pub mod address;
pub mod block;
pub mod certificate;
mod checks;
pub mod committee;
pub mod epoch;
pub mod genesis;
pub mod governance;
pub mod groups;
pub mod ledger;
pub mod meta;
pub mod multi_asset;
pub mod names;
pub mod off_chain;
pub mod output;
pub mod params;
pub mod pool;
pub mod scripts;
pub mod staking;
mod ties;
pub mod tx;
pub mod types;
pub mod utxo;

use chainsink_engine::schema::{ColumnType, Pruning, Row, Schema, Spends, SqlType, Storage};

use self::output::Shape;
use crate::block::Era;
use crate::profile::{Addresses, EpochView, JsonType, Layout, Outputs};

/// What every file here needs.
mod prelude {
    pub use chainsink_engine::keys::{KeySpace, Part};
    pub use chainsink_engine::schema::Row;
    pub use chainsink_engine::{Rows, table};

    pub use super::Place;
    pub use super::groups::*;
    pub use super::types::*;
}

/// The comment on an index that we add.
const ADDED: &str = "not in cardano-db-sync";

/// Where in the chain a transaction stands.
#[derive(Clone, Copy)]
pub struct Place {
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

/// In the default layout.
pub fn schema() -> Schema {
    schema_in(&Layout::default(), u64::MAX)
}

/// `finality` is how many blocks a fork can undo.
pub fn schema_in(layout: &Layout, finality: u64) -> Schema {
    let shape = Shape::of(layout.addresses);
    const SPARE_TYPES: &[SqlType] = &[types::OutSum::SQL];
    let mut schema = Schema {
        namespace: "public",
        own: Vec::new(),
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
            committee: DrepHash DrepRegistration DelegationVote CommitteeHash CommitteeRegistration CommitteeDeRegistration;
            params: ParamProposal CostModel;
            ledger: AdaPots EpochParam EpochStake EpochStakeProgress EpochState Reward RewardRest PoolStat DrepDistr
                Committee CommitteeMember NewCommittee EventInfo;
            off_chain: PoolData PoolFetchError VoteData VoteAuthor VoteDrepData VoteExternalUpdate VoteFetchError
                VoteGovActionData VoteReference;
            ledger: LedgerLog LedgerSnapshot LedgerFill LedgerDoubt LedgerOutputs;
        },
        views: &epoch::VIEWS,
        spare_types: SPARE_TYPES,
        key_spaces: vec![
            &block::SLOT_LEADERS,
            &names::STAKE_ADDRESSES,
            &names::POOLS,
            shape.outputs,
            shape.script_locks,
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
        spends: Some(Spends { mark: shape.consumed_by(), spenders: tx::Tx::table(), inputs: None }),
        ties: ties::of(layout.addresses),
        storage: storage(layout, finality),
        scripts: Default::default(),
        checks: checks::of(layout.outputs),
        summary: None,
        network_named_by: "the config",
        tip_time: "SELECT time FROM block ORDER BY id DESC LIMIT 1",
        height_at_slot: "SELECT block_no::bigint FROM block WHERE slot_no >= $1 ORDER BY slot_no LIMIT 1",
        first_height: 0,
        filled_by_hand: vec![meta::DelistedPool::table(), meta::ReservedPoolTicker::table()],
        oldest_version: 6,
        migrations: &[],
        predecessor: Some(("cardano-db-sync", ("schema_version", "stage_one"))),
    };
    if layout.addresses == Addresses::Table {
        for table in [shape.tx_out, shape.collateral_tx_out] {
            schema
                .tables
                .iter_mut()
                .filter(|inline| inline.name == table.name)
                .for_each(|inline| *inline = table);
        }
        // A fixed place, so that tables that a later release appends do not move it.
        schema.tables.insert(schema.place_of(shape.tx_out), address::Address::table());
        schema.key_spaces.push(&address::ADDRESSES);
    }
    schema
}

fn storage(layout: &Layout, finality: u64) -> Storage {
    Storage {
        layout: layout.to_json(),
        on_change: format!("UPDATE epoch_sync_enabled SET enabled = {}", layout.epoch_view == EpochView::On),
        json_as_text: layout.json_type == JsonType::Text,
        upkeep: ledger::upkeep(),
        last_columns: &["address_id"],
        pruning: (layout.outputs != Outputs::All).then_some(Pruning {
            depth: finality,
            at_once: layout.outputs == Outputs::Bootstrap,
            contents: (multi_asset::MaTxOut::table(), "tx_out_id"),
        }),
    }
}
