//! The tables, keys and columns that need a group besides their own.
//!
//! Groups can be added and dropped one by one, but some values come from two. For example, `tx.fee` is in the group
//! `core`, and a Byron transaction's fee is known only from the outputs that it spends. So in those rows the column
//! is dependent on `utxo`: it is NULL without that group, a back-fill sets it, and dropping the group clears it.
//!
//! However a database came by its groups, its rows must equal those of a straight load with these groups. So the
//! condition of each column here must select the rows for which the code calls `Rows::dependent`.

use chainsink_engine::schema::{Condition, Dependency, DependentColumn, Group, Table};

use super::output::OutputTables;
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

/// Selects the outputs whose address is a pointer.
pub fn is_pointer(addresses: Addresses) -> &'static str {
    match addresses {
        Addresses::Inline => pointer!("address", ""),
        Addresses::Table => pointer!("address_id IN (SELECT id FROM address a WHERE a.address", ")"),
    }
}

pub fn all(addresses: Addresses) -> Vec<Dependency> {
    use Condition::{All, Any, Has, Lacks};
    let OutputTables { outputs, script_locks, .. } = OutputTables::of(addresses);
    let both = |one, other| All(vec![Has(one), Has(other)]);
    // The ledger needs these two tables too, and gives them the same rows as governance does.
    let either = || Any(vec![Has(&GOVERNANCE), Has(&LEDGER)]);
    // Without the group utxo, the ledger keeps what it needs of outputs itself.
    let ledger_alone = || All(vec![Has(&LEDGER), Lacks(&UTXO)]);
    let tables = [
        (utxo::TxIn::table(), both(&TX_IN, &UTXO)),
        (multi_asset::MaTxOut::table(), both(&MULTI_ASSET, &UTXO)),
        (ledger::Committee::table(), both(&LEDGER, &GOVERNANCE)),
        (ledger::CommitteeMember::table(), both(&LEDGER, &GOVERNANCE)),
        (ledger::EpochState::table(), both(&LEDGER, &GOVERNANCE)),
        (committee::DrepHash::table(), either()),
        (params::CostModel::table(), either()),
        (ledger::LedgerOutputs::table(), ledger_alone()),
    ];
    let keys = [
        (outputs, Has(&UTXO)),
        (&address::ADDRESSES, Has(&UTXO)),
        (script_locks, both(&UTXO, &SCRIPTS)),
        (&multi_asset::ASSETS, Has(&MULTI_ASSET)),
        (&scripts::SCRIPT_IDS, Has(&SCRIPTS)),
        (&scripts::DATUMS, Has(&SCRIPTS)),
        (&scripts::REDEEMER_DATA, Has(&SCRIPTS)),
        (&staking::POINTERS, both(&STAKING, &UTXO)),
        (&pool::RETIREMENTS, Has(&POOL)),
        (&governance::ACTIONS, Has(&GOVERNANCE)),
        (&governance::ANCHORS, Has(&GOVERNANCE)),
        (&governance::CONSTITUTIONS, Has(&GOVERNANCE)),
        (&committee::MEMBERS, Has(&GOVERNANCE)),
        (&committee::DREPS, either()),
        (&params::COST_MODELS, either()),
        (&ledger::COMMITTEES, both(&LEDGER, &GOVERNANCE)),
        (&ledger::outputs::OUTPUTS, ledger_alone()),
    ];
    let groups = NEEDS.map(|(group, needs)| {
        if group == &TX_IN {
            Dependency::Part { group, of: needs }
        } else {
            Dependency::Group { group, needs }
        }
    });
    let tables = tables.map(|(table, condition)| Dependency::Table(table, condition));
    let keys = keys.map(|(space, condition)| Dependency::Keys(space, condition));
    groups
        .into_iter()
        .chain(tables)
        .chain(keys)
        .chain(columns(addresses).into_iter().map(Dependency::Column))
        .collect()
}

fn columns(addresses: Addresses) -> Vec<DependentColumn> {
    let OutputTables { tx_out, collateral_tx_out, .. } = OutputTables::of(addresses);
    let dependent = |table: &'static Table, name, needs: &'static Group, rows| DependentColumn {
        table,
        name,
        needs,
        rows,
        is_required: false,
    };
    let required = |column| DependentColumn { is_required: true, ..column };
    let mut columns = vec![
        required(dependent(
            tx::Tx::table(),
            "fee",
            &UTXO,
            "NOT valid_contract OR block_id IN (SELECT id FROM block WHERE vrf_key IS NULL AND epoch_no IS \
             NOT NULL)",
        )),
        dependent(
            tx::Tx::table(),
            "deposit",
            &UTXO,
            "valid_contract AND block_id IN (SELECT id FROM block WHERE vrf_key IS NOT NULL)",
        ),
        required(dependent(
            epoch::EpochFinalized::table(),
            "fees",
            &UTXO,
            "no IN (SELECT epoch_no FROM tx JOIN block ON block.id = block_id WHERE fee IS NULL)",
        )),
        dependent(scripts::Redeemer::table(), "script_hash", &UTXO, "purpose = 'spend'"),
    ];
    for table in [tx_out, collateral_tx_out] {
        columns.push(dependent(table, "stake_address_id", &STAKING, is_pointer(addresses)));
        columns.extend(
            ["inline_datum_id", "reference_script_id"].map(|name| dependent(table, name, &SCRIPTS, "true")),
        );
    }
    if addresses == Addresses::Table {
        columns.push(dependent(
            address::Address::table(),
            "stake_address_id",
            &STAKING,
            pointer!("address", ""),
        ));
    }
    let with_redeemers = [
        utxo::TxIn::table(),
        staking::StakeDeregistration::table(),
        staking::Delegation::table(),
        staking::Withdrawal::table(),
    ];
    columns.extend(with_redeemers.map(|table| dependent(table, "redeemer_id", &SCRIPTS, "true")));
    columns.extend([
        dependent(
            staking::StakeRegistration::table(),
            "deposit",
            &LEDGER,
            "(tx_id, cert_index) IN (SELECT tx_id, cert_index FROM ledger_fill)",
        ),
        dependent(
            pool::PoolUpdate::table(),
            "deposit",
            &LEDGER,
            "(registered_tx_id, cert_index) IN (SELECT tx_id, cert_index FROM ledger_fill)",
        ),
        dependent(
            scripts::Redeemer::table(),
            "fee",
            &LEDGER,
            "tx_id >= (SELECT min(tx_id) FROM ledger_fill WHERE cert_index IS NULL)",
        ),
        dependent(governance::GovActionProposal::table(), "expiration", &LEDGER, LIFETIME_IS_IN_DOUBT),
    ]);
    let proposals = governance::GovActionProposal::table();
    columns.extend(proposals.marks.iter().map(|mark| dependent(proposals, mark.name, &LEDGER, "true")));
    columns
}
