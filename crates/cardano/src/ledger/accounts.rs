//! Stake accounts: registration, delegation to pools, and withdrawals.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::checks::Check;
use super::{AccountId, Ledger, Mismatch, Paged, PoolId};
use crate::block::Pointer;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Account {
    /// The lovelace at its base addresses, whether it is registered or not.
    pub in_outputs: u64,
    pub is_registered: bool,
    /// What was paid, which is what comes back.
    pub deposit: u64,
    pub balance: u64,
    pub pool: Option<NonZeroU32>,
    /// A number from [`DReps::number`](super::governance::DReps::number).
    pub drep: Option<NonZeroU32>,
    /// The last epoch in which the chain showed its balance.
    pub confirmed_in: u32,
}

impl Account {
    pub fn stake(&self) -> u64 {
        self.in_outputs.saturating_add(self.balance)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Accounts {
    pub all: Paged<Account>,
    /// Where each registered account's certificate is, until Conway.
    pub pointers: Paged<Option<(u32, u16, u16)>>,
}

impl Accounts {
    pub fn is_registered(&self, id: AccountId) -> bool {
        self.all.get(id).is_registered
    }

    /// Says whether the account is registered. If not, nothing is paid.
    pub fn pay(&mut self, id: AccountId, amount: u64) -> bool {
        let account = self.all.get_mut(id);
        if account.is_registered {
            account.balance = account.balance.saturating_add(amount);
        }
        account.is_registered
    }

    pub fn pointer_of(&self, id: AccountId) -> Option<Pointer> {
        self.pointers.get(id).map(|(slot, tx, certificate)| [slot.into(), tx.into(), certificate.into()])
    }

    pub(super) fn delegate(&mut self, id: AccountId, pool: PoolId) {
        if self.is_registered(id) {
            self.all.get_mut(id).pool = NonZeroU32::new(pool);
        }
    }

    /// Changes the accounts that `select` picks, and leaves the others' pages shared.
    pub(super) fn change_where(&mut self, select: impl Fn(&Account) -> bool, change: impl Fn(&mut Account)) {
        let ids: Vec<_> = self.all.iter().filter(|(_, account)| select(account)).map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| change(self.all.get_mut(id)));
    }
}

impl Ledger {
    pub(super) fn register(&mut self, id: AccountId, pointer: Option<Pointer>) {
        let account = self.accounts.all.get_mut(id);
        (account.is_registered, account.deposit) = (true, self.params.key_deposit());
        account.confirmed_in = self.epoch as u32;
        if let Some([slot, tx, certificate]) = pointer {
            // The node's ledger truncates a pointer to these widths too.
            *self.accounts.pointers.get_mut(id) = Some((slot as u32, tx as u16, certificate as u16));
        }
    }

    /// The network takes a deregistration only for an empty account.
    pub(super) fn deregister(&mut self, id: AccountId) -> Result<(), Mismatch> {
        self.check_balance(id, Check::Deregistration, 0)?;
        let account = self.accounts.all.get_mut(id);
        let ended =
            std::mem::replace(account, Account { in_outputs: account.in_outputs, ..Account::default() });
        self.governance.dreps.forget_delegator(id, ended.drep);
        if self.accounts.pointers.get(id).is_some() {
            *self.accounts.pointers.get_mut(id) = None;
        }
        Ok(())
    }

    /// The network takes a withdrawal only of the whole balance.
    pub(super) fn withdraw(&mut self, id: AccountId, amount: u64) -> Result<(), Mismatch> {
        self.check_balance(id, Check::Withdrawal, amount)?;
        self.checks.withdrawals += 1;
        let account = self.accounts.all.get_mut(id);
        (account.balance, account.confirmed_in) = (0, self.epoch as u32);
        Ok(())
    }
}
