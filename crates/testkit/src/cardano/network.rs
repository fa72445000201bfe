//! What is settled before the first block: timing, hard forks, keys and initial funds.

use super::block::Era;
use super::hash::{Hash28, Hash32, blake2b_224, blake2b_256};
use super::random::{Domain, Random};

pub const MAGIC: u32 = 4_711;
pub const ADA: u64 = 1_000_000;
/// The inverse of the active slot coefficient.
pub const SLOTS_PER_BLOCK: u64 = 20;
pub const SLOTS_PER_KES_PERIOD: u64 = 129_600;
pub const GENESIS_KEYS: u32 = 7;
pub const UPDATE_QUORUM: u32 = 5;

pub const FEE_PER_BYTE: u64 = 44;
pub const FEE_PER_TRANSACTION: u64 = 155_381;
pub const POOL_DEPOSIT: u64 = 500 * ADA;
pub const MIN_POOL_COST: u64 = 340 * ADA;
pub const DREP_DEPOSIT: u64 = 400 * ADA;
pub const ACTION_DEPOSIT: u64 = 1_000 * ADA;
/// In epochs.
pub const ACTION_LIFETIME: u64 = 3;
/// In epochs.
pub const COMMITTEE_TERM: u64 = 100;
/// The protocol version of Conway's bootstrap phase, which forbids most governance actions.
pub const BOOTSTRAP_MAJOR: u8 = 9;
pub const COLLATERAL_PERCENT: u64 = 150;

/// The protocol parameters that change along the chain.
#[derive(Clone, Copy, Debug)]
pub struct Parameters {
    pub key_deposit: u64,
    /// Lovelace for `MEMORY_UNITS` of memory.
    pub memory_price: u64,
    /// Lovelace for `STEP_UNITS` of steps.
    pub step_price: u64,
}

impl Parameters {
    pub const GENESIS: Parameters = Parameters { key_deposit: 2 * ADA, memory_price: 577, step_price: 721 };
    pub const MEMORY_UNITS: u64 = 10_000;
    pub const STEP_UNITS: u64 = 10_000_000;

    pub fn script_fee(&self, memory: u64, steps: u64) -> u64 {
        let memory_cost = memory * self.memory_price * (Self::STEP_UNITS / Self::MEMORY_UNITS);
        (memory_cost + steps * self.step_price).div_ceil(Self::STEP_UNITS)
    }
}

/// Everything that goes into `config.json` and the genesis files.
#[derive(Clone, Debug)]
pub struct Network {
    /// Seeds the keys of the block producers.
    pub seed: u64,
    pub security_parameter: u64,
    /// The Shelley genesis's k, for short epochs with deep forks. By default the security parameter.
    pub deepest_fork: Option<u64>,
    /// The first epoch of each era, in the order of [`Era::ALL`].
    pub first_epochs: [u64; 7],
    /// Redeem keys with their lovelace.
    pub avvm_balances: Vec<([u8; 32], u64)>,
    /// Byron addresses, as CBOR, with their lovelace.
    pub byron_balances: Vec<(Vec<u8>, u64)>,
    /// Shelley addresses, as raw bytes, with their lovelace.
    pub initial_funds: Vec<(Vec<u8>, u64)>,
    /// The key hash that owns each pool of the Shelley genesis. The n-th pool is `Producer::Pool(n)`.
    pub pool_owners: Vec<Hash28>,
    /// Stake key hashes, with the number of the pool that each delegates to.
    pub stake: Vec<(Hash28, u32)>,
    /// The key hashes of the constitutional committee.
    pub committee: Vec<Hash28>,
    /// The constitution's script.
    pub guardrail: Option<Hash28>,
}

impl Network {
    /// A network that is in Conway from its first block, with a security parameter of 10.
    pub fn devnet(initial_funds: Vec<(Vec<u8>, u64)>) -> Self {
        Network {
            seed: 0,
            security_parameter: 10,
            deepest_fork: None,
            first_epochs: [0; 7],
            avvm_balances: Vec::new(),
            byron_balances: Vec::new(),
            initial_funds,
            pool_owners: Vec::new(),
            stake: Vec::new(),
            committee: Vec::new(),
            guardrail: None,
        }
    }

    pub fn byron_epoch_length(&self) -> u64 {
        10 * self.security_parameter
    }

    pub fn shelley_epoch_length(&self) -> u64 {
        self.byron_epoch_length() * SLOTS_PER_BLOCK
    }

    pub fn first_epoch(&self, era: Era) -> u64 {
        self.first_epochs[era as usize]
    }

    pub fn era_of(&self, epoch: u64) -> Era {
        Era::ALL.into_iter().rfind(|&era| self.first_epoch(era) <= epoch).unwrap_or(Era::Byron)
    }

    pub fn first_slot(&self, epoch: u64) -> u64 {
        let byron_epochs = epoch.min(self.first_epoch(Era::Shelley));
        byron_epochs * self.byron_epoch_length() + (epoch - byron_epochs) * self.shelley_epoch_length()
    }

    pub(super) fn byron_keys(&self, number: u32) -> ByronKeys {
        let mut random = Random::derive(self.seed, Domain::ByronKey, number);
        ByronKeys { issuer: random.bytes(), delegate: random.bytes(), certificate: random.bytes() }
    }
}

/// The transaction whose output 0 holds the genesis funds of an address, Byron or Shelley.
pub fn genesis_tx_id(address: &[u8]) -> Hash32 {
    blake2b_256(address)
}

pub fn genesis_key_hash(seed: u64, number: u32) -> Hash28 {
    Random::derive(seed, Domain::GenesisKey, number).bytes()
}

/// A private pool has a margin of 1, so its members earn nothing.
pub fn is_private_pool(number: u32) -> bool {
    number.is_multiple_of(2)
}

pub struct ByronKeys {
    pub issuer: [u8; 64],
    pub delegate: [u8; 64],
    pub certificate: [u8; 64],
}

/// Who signs a block from Shelley on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Producer {
    GenesisDelegate(u32),
    Pool(u32),
}

pub struct ProducerKeys {
    pub cold: [u8; 32],
    pub vrf: [u8; 32],
    pub kes: [u8; 32],
}

impl Producer {
    /// The hash of the cold key, which for a pool is its id.
    pub fn key_hash(self, network_seed: u64) -> Hash28 {
        blake2b_224(&self.keys(network_seed).cold)
    }

    pub fn vrf_key_hash(self, network_seed: u64) -> Hash32 {
        blake2b_256(&self.keys(network_seed).vrf)
    }

    pub(super) fn keys(self, network_seed: u64) -> ProducerKeys {
        let mut random = match self {
            Producer::GenesisDelegate(number) => Random::derive(network_seed, Domain::Delegate, number),
            Producer::Pool(number) => Random::derive(network_seed, Domain::Pool, number),
        };
        ProducerKeys { cold: random.bytes(), vrf: random.bytes(), kes: random.bytes() }
    }
}
