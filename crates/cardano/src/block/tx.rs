//! A transaction. Its sets and maps are in the ledger's order, not that of the block.

use std::ops::Range;

use super::{
    Account, Asset, Ballot, Certificate, Datum, Detail, Era, Input, Metadatum, Output, Parts, Proposal,
    Redeemer, Script, Update, Voter,
};
use crate::cbor::{Reader, Result};
use crate::hash::{Hash28, Hash32};

#[derive(Default)]
pub enum TxBytes<'a> {
    /// A genesis balance, which was never a transaction.
    #[default]
    None,
    /// Without witnesses.
    Byron(Vec<u8>),
    Parts {
        body: &'a [u8],
        witnesses: &'a [u8],
        auxiliary: Option<&'a [u8]>,
    },
}

#[derive(Default)]
pub struct Tx<'a> {
    pub hash: Hash32,
    pub bytes: TxBytes<'a>,
    /// A script failed, so the transaction only loses its collateral.
    pub failed: bool,
    pub inputs: Vec<Input>,
    /// Empty in an outline.
    pub outputs: Vec<Output<'a>>,
    pub output_count: u64,
    /// Byron states none.
    pub fee: Option<u64>,
    pub invalid_before: Option<u64>,
    pub invalid_hereafter: Option<u64>,
    pub certificates: Vec<Certificate>,
    pub withdrawals: Vec<(Account, u64)>,
    pub update: Option<Update>,
    pub mint: Vec<Asset<'a>>,
    pub collateral: Vec<Input>,
    pub collateral_return: Option<Box<Output<'a>>>,
    pub has_collateral_return: bool,
    pub total_collateral: Option<u64>,
    pub required_signers: Vec<&'a Hash28>,
    pub reference_inputs: Vec<Input>,
    pub votes: Vec<(Voter, Vec<(Input, Ballot)>)>,
    pub proposals: Vec<Proposal>,
    /// What it says that the treasury holds.
    pub treasury: Option<u64>,
    pub donation: u64,
    pub scripts: Vec<Script<'a>>,
    pub auxiliary_scripts: Vec<Script<'a>>,
    pub datums: Vec<Datum<'a>>,
    pub redeemers: Vec<Redeemer<'a>>,
    pub metadata: Vec<(u64, Metadatum)>,
}

impl<'a> Tx<'a> {
    /// A failed script spends its collateral, not its inputs.
    pub fn spent(&self) -> &[Input] {
        if self.failed { &self.collateral } else { &self.inputs }
    }

    /// The indexes of the outputs that come to exist. A collateral return is numbered after the others.
    pub fn created_indexes(&self) -> Range<u64> {
        let count = self.output_count;
        if self.failed { count..count + u64::from(self.has_collateral_return) } else { 0..count }
    }

    pub fn created(&self) -> &[Output<'a>] {
        if self.failed {
            self.collateral_return.as_deref().map_or(&[], std::slice::from_ref)
        } else {
            &self.outputs
        }
    }

    /// The size on which the fee is charged.
    pub fn size(&self) -> u64 {
        match &self.bytes {
            TxBytes::None => 0,
            TxBytes::Byron(bytes) => bytes.len() as u64,
            TxBytes::Parts { body, witnesses, auxiliary } => {
                (1 + body.len() + witnesses.len() + auxiliary.map_or(1, <[u8]>::len)) as u64
            }
        }
    }

    /// The size of the Plutus scripts among the witnesses.
    pub fn script_size(&self) -> u64 {
        self.scripts.iter().filter(|script| script.is_plutus()).map(|script| script.bytes.len() as u64).sum()
    }

    pub(super) fn body(reader: &mut Reader<'a>, era: Era, parts: Parts<'_>) -> Result<Self> {
        let mut tx = Self::default();
        let ((), body) = reader.spanned(|reader| reader.entries(|reader| tx.field(reader, era, parts)))?;
        tx.bytes = TxBytes::Parts { body, witnesses: &[], auxiliary: None };
        Ok(tx)
    }

    fn field(&mut self, reader: &mut Reader<'a>, era: Era, parts: Parts<'_>) -> Result<()> {
        let key = reader.u64()?;
        self.has_collateral_return |= key == 16;
        match key {
            0 => self.inputs = reader.set(Input::decode)?,
            13 => self.collateral = reader.set(Input::decode)?,
            1 if parts.detail == Detail::Outline => {
                self.output_count = reader.list(|reader| reader.skip())?.len() as u64
            }
            _ if parts.detail == Detail::Outline => reader.skip()?,
            1 => {
                self.outputs = reader.list(|reader| Output::decode(reader, era, parts))?;
                self.output_count = self.outputs.len() as u64;
            }
            2 => self.fee = Some(reader.u64()?),
            3 => self.invalid_hereafter = Some(reader.u64()?),
            4 => self.certificates = reader.list(Certificate::decode)?,
            5 => {
                self.withdrawals =
                    reader.sorted_map(|reader| Ok((Account::decode(reader)?, reader.u64()?)))?
            }
            6 => self.update = Some(Update::decode(reader)?),
            8 => self.invalid_before = Some(reader.u64()?),
            9 => self.mint = Asset::decode_all(reader)?,
            14 => self.required_signers = reader.set(Reader::fixed)?,
            16 => {
                let output = Output::decode(reader, era, Parts { assets: true, ..parts })?;
                self.collateral_return = Some(Box::new(output));
            }
            17 => self.total_collateral = Some(reader.u64()?),
            18 => self.reference_inputs = reader.set(Input::decode)?,
            19 => {
                self.votes =
                    reader.sorted_map(|reader| Ok((Voter::decode(reader)?, Ballot::decode_all(reader)?)))?
            }
            20 => self.proposals = reader.list(Proposal::decode)?,
            21 => self.treasury = Some(reader.u64()?),
            22 => self.donation = reader.u64()?,
            _ => reader.skip()?,
        }
        Ok(())
    }
}
