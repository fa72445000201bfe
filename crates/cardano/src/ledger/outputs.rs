//! The lovelace in unspent outputs. The ledger holds sums, and only the few outputs that need more.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::checks::Check;
use super::{AccountId, CowArc, Ledger, Mismatch};
use crate::block::{Input, Pointer};
use crate::config::LedgerGenesis;

pub const NO_ACCOUNT: AccountId = 0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outputs {
    pub total: u64,
    pub kept: CowArc<BTreeMap<Input, KeptOutput>>,
}

/// An output whose stake is not simply that of the account in its row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum KeptOutput {
    /// A genesis balance, whose row names no account, or a pointer from Conway on, whose row still does.
    For(AccountId),
    /// The lovelace counts for whichever account the pointer names when a snapshot is taken.
    Pointer(Pointer, u64),
    /// An output at a pre-sale address.
    Unredeemed(u64),
}

impl KeptOutput {
    pub fn account(self) -> AccountId {
        if let Self::For(account) = self { account } else { NO_ACCOUNT }
    }
}

impl Outputs {
    pub fn by_pointer(&self) -> BTreeMap<Pointer, u64> {
        let mut stakes = BTreeMap::<_, u64>::new();
        for kept in self.kept.values() {
            if let KeptOutput::Pointer(pointer, lovelace) = *kept {
                let stake = stakes.entry(pointer).or_default();
                *stake = stake.saturating_add(lovelace);
            }
        }
        stakes
    }

    /// Removes the outputs at pre-sale addresses, and says what they held.
    pub fn remove_unredeemed(&mut self) -> u64 {
        let before = self.total;
        for (_, kept) in self.kept.extract_if(.., |_, kept| matches!(kept, KeptOutput::Unredeemed(_))) {
            if let KeptOutput::Unredeemed(lovelace) = kept {
                self.total = self.total.saturating_sub(lovelace);
            }
        }
        before - self.total
    }
}

impl Ledger {
    pub(super) fn move_coins(
        &mut self,
        changes: &[(AccountId, i128)],
        fee: u64,
        donation: u64,
        genesis: &LedgerGenesis,
    ) -> Result<(), Mismatch> {
        let total = changes
            .iter()
            .fold(i128::from(self.outputs.total), |sum, (_, change)| sum.saturating_add(*change));
        self.outputs.total = match u64::try_from(total) {
            Ok(total) if total <= genesis.supply => total,
            _ => {
                return Err(self.mismatch(
                    Check::Outputs,
                    genesis.supply.into(),
                    total.unsigned_abs(),
                    self.epoch,
                ));
            }
        };
        for &(account, change) in changes.iter().filter(|(account, _)| *account != NO_ACCOUNT) {
            let held = &mut self.accounts.all.get_mut(account).in_outputs;
            *held = add_signed(*held, change);
        }
        self.fees = self.fees.saturating_add(fee);
        self.donations = self.donations.saturating_add(donation);
        Ok(())
    }
}

/// Saturates. A valid chain never reaches a bound, and the checks stop the ledger on an invalid one.
pub(super) fn add_signed(amount: u64, change: i128) -> u64 {
    change.saturating_add(amount.into()).clamp(0, u64::MAX.into()) as u64
}
