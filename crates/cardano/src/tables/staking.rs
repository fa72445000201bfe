//! Stake accounts: their certificates, and what is paid in and out.

use super::prelude::*;
use super::{names, scripts};
use crate::block::{Credential, Era, Instant, Pointer, Pot, Tx};
use crate::hash::Hash28;

table! {
    /// The registration of a stake address.
    StakeRegistration = stake_registration in STAKING {
        addr_id: Id => stake_address,
        /// The certificate's place in the transaction. One Conway certificate can make several rows.
        cert_index: Integer,
        epoch_no: Word31,
        tx_id: Id => tx,
        /// NULL in genesis. It needs the group `ledger` if the certificate states none while a Conway proposal may have changed it.
        deposit: Option<Lovelace>,
    }
    indexes { idx_stake_registration_addr_id: Tree(addr_id), idx_stake_registration_tx_id: Tree(tx_id) }
}

table! {
    /// The end of a registration.
    StakeDeregistration = stake_deregistration in STAKING {
        addr_id: Id => stake_address,
        cert_index: Integer,
        epoch_no: Word31,
        tx_id: Id => tx,
        redeemer_id: Option<Id> => redeemer,
    }
    indexes {
        idx_stake_deregistration_addr_id: Tree(addr_id),
        idx_stake_deregistration_tx_id: Tree(tx_id),
        idx_stake_deregistration_redeemer_id: Sparse(redeemer_id),
    }
}

table! {
    /// The delegation of an account's stake to a pool.
    Delegation = delegation in STAKING {
        addr_id: Id => stake_address,
        cert_index: Integer,
        pool_hash_id: Id => pool_hash,
        /// The first epoch in which the stake counts.
        active_epoch_no: BigInt,
        tx_id: Id => tx,
        slot_no: Word63,
        redeemer_id: Option<Id> => redeemer,
    }
    indexes {
        idx_delegation_addr_id: Tree(addr_id),
        idx_delegation_pool_hash_id: Tree(pool_hash_id),
        idx_delegation_active_epoch_no: Tree(active_epoch_no),
        idx_delegation_tx_id: Tree(tx_id),
        idx_delegation_redeemer_id: Sparse(redeemer_id),
    }
}

table! {
    /// Rewards moved out of a stake account.
    Withdrawal = withdrawal in STAKING {
        addr_id: Id => stake_address,
        amount: Lovelace,
        redeemer_id: Option<Id> => redeemer,
        tx_id: Id => tx,
    }
    indexes {
        idx_withdrawal_addr_id: Tree(addr_id),
        idx_withdrawal_tx_id: Tree(tx_id),
        idx_withdrawal_redeemer_id: Sparse(redeemer_id),
    }
}

table! {
    /// An instantaneous reward from the reserves.
    Reserve = reserve in STAKING {
        addr_id: Id => stake_address,
        cert_index: Integer,
        amount: Int65,
        tx_id: Id => tx,
    }
    indexes { idx_reserve_addr_id: Tree(addr_id), idx_reserve_tx_id: Tree(tx_id) }
}

table! {
    /// An instantaneous reward from the treasury.
    Treasury = treasury in STAKING {
        addr_id: Id => stake_address,
        cert_index: Integer,
        amount: Int65,
        tx_id: Id => tx,
    }
    indexes { idx_treasury_addr_id: Tree(addr_id), idx_treasury_tx_id: Tree(tx_id) }
}

table! {
    /// A transfer between the reserves and the treasury.
    PotTransfer = pot_transfer in STAKING {
        cert_index: Integer,
        /// What the treasury gains.
        treasury: Int65,
        /// What the reserves gain.
        reserves: Int65,
        tx_id: Id => tx,
    }
}

/// The stake address that was registered by the certificate that a pointer names.
pub static POINTERS: KeySpace = KeySpace {
    from: "stake_registration r JOIN tx ON tx.id = r.tx_id JOIN block b ON b.id = tx.block_id",
    key: &[Part::Number("b.slot_no"), Part::Number("tx.block_index"), Part::Number("r.cert_index")],
    value: &[Part::Number("r.addr_id")],
    spent_by: None,
};

/// A pointer still resolves after the registration has ended.
pub fn account_at(pointer: &Pointer, rows: &mut Rows) -> Option<u64> {
    rows.get(&POINTERS, pointer.map(u64::to_be_bytes).as_flattened()).map(|[id, ..]| id)
}

pub fn register(
    credential: Credential,
    cert_index: u64,
    deposit: Option<u64>,
    context: TxContext,
    rows: &mut Rows,
) {
    let addr_id = names::credential(credential, context, rows);
    rows.push(StakeRegistration {
        addr_id,
        cert_index,
        epoch_no: context.epoch,
        tx_id: context.tx_id,
        deposit,
    });
    if context.era < Era::Conway && !context.in_genesis {
        let pointer = [context.slot, context.block_index, cert_index].map(u64::to_be_bytes);
        rows.put(&POINTERS, pointer.as_flattened(), [addr_id, 0, 0, 0]);
    }
}

pub fn deregister(
    credential: Credential,
    cert_index: u64,
    redeemer_id: Option<u64>,
    context: TxContext,
    rows: &mut Rows,
) {
    let addr_id = names::credential(credential, context, rows);
    let redeemer_id = rows.dependent(StakeDeregistration::table(), &SCRIPTS, redeemer_id);
    rows.push(StakeDeregistration {
        addr_id,
        cert_index,
        epoch_no: context.epoch,
        tx_id: context.tx_id,
        redeemer_id,
    });
}

pub fn delegate(
    credential: Credential,
    pool: &Hash28,
    cert_index: u64,
    redeemer_id: Option<u64>,
    context: TxContext,
    rows: &mut Rows,
) {
    let (addr_id, pool_hash_id) = (names::credential(credential, context, rows), names::pool(pool, rows));
    let TxContext { tx_id, slot: slot_no, epoch, .. } = context;
    let redeemer_id = rows.dependent(Delegation::table(), &SCRIPTS, redeemer_id);
    rows.push(Delegation {
        addr_id,
        cert_index,
        pool_hash_id,
        active_epoch_no: epoch + 2,
        tx_id,
        slot_no,
        redeemer_id,
    });
}

pub fn pay_instantly(from: Pot, to: &Instant, cert_index: u64, context: TxContext, rows: &mut Rows) {
    let tx_id = context.tx_id;
    match to {
        Instant::Accounts(payments) => {
            for &(credential, amount) in payments {
                let addr_id = names::credential(credential, context, rows);
                match from {
                    Pot::Reserves => rows.push(Reserve { addr_id, cert_index, amount, tx_id }),
                    Pot::Treasury => rows.push(Treasury { addr_id, cert_index, amount, tx_id }),
                };
            }
        }
        &Instant::OtherPot(amount) => {
            let treasury = if from == Pot::Reserves { i128::from(amount) } else { -i128::from(amount) };
            rows.push(PotTransfer { cert_index, treasury, reserves: -treasury, tx_id });
        }
    }
}

pub fn write_withdrawals(
    tx: &Tx<'_>,
    context: TxContext,
    redeemers: &scripts::RedeemerIds<'_>,
    rows: &mut Rows,
) {
    for ((account, amount), index) in tx.withdrawals.iter().zip(0..) {
        let (addr_id, redeemer_id) =
            (names::account(account, rows), redeemers.id(ScriptPurpose::Reward, index));
        let redeemer_id = rows.dependent(Withdrawal::table(), &SCRIPTS, redeemer_id);
        rows.push(Withdrawal { addr_id, amount: *amount, redeemer_id, tx_id: context.tx_id });
    }
}
