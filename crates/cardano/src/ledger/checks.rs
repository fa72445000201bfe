//! Checks of the ledger's state against what the chain itself says of it.
//!
//! A fault in the rules would otherwise write wrong rows unnoticed. For example, a withdrawal must take an account's
//! whole balance, so each one tests every reward that the account has had since the last. The first [`Mismatch`]
//! stops the ledger, and says from which epoch on its rows are in doubt.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::epoch::Pots;
use super::{AccountId, Ledger};
use crate::block::Account;

/// How many checks of each kind have passed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Checks {
    pub withdrawals: u64,
    pub boundaries: u64,
    pub treasury_values: u64,
    /// The last epoch in which the treasury was known to be right.
    pub treasury_confirmed_in: u64,
    /// The first epoch after Byron.
    pub first_epoch: u64,
    /// The deposits of a genesis file's pools, accounts and DReps. They are owed, though nobody paid them.
    pub unpaid_deposits: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    Withdrawal,
    Deregistration,
    Supply,
    Outputs,
    Treasury,
    /// The mismatch's figures are epochs, not amounts.
    EpochGap,
    /// The mismatch has no figures.
    ConwayGenesis,
}

/// The chain and the ledger disagree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mismatch {
    pub check: Check,
    pub epoch: u64,
    pub account: Option<Account>,
    pub on_chain: u128,
    /// `None` for an account that is not registered.
    pub computed: Option<u128>,
    /// The fault may lie in any epoch from this one on.
    pub doubtful_from: u64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { epoch, on_chain, .. } = self;
        let account = self.account.map_or("an account".to_owned(), |account| account.text());
        let computed = self.computed.unwrap_or(0);
        let balance = match self.computed {
            Some(balance) => format!("the ledger has a balance of {balance} for it"),
            None => "the ledger has it as not registered".to_owned(),
        };
        write!(f, "in epoch {epoch}, ")?;
        match self.check {
            Check::Withdrawal => write!(f, "{account} withdraws {on_chain} lovelace, but {balance}"),
            Check::Deregistration => write!(f, "{account} deregisters with 0 lovelace, but {balance}"),
            Check::Supply => write!(f, "the pots hold {computed} lovelace, but the supply is {on_chain}"),
            Check::Outputs => write!(f, "the outputs hold {computed} lovelace, but the supply is {on_chain}"),
            Check::Treasury => {
                write!(
                    f,
                    "a transaction says that the treasury holds {on_chain} lovelace, but the ledger has \
                     {computed}"
                )
            }
            Check::EpochGap => {
                write!(f, "the next block is of epoch {on_chain}, and no network outlives such a gap")
            }
            Check::ConwayGenesis => f.write_str("Conway begins, but the config names no Conway genesis file"),
        }
    }
}

impl std::error::Error for Mismatch {}

impl Ledger {
    pub(super) fn mismatch(
        &self,
        check: Check,
        on_chain: u128,
        computed: u128,
        doubtful_from: u64,
    ) -> Mismatch {
        let doubtful_from = doubtful_from.max(self.checks.first_epoch).min(self.epoch);
        Mismatch {
            check,
            epoch: self.epoch,
            account: None,
            on_chain,
            computed: Some(computed),
            doubtful_from,
        }
    }

    pub(super) fn check_balance(&self, id: AccountId, check: Check, on_chain: u64) -> Result<(), Mismatch> {
        let account = self.accounts.all.get(id);
        if account.is_registered && account.balance == on_chain {
            return Ok(());
        }
        // The next reward was earned in the epoch before, with that epoch's stake.
        let doubtful_from = u64::from(account.confirmed_in).saturating_sub(1);
        let computed = account.is_registered.then_some(account.balance.into());
        Err(Mismatch { computed, ..self.mismatch(check, on_chain.into(), 0, doubtful_from) })
    }

    pub(super) fn check_treasury(&mut self, stated: u64) -> Result<(), Mismatch> {
        if stated != self.treasury {
            let doubtful_from = self.checks.treasury_confirmed_in.saturating_sub(1);
            return Err(self.mismatch(Check::Treasury, stated.into(), self.treasury.into(), doubtful_from));
        }
        self.checks.treasury_values += 1;
        self.checks.treasury_confirmed_in = self.epoch;
        Ok(())
    }

    pub(super) fn check_supply(&mut self, pots: &Pots, supply: u64) -> Result<(), Mismatch> {
        let held = pots.sum().saturating_sub(self.checks.unpaid_deposits.into());
        if held != u128::from(supply) {
            return Err(self.mismatch(Check::Supply, supply.into(), held, self.epoch.saturating_sub(1)));
        }
        self.checks.boundaries += 1;
        Ok(())
    }
}
