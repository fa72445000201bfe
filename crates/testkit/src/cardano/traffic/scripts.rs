//! Scripts and credentials, each known by a number.

use std::sync::Arc;

use crate::cardano::block::Era;
use crate::cardano::cbor::Cbor;
use crate::cardano::hash::{Hash28, blake2b_224};
use crate::cardano::random::{Domain, Random};

const VALIDATORS_PER_VERSION: u32 = 8;
const VALIDATORS: u32 = 3 * VALIDATORS_PER_VERSION;
const MULTISIGS: u32 = 40;
const FIRST_POLICY: u32 = VALIDATORS + MULTISIGS;
/// A slot that no chain reaches, so that a time-locked policy stays open.
const DISTANT_SLOT: u64 = 1 << 40;

/// Numbered in this order: Plutus validators by version, multisigs, and native minting policies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Script(pub u32);

impl Script {
    pub const GUARDRAIL: Script = Script(VALIDATORS - 1);

    pub fn policy(number: u32) -> Script {
        Script(FIRST_POLICY + number)
    }

    pub fn multisig(random: &mut Random) -> Script {
        Script(VALIDATORS + random.below(MULTISIGS.into()) as u32)
    }

    /// A Plutus script that can run in `era`, which must be Alonzo or later.
    pub fn validator(era: Era, random: &mut Random) -> Script {
        let version = match era {
            Era::Conway => random.weighted(&[(3, 0), (4, 1), (3, 2)]),
            Era::Babbage => random.weighted(&[(1, 0), (1, 1)]),
            _ => 0,
        };
        Script(version * VALIDATORS_PER_VERSION + random.below(VALIDATORS_PER_VERSION.into()) as u32)
    }

    /// The Plutus version, or 0 for a native script: the prefix under which a script is hashed.
    pub fn language(self) -> u8 {
        if self.is_plutus() { (self.0 / VALIDATORS_PER_VERSION + 1) as u8 } else { 0 }
    }

    pub fn is_plutus(self) -> bool {
        self.0 < VALIDATORS
    }

    pub fn is_time_locked(self) -> bool {
        self.0 >= FIRST_POLICY
    }
}

/// A key or a script. The lowest numbers are those of the validators and multisigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credential(pub u32);

impl Credential {
    pub fn key(number: u32) -> Credential {
        Credential(FIRST_POLICY + number)
    }

    /// A script that can give its consent in `era`.
    pub fn any_script(era: Era, random: &mut Random) -> Credential {
        let is_plutus = era >= Era::Alonzo && random.chance(0.7);
        Credential(if is_plutus { Script::validator(era, random) } else { Script::multisig(random) }.0)
    }

    pub fn script(self) -> Option<Script> {
        (self.0 < FIRST_POLICY).then_some(Script(self.0))
    }
}

/// Turns the numbers of scripts and credentials into their bytes.
#[derive(Clone)]
pub struct Catalog {
    pub seed: u64,
    programs: Arc<[Vec<u8>]>,
    script_hashes: Vec<Hash28>,
}

impl Catalog {
    pub fn new(seed: u64, policies: u32) -> Self {
        let programs = (0..VALIDATORS).map(|number| program(seed, number)).collect();
        let mut catalog = Catalog { seed, programs, script_hashes: Vec::new() };
        for _ in 0..FIRST_POLICY + policies {
            catalog.new_script();
        }
        catalog
    }

    /// The next script in the numbering, which after [`new`](Self::new) is always a minting policy.
    pub fn new_script(&mut self) -> Script {
        let script = Script(self.script_hashes.len() as u32);
        let content = self.programs.get(script.0 as usize).cloned().unwrap_or_else(|| self.native(script));
        self.script_hashes.push(blake2b_224(&[&[script.language()], content.as_slice()].concat()));
        script
    }

    pub fn script_hash(&self, script: Script) -> Hash28 {
        self.script_hashes[script.0 as usize]
    }

    /// As a witness set holds it.
    pub fn encode_script(&self, script: Script) -> Vec<u8> {
        match self.programs.get(script.0 as usize) {
            Some(program) => Cbor::encode(|c| c.bytes(program)),
            None => self.native(script),
        }
    }

    pub fn hash(&self, credential: Credential) -> Hash28 {
        match credential.script() {
            Some(script) => self.script_hash(script),
            None => Random::derive(self.seed, Domain::Credential, credential.0).bytes(),
        }
    }

    /// The ledger sorts scripts before keys, against the order of their tags on the wire.
    pub fn ledger_order(&self, credential: Credential) -> (bool, Hash28) {
        (credential.script().is_none(), self.hash(credential))
    }

    pub fn encode_credential(&self, credential: Credential) -> Vec<u8> {
        Cbor::encode(|c| c.array(2).label(credential.script().is_some().into()).bytes(&self.hash(credential)))
    }

    pub fn reward_address(&self, credential: Credential) -> Vec<u8> {
        let header = if credential.script().is_some() { 0xf0 } else { 0xe0 };
        [&[header][..], &self.hash(credential)].concat()
    }

    fn native(&self, script: Script) -> Vec<u8> {
        let mut random = Random::derive(self.seed, Domain::Script, script.0);
        let mut signature = || Cbor::encode(|c| c.array(2).label(0).bytes(&random.bytes::<28>()));
        Cbor::encode(|c| match (script.is_time_locked(), script.0 % 3) {
            (false, 0) => c.array(2).label(1).array(2).raw(&signature()).raw(&signature()),
            (false, 1) => c.array(2).label(2).array(2).raw(&signature()).raw(&signature()),
            (false, _) => c.array(3).label(3).uint(2u8).array(3).each(0..3, |c, _| c.raw(&signature())),
            (true, 0) => c.raw(&signature()),
            (true, 1) => c.array(2).label(1).array(2).raw(&signature()).array(2).label(4).uint(1u8),
            (true, _) => c.array(2).label(1).array(2).raw(&signature()).array(2).label(5).uint(DISTANT_SLOT),
        })
    }
}

/// Noise behind a Plutus Core version, in one CBOR wrap. The sizes do not vary with the seed.
fn program(seed: u64, number: u32) -> Vec<u8> {
    let mut flat = vec![0; 1_500 + 400 * (number % VALIDATORS_PER_VERSION) as usize];
    Random::derive(seed, Domain::Script, number).fill(&mut flat);
    flat[..3].copy_from_slice(&[1, 0, 0]);
    Cbor::encode(|c| c.bytes(&flat))
}
