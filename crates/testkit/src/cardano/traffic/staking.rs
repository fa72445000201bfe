//! Stake accounts: their certificates and withdrawals.
//!
//! Spenders withdraw and deregister, so they join only private pools. Savers and payees earn rewards, and
//! never touch them.

use super::addresses::Pointer;
use super::balances::Balances;
use super::draft::{Draft, Purpose};
use super::pools::Pools;
use super::representatives::Representatives;
use super::scripts::Credential;
use super::{Context, instantaneous};
use crate::cardano::block::Era;
use crate::cardano::cbor::Cbor;
use crate::cardano::random::Random;
use crate::cardano::totals::NumberSet;

const PAYEES: usize = 50;

/// A spender.
#[derive(Clone, Copy)]
struct Account {
    credential: Credential,
    /// What it paid and gets back, whatever the parameter is by then.
    deposit: u64,
    /// Conway lets a key withdraw only once it has delegated its vote. Set for the two standing options
    /// alone, since a delegation to a DRep ends when that DRep retires.
    has_lasting_vote: bool,
}

/// Where a certificate sends an account's stake and vote, both encoded.
#[derive(Default)]
struct Delegation {
    pool: Option<Vec<u8>>,
    vote: Option<Vec<u8>>,
    vote_lasts: bool,
}

#[derive(Clone, Default)]
pub struct Staking {
    pub pools: Pools,
    pub latest_registration: Option<Pointer>,
    key_accounts: Vec<Account>,
    script_accounts: Vec<Account>,
    balances: Balances,
    /// The accounts that pools and proposals name.
    payees: Vec<Credential>,
    registered: NumberSet,
}

impl Staking {
    pub fn add_genesis_account(&mut self, credential: Credential) {
        self.registered.insert(credential.0);
        self.payees.push(credential);
    }

    pub fn withdraw(&mut self, draft: &mut Draft, context: &mut Context) {
        if !context.random.chance(0.07) {
            return;
        }
        for _ in 0..context.random.weighted(&[(8, 1), (2, 3)]) {
            let by_script = context.random.chance(0.1);
            let account =
                context.random.pick(if by_script { &self.script_accounts } else { &self.key_accounts });
            let allowed =
                account.filter(|account| by_script || context.era < Era::Conway || account.has_lasting_vote);
            let with_balance = |spender| (spender, self.balances.in_epoch(spender, context.epoch));
            draft.withdrawals.extend(allowed.map(|account| with_balance(account.credential)));
        }
        draft.withdrawals.sort_by_key(|&(credential, _)| context.catalog.ledger_order(credential));
        draft.withdrawals.dedup();
        for index in 0..draft.withdrawals.len() {
            let (spender, lovelace) = draft.withdrawals[index];
            draft.needs_consent(spender, Purpose::Withdrawal, index);
            if lovelace > 0 && !draft.scripts_fail {
                self.balances.clear(spender);
            }
        }
    }

    pub fn certify(&mut self, representatives: &Representatives, draft: &mut Draft, context: &mut Context) {
        match context.random.below(1_000) {
            _ if self.pools.is_empty() => self.register_pool(draft, context),
            0..25 => self.open_account(representatives, draft, context),
            25..45 => self.redelegate(representatives, draft, context),
            45..52 => self.close_account(draft, context),
            52..56 => self.register_pool(draft, context),
            56 => self.pools.retire(draft, context),
            57..65 => instantaneous::certify(self, draft, context),
            _ => {}
        }
    }

    /// Picks a spender that is owed nothing, whom the caller must have the ledger pay by `due_epoch`.
    pub fn pay_a_spender(
        &mut self,
        lovelace: u64,
        due_epoch: u64,
        random: &mut Random,
    ) -> Option<Credential> {
        let spender = random.pick(&self.key_accounts)?.credential;
        (!self.balances.is_owed(spender)).then(|| {
            self.balances.promise(spender, lovelace, due_epoch);
            spender
        })
    }

    /// A registered key account that may be paid. Registers one in this transaction if it has to.
    pub fn payee(&mut self, draft: &mut Draft, context: &mut Context) -> Credential {
        if let Some(&payee) = self.payees.get(context.random.index(PAYEES)) {
            return payee;
        }
        let payee = context.addresses.new_wallet();
        self.registered.insert(payee.0);
        self.payees.push(payee);
        self.register(payee, &Delegation::default(), draft, context);
        payee
    }

    fn register_pool(&mut self, draft: &mut Draft, context: &mut Context) {
        let reward_account = self.payee(draft, context);
        self.pools.register(reward_account, draft, context);
    }

    fn open_account(&mut self, representatives: &Representatives, draft: &mut Draft, context: &mut Context) {
        let mut credential = if context.random.chance(0.08) {
            Credential::any_script(context.era, &mut context.random)
        } else {
            context.addresses.any_wallet(&mut context.random)
        };
        while !self.registered.insert(credential.0) {
            credential = context.addresses.new_wallet();
        }
        let is_saver = credential.script().is_none() && context.random.chance(0.4);
        let delegation = self.choose_delegation(is_saver, representatives, context);
        if context.era == Era::Conway && context.random.chance(0.5) {
            self.register(credential, &delegation, draft, context);
        } else {
            self.register(credential, &Delegation::default(), draft, context);
            delegate(credential, &delegation, draft, context);
        }
        let deposit = context.parameters.key_deposit;
        let account = Account { credential, deposit, has_lasting_vote: delegation.vote_lasts };
        if !is_saver {
            self.accounts(credential.script().is_some()).push(account);
        }
    }

    fn register(
        &mut self,
        credential: Credential,
        to: &Delegation,
        draft: &mut Draft,
        context: &mut Context,
    ) {
        let deposit = context.parameters.key_deposit;
        draft.deposit += deposit as i64;
        // Nothing can point at a registration in Conway.
        if context.era < Era::Conway {
            self.latest_registration =
                Some([context.slot, context.tx_index, draft.certificates.len() as u64]);
        }
        context.tally.add("stake_registration", 1);
        context.tally.mention("stake_address", credential.0);

        let encoded = context.catalog.encode_credential(credential);
        let (length, label) = match (&to.pool, &to.vote) {
            (None, None) if context.era < Era::Conway || context.random.chance(0.5) => {
                // The original form needs nobody's consent.
                return draft.certificates.push(Cbor::encode(|c| c.array(2).label(0).raw(&encoded)));
            }
            (None, None) => (3, 7),
            (Some(_), None) => (4, 11),
            (None, Some(_)) => (4, 12),
            (Some(_), Some(_)) => (5, 13),
        };
        let targets = to.record(context);
        let certificate =
            Cbor::encode(|c| c.array(length).label(label).raw(&encoded).raw(&targets).uint(deposit));
        draft.certify(credential, certificate);
    }

    fn redelegate(&mut self, representatives: &Representatives, draft: &mut Draft, context: &mut Context) {
        let delegation = self.choose_delegation(false, representatives, context);
        let accounts = self.accounts(context.random.chance(0.05));
        let position = context.random.index(accounts.len());
        if let Some(account) = accounts.get_mut(position) {
            delegate(account.credential, &delegation, draft, context);
            if delegation.vote.is_some() {
                account.has_lasting_vote = delegation.vote_lasts;
            }
        }
    }

    fn close_account(&mut self, draft: &mut Draft, context: &mut Context) {
        let of_scripts = context.random.chance(0.05);
        let position = context.random.index(self.accounts(of_scripts).len());
        let chosen = self.accounts(of_scripts).get(position).copied();
        if chosen.is_none_or(|account| self.balances.is_owed(account.credential)) {
            return;
        }
        let Account { credential, deposit, .. } = self.accounts(of_scripts).swap_remove(position);
        self.registered.remove(credential.0);
        let encoded = context.catalog.encode_credential(credential);
        let certificate = if context.era == Era::Conway && context.random.chance(0.5) {
            Cbor::encode(|c| c.array(3).label(8).raw(&encoded).uint(deposit))
        } else {
            Cbor::encode(|c| c.array(2).label(1).raw(&encoded))
        };
        draft.certify(credential, certificate);
        draft.deposit -= deposit as i64;
        context.tally.add("stake_deregistration", 1);
    }

    fn choose_delegation(
        &self,
        is_saver: bool,
        representatives: &Representatives,
        context: &mut Context,
    ) -> Delegation {
        let (to_pool, to_vote) = match context.era {
            Era::Conway => {
                context.random.weighted(&[(1, (true, false)), (1, (false, true)), (1, (true, true))])
            }
            _ => (true, false),
        };
        let choose_pool = if is_saver { Pools::any_registered } else { Pools::any_private };
        let pool = if to_pool { choose_pool(&self.pools, context) } else { None };
        let pool = pool.map(|number| Cbor::encode(|c| c.bytes(&self.pools.id(number))));
        if !to_vote {
            return Delegation { pool, ..Delegation::default() };
        }
        let drep = representatives.any_drep(&mut context.random).filter(|_| context.random.chance(0.5));
        let vote = match drep {
            Some(drep) => context.catalog.encode_credential(drep),
            None => Cbor::encode(|c| c.array(1).label(context.random.weighted(&[(9, 2), (1, 3)]))),
        };
        Delegation { pool, vote: Some(vote), vote_lasts: drep.is_none() }
    }

    fn accounts(&mut self, of_scripts: bool) -> &mut Vec<Account> {
        if of_scripts { &mut self.script_accounts } else { &mut self.key_accounts }
    }
}

impl Delegation {
    /// Counts its rows and gives its fields.
    fn record(&self, context: &mut Context) -> Vec<u8> {
        context.tally.add("delegation", self.pool.iter().len());
        context.tally.add("delegation_vote", self.vote.iter().len());
        self.pool.iter().chain(&self.vote).flatten().copied().collect()
    }
}

fn delegate(credential: Credential, to: &Delegation, draft: &mut Draft, context: &mut Context) {
    let (length, label) = match (&to.pool, &to.vote) {
        (None, None) => return,
        (Some(_), None) => (3, 2),
        (None, Some(_)) => (3, 9),
        (Some(_), Some(_)) => (4, 10),
    };
    let (encoded, targets) = (context.catalog.encode_credential(credential), to.record(context));
    draft.certify(credential, Cbor::encode(|c| c.array(length).label(label).raw(&encoded).raw(&targets)));
}
