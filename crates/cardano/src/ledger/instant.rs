//! Instantaneous rewards, which in spite of their name are paid when the epoch ends.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::epoch::{Payment, PaymentKind};
use super::outputs::add_signed;
use super::{AccountId, Ledger};
use crate::block::{Era, Pot};

/// Before this protocol version, a second promise to an account replaced the first.
const PROMISES_ADD_UP: u64 = 5;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InstantRewards {
    pub from_reserves: BTreeMap<AccountId, u64>,
    pub from_treasury: BTreeMap<AccountId, u64>,
    /// What the treasury gains from the reserves.
    pub transferred: i128,
}

impl InstantRewards {
    pub(super) fn promise(&mut self, from: Pot, payments: &[(AccountId, i128)], major: u64) {
        let promised = if from == Pot::Reserves { &mut self.from_reserves } else { &mut self.from_treasury };
        for &(account, amount) in payments {
            let sum = promised.entry(account).or_default();
            *sum = add_signed(if major >= PROMISES_ADD_UP { *sum } else { 0 }, amount);
        }
    }

    pub(super) fn transfer(&mut self, from: Pot, amount: u64) {
        self.transferred += if from == Pot::Reserves { i128::from(amount) } else { -i128::from(amount) };
    }
}

impl Ledger {
    /// Pays the registered accounts. If either pot is too small, nothing at all moves.
    pub(super) fn pay_instant_rewards(&mut self) -> Vec<Payment> {
        let pending = std::mem::take(&mut self.instant);
        // Conway's rules end Babbage's last epoch, and they have no such step.
        if self.era >= Era::Conway {
            return Vec::new();
        }
        let mut payments = Vec::new();
        let mut left_in = |pot: i128, promised: &BTreeMap<AccountId, u64>, kind| {
            let due = promised.iter().filter(|(account, _)| self.accounts.is_registered(**account));
            payments.extend(due.clone().map(|(&account, &amount)| Payment { account, kind, amount }));
            u64::try_from(due.fold(pot, |left, (_, amount)| left - i128::from(*amount))).ok()
        };
        let reserves = left_in(
            i128::from(self.reserves) - pending.transferred,
            &pending.from_reserves,
            PaymentKind::Reserves,
        );
        let treasury = left_in(
            i128::from(self.treasury) + pending.transferred,
            &pending.from_treasury,
            PaymentKind::Treasury,
        );
        let Some(pots) = reserves.zip(treasury) else { return Vec::new() };
        (self.reserves, self.treasury) = pots;
        payments.iter().for_each(|payment| _ = self.accounts.pay(payment.account, payment.amount));
        payments
    }
}
