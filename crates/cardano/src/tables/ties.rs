//! What needs a group besides its own.

use chainsink_engine::schema::{Downloads, Group, StandIn, Table, TiedColumn, Ties};

use super::output::Shape;
use super::prelude::*;
use super::*;
use crate::profile::Addresses;

/// Selects the rows `t` whose address is a pointer, by the first five bits that Bech32 shows.
macro_rules! pointer {
    ($before:literal, $after:literal) => {
        concat!($before, " ~ '^addr(_test)?1[gf2t]'", $after)
    };
}

/// Selects the proposals from two epochs after one that would change the lifetime, which the first one shows.
const LIFETIME_IS_IN_DOUBT: &str = "tx_id IN (
    WITH dated AS (
        SELECT tx_id, epoch_no, expiration, g.id, param_proposal
        FROM gov_action_proposal g JOIN tx ON tx.id = tx_id JOIN block ON block.id = block_id
    )
    SELECT tx_id FROM dated WHERE epoch_no >= (
        SELECT min(dated.epoch_no) + 2 FROM dated JOIN param_proposal p ON p.id = dated.param_proposal
        WHERE gov_action_lifetime <> (SELECT expiration - epoch_no - 1 FROM dated WHERE id = 1)
    )
)";

pub fn of(addresses: Addresses) -> Ties {
    let Shape { tx_out, collateral_tx_out, outputs, script_locks } = Shape::of(addresses);
    let tie = |table: &'static Table, name, needs: &'static Group, rows| TiedColumn {
        table,
        name,
        needs,
        rows,
        is_required: false,
    };
    let required = |column| TiedColumn { is_required: true, ..column };
    let mut columns = vec![
        required(tie(
            tx::Tx::table(),
            "fee",
            &UTXO,
            "NOT valid_contract OR block_id IN (SELECT id FROM block WHERE vrf_key IS NULL AND epoch_no IS NOT NULL)",
        )),
        tie(
            tx::Tx::table(),
            "deposit",
            &UTXO,
            "valid_contract AND block_id IN (SELECT id FROM block WHERE vrf_key IS NOT NULL)",
        ),
        required(tie(
            epoch::EpochFinalized::table(),
            "fees",
            &UTXO,
            "no IN (SELECT epoch_no FROM tx JOIN block ON block.id = block_id WHERE fee IS NULL)",
        )),
        tie(scripts::Redeemer::table(), "script_hash", &UTXO, "purpose = 'spend'"),
    ];
    let pointers = match addresses {
        Addresses::Inline => pointer!("address", ""),
        Addresses::Table => pointer!("address_id IN (SELECT id FROM address a WHERE a.address", ")"),
    };
    for table in [tx_out, collateral_tx_out] {
        columns.push(tie(table, "stake_address_id", &STAKING, pointers));
        columns.extend(
            ["inline_datum_id", "reference_script_id"].map(|name| tie(table, name, &SCRIPTS, "true")),
        );
    }
    if addresses == Addresses::Table {
        columns.push(tie(address::Address::table(), "stake_address_id", &STAKING, pointer!("address", "")));
    }
    let with_redeemers = [
        utxo::TxIn::table(),
        staking::StakeDeregistration::table(),
        staking::Delegation::table(),
        staking::Withdrawal::table(),
    ];
    columns.extend(with_redeemers.map(|table| tie(table, "redeemer_id", &SCRIPTS, "true")));
    columns.extend([
        tie(
            staking::StakeRegistration::table(),
            "deposit",
            &LEDGER,
            "(tx_id, cert_index) IN (SELECT tx_id, cert_index FROM ledger_fill)",
        ),
        tie(
            pool::PoolUpdate::table(),
            "deposit",
            &LEDGER,
            "(registered_tx_id, cert_index) IN (SELECT tx_id, cert_index FROM ledger_fill)",
        ),
        tie(
            scripts::Redeemer::table(),
            "fee",
            &LEDGER,
            "tx_id >= (SELECT min(tx_id) FROM ledger_fill WHERE cert_index IS NULL)",
        ),
        tie(governance::GovActionProposal::table(), "expiration", &LEDGER, LIFETIME_IS_IN_DOUBT),
    ]);
    let downloads = |table, parent, is_stale| Downloads { table, parent, is_stale };
    Ties {
        downloads: vec![
            downloads(
                off_chain::PoolData::table(),
                &POOL,
                "NOT EXISTS (SELECT FROM pool_metadata_ref p WHERE p.id = t.pmr_id AND p.pool_id = t.pool_id AND p.hash = t.hash)",
            ),
            downloads(
                off_chain::VoteData::table(),
                &GOVERNANCE,
                "NOT EXISTS (SELECT FROM voting_anchor a WHERE a.id = t.voting_anchor_id AND a.data_hash = t.hash)",
            ),
            // An error does not tell which link it was, so that is tried again.
            downloads(off_chain::PoolFetchError::table(), &POOL, "true"),
            downloads(off_chain::VoteFetchError::table(), &GOVERNANCE, "true"),
        ],
        groups: NEEDS.to_vec(),
        parts: vec![(&TX_IN, &UTXO)],
        tables: vec![
            (utxo::TxIn::table(), &UTXO),
            (multi_asset::MaTxOut::table(), &UTXO),
            (ledger::Committee::table(), &GOVERNANCE),
            (ledger::CommitteeMember::table(), &GOVERNANCE),
            (ledger::EpochState::table(), &GOVERNANCE),
        ],
        shared: vec![(committee::DrepHash::table(), &LEDGER), (params::CostModel::table(), &LEDGER)],
        pooled: vec![(params::CostModel::table(), params::UNUSED_COST_MODELS)],
        stand_ins: vec![StandIn {
            table: ledger::LedgerOutputs::table(),
            instead_of: &UTXO,
            ids_of: tx::Tx::table(),
            query: ledger::outputs::from_tx_out(pointers),
        }],
        columns,
        marks: vec![(governance::GovActionProposal::table(), &LEDGER)],
        key_spaces: vec![
            (outputs, &UTXO),
            (&address::ADDRESSES, &UTXO),
            (script_locks, &UTXO),
            (script_locks, &SCRIPTS),
            (&multi_asset::ASSETS, &MULTI_ASSET),
            (&scripts::SCRIPT_IDS, &SCRIPTS),
            (&scripts::DATUMS, &SCRIPTS),
            (&scripts::REDEEMER_DATA, &SCRIPTS),
            (&staking::POINTERS, &STAKING),
            (&staking::POINTERS, &UTXO),
            (&pool::RETIREMENTS, &POOL),
            (&governance::ACTIONS, &GOVERNANCE),
            (&governance::ANCHORS, &GOVERNANCE),
            (&governance::CONSTITUTIONS, &GOVERNANCE),
            (&committee::MEMBERS, &GOVERNANCE),
        ],
        table_keys: vec![
            (&committee::DREPS, committee::DrepHash::table()),
            (&params::COST_MODELS, params::CostModel::table()),
            (&ledger::COMMITTEES, ledger::Committee::table()),
            (&ledger::outputs::OUTPUTS, ledger::LedgerOutputs::table()),
        ],
    }
}
