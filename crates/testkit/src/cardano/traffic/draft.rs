//! A transaction while it is being put together.

use super::addresses::Address;
use super::assets::Asset;
use super::coins::{Coin, Datum, OutputRef};
use super::data::Data;
use super::scripts::{Credential, Script};
use crate::cardano::network::ADA;

/// Why a script runs, numbered as redeemers are tagged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Spend,
    Mint,
    Certificate,
    Withdrawal,
    Vote,
    Proposal,
}

/// A script whose consent the transaction needs.
#[derive(Clone, Copy)]
pub struct ScriptUse {
    pub script: Script,
    pub purpose: Purpose,
    /// Among the items of that purpose, in the ledger's order.
    pub index: usize,
}

pub struct Redeemer {
    pub purpose: Purpose,
    pub index: usize,
    pub data: Data,
    pub memory: u64,
    pub steps: u64,
}

pub struct Output {
    pub address: Address,
    pub lovelace: u64,
    /// Sorted, so that the assets of a policy are together.
    pub assets: Vec<(Asset, u64)>,
    pub datum: Option<Datum>,
    pub script: Option<Script>,
}

impl Output {
    pub fn to(address: Address) -> Output {
        Output { address, lovelace: 0, assets: Vec::new(), datum: None, script: None }
    }

    /// Above what the ledger asks of an output of this size.
    pub fn least_lovelace(&self) -> u64 {
        let datum = if self.datum.is_some() { 2 * ADA } else { 0 };
        let script = if self.script.is_some() { 25 * ADA } else { 0 };
        ADA * 6 / 5 + self.assets.len() as u64 * ADA * 2 / 5 + datum + script
    }

    pub fn into_coin(self, source: OutputRef) -> Coin {
        Coin {
            source,
            lock: self.address.lock,
            lovelace: self.lovelace,
            assets: self.assets,
            datum: self.datum,
        }
    }
}

pub struct Collateral {
    pub coin: Coin,
    pub change: Option<Output>,
    pub declares_total: bool,
}

impl Collateral {
    pub fn at_stake(&self) -> u64 {
        self.coin.lovelace - self.change.as_ref().map_or(0, |change| change.lovelace)
    }
}

pub struct AuxiliaryData {
    pub bytes: Vec<u8>,
    pub labels: usize,
    pub script: Option<Script>,
}

#[derive(Default)]
pub struct Draft {
    pub scripts_fail: bool,
    /// Whether it uses Conway's encodings: tagged sets and a map of redeemers.
    pub conway_forms: bool,
    pub inputs: Vec<Coin>,
    pub outputs: Vec<Output>,
    /// Whether the last input is the bank's coin, and the last output its successor.
    pub draws_on_bank: bool,
    pub fee: u64,
    /// Deposits less refunds.
    pub deposit: i64,
    pub donation: u64,
    pub stated_treasury: Option<u64>,
    /// Sorted by asset.
    pub mint: Vec<(Asset, i64)>,
    pub withdrawals: Vec<(Credential, u64)>,
    pub certificates: Vec<Vec<u8>>,
    pub update: Option<Vec<u8>>,
    pub votes: Option<Vec<u8>>,
    pub proposals: Vec<Vec<u8>>,
    pub auxiliary_data: Option<AuxiliaryData>,
    pub script_uses: Vec<ScriptUse>,
    pub witness_scripts: Vec<Script>,
    pub witness_datums: Vec<Data>,
    pub redeemers: Vec<Redeemer>,
    pub references: Vec<OutputRef>,
    pub required_signers: usize,
    pub collateral: Option<Collateral>,
}

impl Draft {
    pub fn withdrawn(&self) -> u64 {
        self.withdrawals.iter().map(|(_, lovelace)| lovelace).sum()
    }

    pub fn needs_consent(&mut self, credential: Credential, purpose: Purpose, index: usize) {
        self.script_uses.extend(credential.script().map(|script| ScriptUse { script, purpose, index }));
    }

    /// Adds a certificate that `signer` must agree to.
    pub fn certify(&mut self, signer: Credential, certificate: Vec<u8>) {
        self.needs_consent(signer, Purpose::Certificate, self.certificates.len());
        self.certificates.push(certificate);
    }
}
