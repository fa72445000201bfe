//! Hands each certificate to the tables of its kind.

use super::prelude::*;
use super::{committee, ledger, names, pool, scripts, staking};
use crate::block::{Certificate, Tx};
use crate::state::TrackedParams;

pub fn write_all(
    tx: &Tx<'_>,
    context: TxContext,
    redeemers: &scripts::RedeemerIds<'_>,
    params: &TrackedParams,
    rows: &mut Rows,
) {
    for (certificate, index) in tx.certificates.iter().zip(0..) {
        let redeemer_id = redeemers.id(ScriptPurpose::Cert, index);
        match *certificate {
            Certificate::Stake { credential, registers, deposit, pool, drep } => {
                if registers {
                    let deposit = deposit.or(params.key_deposit.in_epoch(context.epoch)).or_else(|| {
                        ledger::fill_deposit(
                            staking::StakeRegistration::table(),
                            params.in_ledger?.key_deposit,
                            index,
                            context,
                            rows,
                        )
                    });
                    staking::register(credential, index, deposit, context, rows);
                }
                if let Some(pool) = &pool {
                    staking::delegate(credential, pool, index, redeemer_id, context, rows);
                }
                if let Some(drep) = drep {
                    committee::delegate_vote(
                        names::credential(credential, context, rows),
                        drep,
                        index,
                        context,
                        rows,
                    );
                }
            }
            Certificate::Deregister(credential) => {
                staking::deregister(credential, index, redeemer_id, context, rows)
            }
            Certificate::Instant { from, ref to } => staking::pay_instantly(from, to, index, context, rows),
            Certificate::RegisterPool(ref registration) => {
                let deposit = params.pool_deposit.in_epoch(context.epoch).or_else(|| {
                    ledger::fill_deposit(
                        pool::PoolUpdate::table(),
                        params.in_ledger?.pool_deposit,
                        index,
                        context,
                        rows,
                    )
                });
                pool::register(registration, index, deposit, context, rows);
            }
            Certificate::RetirePool { ref pool, epoch } => pool::retire(pool, epoch, index, context, rows),
            Certificate::CommitteeHotKey { cold, hot } => {
                committee::authorise(cold, hot, index, context, rows)
            }
            Certificate::CommitteeResignation { cold, ref anchor } => {
                committee::resign(cold, anchor.as_ref(), index, context, rows);
            }
            Certificate::DRep { credential, deposit, ref anchor, .. } => {
                committee::register_drep(credential, deposit, anchor.as_ref(), index, context, rows);
            }
            Certificate::GenesisDelegation => {}
        }
    }
}
