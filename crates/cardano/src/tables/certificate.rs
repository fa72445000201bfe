//! Hands each certificate to the tables of its kind.

use super::prelude::*;
use super::{committee, ledger, names, pool, scripts, staking};
use crate::block::{Certificate, Tx};
use crate::state::Params;

pub fn write_all(
    tx: &Tx<'_>,
    place: Place,
    redeemers: &scripts::Links<'_>,
    params: &Params,
    rows: &mut Rows,
) {
    for (certificate, index) in tx.certificates.iter().zip(0..) {
        let redeemer_id = redeemers.id(Purpose::Cert, index);
        match *certificate {
            Certificate::Stake { credential, registers, deposit, pool, drep } => {
                if registers {
                    let deposit = deposit.or(params.key_deposit.in_epoch(place.epoch)).or_else(|| {
                        ledger::fill_deposit(
                            staking::StakeRegistration::table(),
                            params.in_ledger?.key_deposit,
                            index,
                            place,
                            rows,
                        )
                    });
                    staking::register(credential, index, deposit, place, rows);
                }
                if let Some(pool) = &pool {
                    staking::delegate(credential, pool, index, redeemer_id, place, rows);
                }
                if let Some(drep) = drep {
                    committee::delegate_vote(
                        names::credential(credential, place, rows),
                        drep,
                        index,
                        place,
                        rows,
                    );
                }
            }
            Certificate::Deregister(credential) => {
                staking::deregister(credential, index, redeemer_id, place, rows)
            }
            Certificate::Instant { from, ref to } => staking::pay_instantly(from, to, index, place, rows),
            Certificate::RegisterPool(ref registration) => {
                let deposit = params.pool_deposit.in_epoch(place.epoch).or_else(|| {
                    ledger::fill_deposit(
                        pool::PoolUpdate::table(),
                        params.in_ledger?.pool_deposit,
                        index,
                        place,
                        rows,
                    )
                });
                pool::register(registration, index, deposit, place, rows);
            }
            Certificate::RetirePool { ref pool, epoch } => pool::retire(pool, epoch, index, place, rows),
            Certificate::CommitteeHotKey { cold, hot } => committee::authorise(cold, hot, index, place, rows),
            Certificate::CommitteeResignation { cold, ref anchor } => {
                committee::resign(cold, anchor.as_ref(), index, place, rows);
            }
            Certificate::DRep { credential, deposit, ref anchor, .. } => {
                committee::register_drep(credential, deposit, anchor.as_ref(), index, place, rows);
            }
            Certificate::GenesisDelegation => {}
        }
    }
}
