//! The funds, pools and committee that a chain starts with.

use std::collections::BTreeMap;

use super::addresses::{Address, AddressBook, Lock};
use super::assets::{Minter, TOKENS};
use super::coins::{Coin, Purse};
use super::data::DataSource;
use super::governance::Governance;
use super::pools::GENESIS_POOLS;
use super::scripts::{Catalog, Script};
use super::staking::Staking;
use super::{Context, Traffic};
use crate::cardano::network::{ADA, Network, Parameters, genesis_tx_id};
use crate::cardano::random::{Domain, Random};
use crate::cardano::totals::Tally;
use crate::cardano::{ChainSpec, Start, byron};

const BANK_BALANCE: u64 = 10_000_000_000 * ADA;
const BALANCES_OF_EACH_KIND: u32 = 12;
const COMMITTEE_SIZE: u32 = 7;

impl Traffic {
    /// Also enters into `network` what it starts from.
    pub fn at_genesis(spec: &ChainSpec, network: &mut Network) -> Traffic {
        let mut context = Context {
            random: Random::derive(spec.seed, Domain::Chain, 0u8),
            catalog: Catalog::new(spec.seed, TOKENS),
            addresses: AddressBook::new(),
            data: DataSource::default(),
            tally: Tally::new(),
            shape: spec.shape,
            has_busy_address: spec.busy_address,
            parameters: Parameters::GENESIS,
            era: network.era_of(0),
            next_era: network.era_of(1),
            epoch: 0,
            slot: 0,
            tx_index: 0,
            is_early: true,
        };
        // Every network has a block for its Byron genesis.
        context.tally.add("block", 1);
        let bank_address = AddressBook::exchange(&context.catalog, context.era, 0);
        let mut traffic = Traffic {
            bank: endow(bank_address, BANK_BALANCE, network, &mut context),
            minter: Minter::new(&mut context.catalog),
            wallets: Purse::default(),
            contracts: Purse::default(),
            published: BTreeMap::new(),
            staking: Staking::default(),
            governance: Governance::new(spec.start),
            update: None,
            context,
        };
        match spec.start {
            Start::Byron => traffic.fund_byron(network),
            Start::Devnet => traffic.fund_devnet(network),
        }
        for _ in 0..COMMITTEE_SIZE {
            let member = traffic.context.addresses.new_wallet();
            traffic.governance.representatives.seat(member);
            network.committee.push(traffic.context.catalog.hash(member));
        }
        network.guardrail = Some(traffic.context.catalog.script_hash(Script::GUARDRAIL));
        traffic
    }

    fn fund_byron(&mut self, network: &mut Network) {
        let context = &mut self.context;
        for number in 0..BALANCES_OF_EACH_KIND {
            let address = Address::byron(&mut context.random);
            self.wallets.put(endow(address, balance(context), network, context));

            let (key, lovelace) =
                (Random::derive(network.seed, Domain::AvvmKey, number).bytes(), balance(context));
            network.avvm_balances.push((key, lovelace));
            let address = Address { bytes: byron::redeem_address(&key), lock: Lock::RedeemKey, stake: None };
            self.wallets.put(endow(address, lovelace, network, context));
        }
    }

    fn fund_devnet(&mut self, network: &mut Network) {
        let context = &mut self.context;
        for number in 0..BALANCES_OF_EACH_KIND {
            let stake = context.addresses.new_wallet();
            for stake in [None, Some(stake)] {
                let address = Address::of_key(&context.catalog, stake, &mut context.random);
                self.wallets.put(endow(address, balance(context), network, context));
            }
            self.staking.add_genesis_account(stake);
            network.stake.push((context.catalog.hash(stake), number % GENESIS_POOLS));
            if number < GENESIS_POOLS {
                self.staking.pools.add(context);
                network.pool_owners.push(context.catalog.hash(stake));
            }
        }
        // The Shelley genesis gets a block too, with one more transaction for all its staking.
        context.tally.add("block", 1);
        context.tally.add("tx", 1);
        context.tally.add("pool_update", network.pool_owners.len());
        context.tally.add("pool_owner", network.pool_owners.len());
        context.tally.add("stake_registration", network.stake.len());
        context.tally.add("delegation", network.stake.len());
    }
}

fn balance(context: &mut Context) -> u64 {
    context.random.between(10_000 * ADA, 500_000 * ADA)
}

fn endow(address: Address, lovelace: u64, network: &mut Network, context: &mut Context) -> Coin {
    context.tally.add("tx", 1);
    context.tally.create_output(lovelace);
    if let Some(stake) = address.stake {
        context.tally.mention("stake_address", stake.0);
    }
    let coin = Coin::at_genesis(genesis_tx_id(&address.bytes), address.lock, lovelace);
    match address.lock {
        // The genesis lists these by key, not by address.
        Lock::RedeemKey => {}
        Lock::ByronKey => network.byron_balances.push((address.bytes, lovelace)),
        Lock::Key | Lock::Script(_) => network.initial_funds.push((address.bytes, lovelace)),
    }
    coin
}
