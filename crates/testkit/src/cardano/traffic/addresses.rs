//! Addresses, and how often each is paid.

use super::scripts::{Catalog, Credential, Script};
use crate::cardano::block::Era;
use crate::cardano::byron;
use crate::cardano::random::{Domain, Random};

const EXCHANGES: u32 = 5;
const ADDRESSES_PER_WALLET: u32 = 4;

/// What it takes to spend from an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Key,
    ByronKey,
    RedeemKey,
    Script(Script),
}

#[derive(Clone)]
pub struct Address {
    pub bytes: Vec<u8>,
    pub lock: Lock,
    /// Set for base addresses only.
    pub stake: Option<Credential>,
}

/// The slot, transaction index and certificate index of a stake registration.
pub type Pointer = [u64; 3];

impl Address {
    pub fn byron(random: &mut Random) -> Address {
        Address { bytes: byron::key_address(random), lock: Lock::ByronKey, stake: None }
    }

    pub fn of_key(catalog: &Catalog, stake: Option<Credential>, random: &mut Random) -> Address {
        Address::shelley(catalog, Lock::Key, &random.bytes::<28>(), stake)
    }

    pub fn of_script(catalog: &Catalog, script: Script, stake: Option<Credential>) -> Address {
        Address::shelley(catalog, Lock::Script(script), &catalog.script_hash(script), stake)
    }

    pub fn pointing_at(pointer: Pointer, random: &mut Random) -> Address {
        let mut bytes = [&[0x40][..], &random.bytes::<28>()].concat();
        for number in pointer {
            // Base 128, high digits first, with the top bit set on all but the last.
            let digits = number.max(1).ilog(128) + 1;
            bytes.extend((0..digits).rev().map(|i| (number >> (7 * i)) as u8 & 0x7f | u8::from(i > 0) << 7));
        }
        Address { bytes, lock: Lock::Key, stake: None }
    }

    fn shelley(catalog: &Catalog, lock: Lock, payment: &[u8], stake: Option<Credential>) -> Address {
        let kind = match stake.map(Credential::script) {
            Some(None) => 0x00,
            Some(Some(_)) => 0x20,
            None => 0x60,
        };
        let mut bytes = Vec::with_capacity(57);
        bytes.push(if lock == Lock::Key { kind } else { kind | 0x10 });
        bytes.extend(payment);
        if let Some(stake) = stake {
            bytes.extend(catalog.hash(stake));
        }
        Address { bytes, lock, stake }
    }
}

/// Numbers the addresses in use, and derives each from its number.
#[derive(Clone)]
pub struct AddressBook {
    addresses: u32,
    wallets: u32,
}

impl AddressBook {
    pub fn new() -> Self {
        AddressBook { addresses: EXCHANGES, wallets: EXCHANGES }
    }

    /// A few addresses are paid all the time, some often, and most once or twice.
    pub fn recipient(&mut self, catalog: &Catalog, era: Era, random: &mut Random) -> Address {
        let known = u64::from(self.addresses);
        let number = match random.below(100) {
            // The first exchange is the bank, which its own change keeps busy.
            0..6 => return Self::exchange(catalog, era, 1 + random.below((EXCHANGES - 1).into()) as u32),
            6..45 => random.skewed(known, 3) as u32,
            45..68 => (known - 1 - random.skewed(known.min(20_000), 3)) as u32,
            _ => {
                self.addresses += 1;
                self.wallets = self.wallets.max(self.addresses / ADDRESSES_PER_WALLET + 1);
                self.addresses - 1
            }
        };
        let mut random = Random::derive(catalog.seed, Domain::Address, number);
        let newest_wallet = number / ADDRESSES_PER_WALLET;
        let wallet =
            if random.chance(0.4) { newest_wallet } else { random.skewed(newest_wallet.into(), 2) as u32 };
        let stake = Some(Credential::key(wallet));
        match random.below(100) {
            _ if era == Era::Byron => Address::byron(&mut random),
            0..4 => Address::byron(&mut random),
            4..13 => Address::of_key(catalog, None, &mut random),
            13 => Address::of_script(catalog, Script::multisig(&mut random), stake),
            14 => Address::of_key(catalog, Some(Credential(Script::multisig(&mut random).0)), &mut random),
            _ => Address::of_key(catalog, stake, &mut random),
        }
    }

    pub fn exchange(catalog: &Catalog, era: Era, number: u32) -> Address {
        let mut random = Random::derive(catalog.seed, Domain::Address, number);
        match era {
            Era::Byron => Address::byron(&mut random),
            _ => Address::of_key(
                catalog,
                number.is_multiple_of(2).then_some(Credential::key(number)),
                &mut random,
            ),
        }
    }

    /// No other address is derived from its number.
    pub fn busy(catalog: &Catalog) -> Address {
        Address::of_key(catalog, None, &mut Random::derive(catalog.seed, Domain::Address, u32::MAX))
    }

    /// A stake key that nothing has mentioned yet.
    pub fn new_wallet(&mut self) -> Credential {
        self.wallets += 1;
        Credential::key(self.wallets - 1)
    }

    pub fn any_wallet(&self, random: &mut Random) -> Credential {
        Credential::key(random.below(self.wallets.into()) as u32)
    }
}
