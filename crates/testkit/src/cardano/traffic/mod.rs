//! Invents transactions, and keeps as much of a ledger as it takes for them to be valid.
//!
//! Every feature comes at a fixed rate for each transaction, so the mix is the same at any size.

mod addresses;
mod assets;
mod balances;
mod coins;
mod contracts;
mod data;
mod draft;
mod encode;
mod governance;
mod instantaneous;
mod metadata;
mod origin;
mod payments;
mod pools;
mod representatives;
mod scripts;
mod settle;
mod staking;
mod updates;
mod votes;

use std::collections::BTreeMap;

use self::addresses::{Address, AddressBook, Lock};
use self::assets::Minter;
use self::coins::{Coin, OutputRef, Purse};
use self::data::DataSource;
use self::draft::Draft;
use self::governance::Governance;
use self::scripts::{Catalog, Script};
use self::staking::Staking;
use self::updates::Update;
use super::Shape;
use super::block::{Era, TxParts};
use super::network::{GENESIS_KEYS, Network, Parameters, Producer};
use super::random::Random;
use super::schedule::Turn;
use super::totals::Tally;

/// What every part of a transaction draws on.
#[derive(Clone)]
pub struct Context {
    pub random: Random,
    pub tally: Tally,
    catalog: Catalog,
    addresses: AddressBook,
    data: DataSource,
    shape: Shape,
    has_busy_address: bool,
    parameters: Parameters,
    era: Era,
    /// The era of the next epoch.
    next_era: Era,
    epoch: u64,
    slot: u64,
    tx_index: u64,
    is_early: bool,
}

impl Context {
    fn recipient(&mut self) -> Address {
        self.addresses.recipient(&self.catalog, self.era, &mut self.random)
    }

    fn redeemer_fees(&self, draft: &Draft) -> u64 {
        draft
            .redeemers
            .iter()
            .map(|redeemer| self.parameters.script_fee(redeemer.memory, redeemer.steps))
            .sum()
    }
}

#[derive(Clone)]
pub struct Traffic {
    pub context: Context,
    /// Coins under a key or a native script.
    wallets: Purse,
    /// Coins under a Plutus script.
    contracts: Purse,
    /// One huge coin, which joins any transaction whose inputs fall short.
    bank: Coin,
    /// The latest output to hold each reference script.
    published: BTreeMap<Script, OutputRef>,
    minter: Minter,
    staking: Staking,
    governance: Governance,
    update: Option<Update>,
}

impl Traffic {
    pub fn begin_block(&mut self, turn: &Turn, network: &Network) {
        let context = &mut self.context;
        if context.era == Era::Byron && turn.era > Era::Byron {
            // A voucher that was not redeemed in Byron never can be.
            self.wallets.retain(|coin| coin.lock != Lock::RedeemKey);
        }
        if turn.opens_epoch {
            context.parameters = self.update.as_ref().and_then(Update::adopted).unwrap_or(context.parameters);
            self.update = Update::planned(network, turn.epoch, context.parameters);
            self.governance.begin_epoch(turn.epoch);
        }
        (context.era, context.epoch, context.slot) = (turn.era, turn.epoch, turn.slot);
        (context.is_early, context.next_era) = (turn.is_early, network.era_of(turn.epoch + 1));
    }

    /// With decentralisation at one half, the even slots are the genesis delegates'. Babbage gives pools all.
    pub fn producer(&mut self) -> Producer {
        let context = &mut self.context;
        match self.staking.pools.any_registered(context) {
            Some(pool) if context.era >= Era::Babbage || context.slot % 2 == 1 => Producer::Pool(pool),
            _ => Producer::GenesisDelegate(context.random.below(GENESIS_KEYS.into()) as u32),
        }
    }

    pub fn transaction(&mut self, index_in_block: u64) -> TxParts {
        self.context.tx_index = index_in_block;
        let mut draft = self.draft();
        self.fund(&mut draft);
        self.satisfy_scripts(&mut draft);
        let witnesses = encode::witnesses(&draft, &mut self.context);
        payments::balance(&mut draft, witnesses.len(), &mut self.context);
        self.pledge_collateral(&mut draft);
        let parts = TxParts {
            body: encode::body(&draft, &mut self.context),
            witnesses,
            auxiliary_data: draft.auxiliary_data.as_ref().map(|auxiliary| auxiliary.bytes.clone()),
            is_valid: !draft.scripts_fail,
        };
        self.settle(draft, parts.id());
        parts
    }

    /// Decides what the transaction does.
    fn draft(&mut self) -> Draft {
        let (era, is_mainnet) = (self.context.era, self.context.shape == Shape::Mainnet);
        let conway_forms = era == Era::Conway && self.context.random.chance(0.7);
        let mut draft = Draft { conway_forms, ..Draft::default() };
        self.choose_inputs(&mut draft);
        self.choose_outputs(&mut draft);
        if era == Era::Byron {
            return draft;
        }
        if era >= Era::Mary {
            self.minter.move_assets(&mut draft, &mut self.context);
        }
        if is_mainnet {
            // An update must not miss its deadline.
            if !self.update.as_ref().is_some_and(Update::lacks_supporters) {
                self.decide_failure(&mut draft);
            }
            self.publish_script(&mut draft);
            metadata::attach(&mut draft, &mut self.context);
        }
        // The ledger takes withdrawals before certificates.
        self.staking.withdraw(&mut draft, &mut self.context);
        // The rest changes the generator's state as it is drafted, which a failure would have to undo.
        if !draft.scripts_fail {
            self.staking.certify(&self.governance.representatives, &mut draft, &mut self.context);
            if let Some(update) = &mut self.update {
                update.propose(&mut draft, &mut self.context);
            }
            if era == Era::Conway {
                self.governance.act(&mut self.staking, &mut draft, &mut self.context);
            }
        }
        draft
    }
}
