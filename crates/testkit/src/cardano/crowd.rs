//! A Conway chain with a large ledger in few blocks: everybody joins in the first epoch, and little follows.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;

use super::block::{Block, BlockPlan, Era, Tip, TxParts};
use super::cbor::{Cbor, Record};
use super::hash::{Hash28, Hash32, blake2b_256};
use super::immutable::ImmutableWriter;
use super::network::{
    ACTION_DEPOSIT, ADA, DREP_DEPOSIT, FEE_PER_BYTE, FEE_PER_TRANSACTION, MIN_POOL_COST, Network,
    POOL_DEPOSIT, Parameters, Producer, SLOTS_PER_BLOCK, genesis_tx_id,
};
use super::random::{Domain, Random};

pub const MAINNET_DELEGATORS: u32 = 1_500_000;
const DELEGATORS_PER_POOL: u32 = 500;
const DELEGATORS_PER_DREP: u32 = 1_500;
/// As many as fit the limit on a transaction's size.
const JOINERS_PER_TRANSACTION: u32 = 250;
const BANK_BALANCE: u64 = 32_000_000_000 * ADA;
const DELEGATED: u64 = 20_000_000_000 * ADA;
const FEE: u64 = FEE_PER_TRANSACTION + FEE_PER_BYTE * 65_536;
/// Stake that is delegated in epoch 0 makes blocks from this epoch on.
const FIRST_STAKED_EPOCH: u64 = 2;

/// Yields blocks for ever. Each pool makes at least one in every epoch that its stake is active in.
pub struct Crowd {
    pub network: Network,
    pub delegators: u32,
    /// Without the one in the genesis, which is pool 0 and makes the first blocks.
    pub pools: u32,
    pub dreps: u32,
    random: Random,
    /// The one output that pays for everything.
    bank: (Hash32, u64),
    tip: Option<Tip>,
    blocks: u64,
}

/// Certificates and payments that the bank funds.
#[derive(Default)]
struct Order {
    certificates: Vec<Vec<u8>>,
    payments: Vec<(u32, u64)>,
    deposits: u64,
    proposal: Option<Vec<u8>>,
    votes: Option<Vec<u8>>,
}

impl Crowd {
    /// Pools and DReps come in mainnet's proportion to the delegators.
    pub fn new(seed: u64, delegators: u32) -> Self {
        assert!(delegators >= DELEGATORS_PER_POOL, "too few delegators for a pool");
        let pools = delegators / DELEGATORS_PER_POOL;
        let founder = key(seed, Domain::GenesisKey, u32::MAX);
        let bank = base_address(founder);
        let network = Network {
            seed,
            security_parameter: u64::from(pools).div_ceil(10).max(2),
            pool_owners: vec![founder],
            stake: vec![(founder, 0)],
            ..Network::devnet(vec![(bank.clone(), BANK_BALANCE)])
        };
        Crowd {
            network,
            delegators,
            pools,
            dreps: delegators.div_ceil(DELEGATORS_PER_DREP),
            random: Random::derive(seed, Domain::Chain, 0u8),
            bank: (genesis_tx_id(&bank), BANK_BALANCE),
            tip: None,
            blocks: 0,
        }
    }

    pub fn blocks_per_epoch(&self) -> usize {
        self.network.byron_epoch_length() as usize
    }

    /// Writes the config and the next `blocks` blocks into `folder`, as [`generate`](super::generate) does.
    pub fn write(&mut self, blocks: usize, folder: &Path) -> Result<()> {
        self.network.write_config(folder)?;
        let mut writer = ImmutableWriter::create(&folder.join("db"), self.network.security_parameter)?;
        self.take(blocks).try_for_each(|block| writer.append(&block))?;
        writer.finish()
    }

    /// Pools and DReps register in the first half of epoch 0, and delegators in the second.
    fn founding_orders(&mut self, place: u64) -> Vec<Order> {
        let half = self.network.byron_epoch_length() / 2;
        let share = |count: u32| {
            let through = |places| (u64::from(count) * places / half) as u32;
            through(place % half)..through(place % half + 1)
        };
        if place < half {
            return vec![self.register(share(self.pools), share(self.dreps))];
        }
        let joiners = share(self.delegators);
        let firsts = joiners.clone().step_by(JOINERS_PER_TRANSACTION as usize);
        firsts.map(|first| self.join(first..joiners.end.min(first + JOINERS_PER_TRANSACTION))).collect()
    }

    /// Delegator n owns pool n + 1.
    fn register(&mut self, owners: Range<u32>, dreps: Range<u32>) -> Order {
        let deposits = owners.len() as u64 * POOL_DEPOSIT + dreps.len() as u64 * DREP_DEPOSIT;
        let mut certificates = Vec::new();
        for number in owners {
            let (pool, owner, seed) = (Producer::Pool(number + 1), self.stake_key(number), self.network.seed);
            certificates.push(Cbor::encode(|c| {
                c.array(10).label(3).bytes(&pool.key_hash(seed)).bytes(&pool.vrf_key_hash(seed));
                c.uint(ADA).uint(MIN_POOL_COST).ratio(self.random.below(50), 1_000);
                c.bytes(&reward_address(owner)).array(1).bytes(&owner).array(0).null()
            }));
        }
        certificates.extend(dreps.map(|number| {
            Cbor::encode(|c| c.array(4).label(16).raw(&self.drep(number)).uint(DREP_DEPOSIT).null())
        }));
        Order { certificates, deposits, ..Order::default() }
    }

    fn join(&mut self, delegators: Range<u32>) -> Order {
        let deposit = Parameters::GENESIS.key_deposit;
        let mut order = Order { deposits: delegators.len() as u64 * deposit, ..Order::default() };
        for number in delegators {
            let pool = Producer::Pool(number % self.pools + 1).key_hash(self.network.seed);
            let drep = self.random.skewed(self.dreps.into(), 2) as u32;
            order.certificates.push(Cbor::encode(|c| {
                c.array(5).label(13).raw(&credential(self.stake_key(number)));
                c.bytes(&pool).raw(&self.drep(drep)).uint(deposit)
            }));
            // The mean of a fourth power is a fifth of its bound.
            let stake = self.random.skewed(5 * DELEGATED / u64::from(self.delegators), 4);
            order.payments.push((number, 5 * ADA + stake));
        }
        order
    }

    /// A delegator is paid and changes its DRep. Each epoch opens with a motion that half the DReps reject.
    fn daily_order(&mut self, place: u64) -> Order {
        let number = self.random.below(self.delegators.into()) as u32;
        let drep = self.random.below(self.dreps.into()) as u32;
        let account = self.stake_key(number);
        let proposal = || {
            Cbor::encode(|c| {
                c.array(4).uint(ACTION_DEPOSIT).bytes(&reward_address(account)).array(2).label(3).null();
                c.array(2).text("https://governance.example/motion").bytes(&blake2b_256(b"motion"))
            })
        };
        let voters = (0..self.dreps).step_by(2);
        let votes = || {
            Cbor::encode(|c| {
                c.map(voters.len()).each(voters, |c, number| {
                    c.array(2).label(2).bytes(&self.drep_key(number));
                    c.map(1).array(2).bytes(&self.bank.0).uint(0u8).array(2).label(0).null()
                })
            })
        };
        Order {
            certificates: vec![Cbor::encode(|c| {
                c.array(3).label(9).raw(&credential(account)).raw(&self.drep(drep))
            })],
            payments: vec![(number, 100 * ADA)],
            deposits: if place == 0 { ACTION_DEPOSIT } else { 0 },
            proposal: (place == 0).then(proposal),
            votes: (place == 1).then(votes),
        }
    }

    fn transaction(&mut self, order: Order) -> TxParts {
        let paid: u64 = order.payments.iter().map(|(_, lovelace)| lovelace).sum();
        let change = self.bank.1 - paid - order.deposits - FEE;
        let mut body = Record::with_capacity(1_024);
        body.field(0).array(1).array(2).bytes(&self.bank.0).uint(0u8);
        let outputs = body.field(1).array(1 + order.payments.len());
        outputs.array(2).bytes(&self.network.initial_funds[0].0).uint(change);
        outputs.each(order.payments, |c, (number, lovelace)| {
            c.array(2).bytes(&base_address(self.stake_key(number))).uint(lovelace)
        });
        body.field(2).uint(FEE);
        body.set(4, &order.certificates, false);
        if let Some(votes) = order.votes {
            body.field(19).raw(&votes);
        }
        body.set(20, order.proposal.as_slice(), false);
        let tx = TxParts::unsigned(body.into_bytes());
        self.bank = (tx.id(), change);
        tx
    }

    fn stake_key(&self, delegator: u32) -> Hash28 {
        key(self.network.seed, Domain::Credential, delegator)
    }

    fn drep_key(&self, number: u32) -> Hash28 {
        key(self.network.seed, Domain::Credential, u32::MAX - number)
    }

    fn drep(&self, number: u32) -> Vec<u8> {
        credential(self.drep_key(number))
    }
}

impl Iterator for Crowd {
    type Item = Block;

    fn next(&mut self) -> Option<Block> {
        let places = self.network.byron_epoch_length();
        let (epoch, place) = (self.blocks / places, self.blocks % places);
        let orders = if epoch == 0 { self.founding_orders(place) } else { vec![self.daily_order(place)] };
        let transactions: Vec<_> = orders.into_iter().map(|order| self.transaction(order)).collect();
        let pool = if epoch < FIRST_STAKED_EPOCH { 0 } else { place as u32 % self.pools + 1 };
        let plan = BlockPlan::new(Era::Conway, self.tip, self.blocks * SLOTS_PER_BLOCK);
        let block = BlockPlan { producer: Producer::Pool(pool), ..plan }.forge(&self.network, &transactions);
        (self.tip, self.blocks) = (Some(block.tip()), self.blocks + 1);
        Some(block)
    }
}

fn key(seed: u64, domain: Domain, number: u32) -> Hash28 {
    Random::derive(seed, domain, number).bytes()
}

fn credential(key: Hash28) -> Vec<u8> {
    Cbor::encode(|c| c.array(2).label(0).bytes(&key))
}

/// One key serves for both payment and stake.
fn base_address(key: Hash28) -> Vec<u8> {
    [&[0x00][..], &key, &key].concat()
}

fn reward_address(key: Hash28) -> Vec<u8> {
    [&[0xe0][..], &key].concat()
}
