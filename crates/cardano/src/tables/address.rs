//! The other layout of outputs, in which each address has one row.

use super::prelude::*;
use super::{ADDED, utxo};

table! {
    /// An address that an output names.
    Address = address in UTXO {
        /// Bech32, or Base58 for a Byron address.
        address: Varchar,
        raw: Bytea,
        has_script: Bool,
        /// The hash of the key or script that can spend from it. NULL for a Byron address.
        payment_cred: Option<Bytes28>,
        /// That of its first output.
        stake_address_id: Option<Id> => stake_address,
    }
    indexes {
        idx_address_raw: Equality(raw),
        idx_address_address: Equality(address) comment ADDED,
        idx_address_payment_cred: Sparse(payment_cred),
        idx_address_stake_address_id: Sparse(stake_address_id) comment ADDED,
    }
}

table! {
    /// An output.
    TxOut = tx_out in UTXO, last address_id {
        tx_id: Id => tx,
        index: TxIndex,
        stake_address_id: Option<Id> => stake_address,
        value: Lovelace,
        data_hash: Option<Bytes32>,
        inline_datum_id: Option<Id> => datum,
        reference_script_id: Option<Id> => script,
        address_id: Id => address,
    }
    marks { consumed_by_tx_id => tx, }
    indexes {
        unique_txout: Unique(tx_id, index),
        idx_tx_out_address_id: Tree(address_id) comment ADDED,
        idx_tx_out_stake_address_id: Sparse(stake_address_id),
        tx_out_inline_datum_id_idx: Sparse(inline_datum_id),
        tx_out_reference_script_id_idx: Sparse(reference_script_id),
    }
}

table! {
    /// A collateral return that never came to exist, because the scripts passed.
    CollateralTxOut = collateral_tx_out in UTXO, last address_id {
        tx_id: Id => tx,
        index: TxIndex,
        stake_address_id: Option<Id> => stake_address,
        value: Lovelace,
        data_hash: Option<Bytes32>,
        multi_assets_descr: Varchar,
        inline_datum_id: Option<Id> => datum,
        reference_script_id: Option<Id> => script,
        address_id: Id => address,
    }
    indexes {
        collateral_tx_out_stake_address_id_idx: Sparse(stake_address_id),
        collateral_tx_out_inline_datum_id_idx: Sparse(inline_datum_id),
        collateral_tx_out_reference_script_id_idx: Sparse(reference_script_id),
    }
}

pub static ADDRESSES: KeySpace = KeySpace::ids("address", &[Part::Rest("raw")]);

pub static OUTPUTS: KeySpace = KeySpace {
    from: "tx_out o JOIN tx ON tx.id = o.tx_id JOIN address a ON a.id = o.address_id",
    value: &[
        Part::Number("o.id"),
        Part::Number("o.tx_id"),
        Part::Amount("o.value"),
        Part::Number("coalesce(o.stake_address_id, 0) * 2 + a.has_script::int"),
    ],
    ..utxo::OUTPUTS
};

pub static SCRIPT_LOCKS: KeySpace = KeySpace {
    from: "tx_out o JOIN tx ON tx.id = o.tx_id JOIN address a ON a.id = o.address_id AND a.has_script",
    value: &[Part::Bytes("a.payment_cred", 28)],
    ..utxo::OUTPUTS
};
