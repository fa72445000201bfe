//! The reward balances that can be known without computing a reward.

use std::collections::BTreeMap;

use super::scripts::Credential;

/// At most one payment for each account. Its balance is zero before that is due, and once it is withdrawn.
#[derive(Clone, Default)]
pub struct Balances(BTreeMap<u32, Payment>);

#[derive(Clone, Copy)]
struct Payment {
    lovelace: u64,
    due_epoch: u64,
}

impl Balances {
    pub fn is_owed(&self, account: Credential) -> bool {
        self.0.contains_key(&account.0)
    }

    /// The ledger pays at the start of `due_epoch`.
    pub fn promise(&mut self, account: Credential, lovelace: u64, due_epoch: u64) {
        self.0.insert(account.0, Payment { lovelace, due_epoch });
    }

    pub fn in_epoch(&self, account: Credential, epoch: u64) -> u64 {
        self.0.get(&account.0).filter(|payment| payment.due_epoch <= epoch).map_or(0, |due| due.lovelace)
    }

    pub fn clear(&mut self, account: Credential) {
        self.0.remove(&account.0);
    }
}
