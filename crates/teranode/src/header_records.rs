//! Reads the records of a `.utxo-headers` file, and holds each to its place in the chain.

use anyhow::Result;
use chainsink_engine::{Hash, Stop};

use crate::network::SeedNetwork;
use chainsink_bitcoin::hash::to_hex;
use chainsink_bitcoin::header::{HEADER_BYTES, Header};
use chainsink_bitcoin::snapshot::FieldReader;
use chainsink_bitcoin::snapshot::fault::{damaged, fault};
use chainsink_bitcoin::snapshot::files::FileParts;
use chainsink_bitcoin::snapshot::{END_MARKER, has_magic};
use chainsink_bitcoin::tx::Tx;
use chainsink_bitcoin::wire::Reader;

/// Hash, height, count of transactions and header.
pub const FIXED_BYTES: u64 = 44 + HEADER_BYTES as u64;

pub struct HeaderRecord<'a> {
    stated_hash: &'a Hash,
    pub height: u32,
    pub tx_count: u64,
    pub header: Header,
    /// Empty if the file has none.
    pub coinbase: &'a [u8],
}

impl<'a> HeaderRecord<'a> {
    /// Reads what [`HeaderRecords::append`] gave.
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let (stated_hash, height, tx_count) = (reader.array()?, reader.u32()?, reader.u64()?);
        Ok(Self { stated_hash, height, tx_count, header: Header::new(reader.array()?), coinbase: reader.0 })
    }

    pub fn coinbase_tx(&self) -> Result<Option<Tx<'a>>> {
        let mut reader = Reader(self.coinbase);
        match Tx::read(&mut reader) {
            _ if self.coinbase.is_empty() => Ok(None),
            Ok(tx) if reader.0.is_empty() && tx.input_count == 1 => Ok(Some(tx)),
            _ => Err(damaged(format!("the coinbase of block {} is not a valid transaction", self.height))),
        }
    }
}

pub struct HeaderRecords {
    pub input: FieldReader,
    pub tip_hash: Hash,
    pub tip_height: u32,
    with_coinbases: bool,
    longest_coinbase: usize,
    count: u64,
    /// The height and hash of the last record.
    last: Option<(u32, Hash)>,
}

impl HeaderRecords {
    pub fn open(files: &FileParts, digest: Option<Hash>, longest_coinbase: usize) -> Result<Self> {
        let mut input = FieldReader::open(files, 0)?;
        input.expect_digest(digest, &[])?;
        let magic = input.array::<8>()?;
        let with_coinbases = has_magic(&magic, "U-H-2.0");
        if !with_coinbases && !has_magic(&magic, "U-H-1.0") {
            let cause = format!("its magic is \"{}\", not U-H-1.0 or U-H-2.0", magic.escape_ascii());
            return Err(fault(cause, "use the .utxo-headers file of a Teranode export"));
        }
        let (tip_hash, tip_height) = (input.array()?, input.u32()?);
        Ok(Self { input, tip_hash, tip_height, with_coinbases, longest_coinbase, count: 0, last: None })
    }

    /// Appends the next record, unchecked.
    pub fn append(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.input.append(FIXED_BYTES, out)?;
        let length = if self.with_coinbases { self.input.u32()? } else { 0 };
        if length as usize > self.longest_coinbase {
            let offset = self.input.offset();
            return Err(damaged(format!(
                "it has a coinbase of the impossible length {length} at byte {offset}"
            )));
        }
        self.input.append(length.into(), out)
    }

    pub fn is_at_end(&self) -> bool {
        self.last.is_some_and(|(height, _)| height == self.tip_height)
    }

    /// Appends the next record and checks it. With the last, it also checks the file's end.
    pub fn next<'a>(&mut self, network: &SeedNetwork, out: &'a mut Vec<u8>) -> Result<HeaderRecord<'a>> {
        let start = out.len();
        self.append(out)?;
        let record = HeaderRecord::decode(&out[start..])?;
        self.check_link(&record, network)?;
        check_header(&record, network)?;
        (self.last, self.count) = (Some((record.height, record.header.hash)), self.count + 1);
        if self.is_at_end() {
            self.check_end(&record.header)?;
        }
        Ok(record)
    }

    fn check_link(&self, record: &HeaderRecord<'_>, network: &SeedNetwork) -> Result<()> {
        let HeaderRecord { height, header, .. } = record;
        let (before, parent) = self.last.unwrap_or((0, network.genesis.hash));
        let links = match height {
            0 => self.last.is_none() && header.hash == parent && header.parent() == [0; 32],
            _ => height - 1 == before && header.parent() == parent,
        };
        if header.hash != *record.stated_hash {
            Err(damaged(format!(
                "the header of block {height} does not have the hash that is stored with it"
            )))
        } else if !links {
            Err(damaged(format!("the headers do not link: block {height} does not follow block {before}")))
        } else {
            Ok(())
        }
    }

    fn check_end(&mut self, tip: &Header) -> Result<()> {
        if tip.hash != self.tip_hash {
            let (found, announced) = (to_hex(&tip.hash), to_hex(&self.tip_hash));
            return Err(damaged(format!(
                "its last header is {found}, but the tip it announces is {announced}"
            )));
        }
        // Only older files have a marker and a footer.
        if !self.input.peek(1)?.is_empty() {
            let is_footer = self.input.array()? == END_MARKER && self.input.u64()? == self.count;
            self.input.u64()?;
            if !is_footer || !self.input.peek(1)?.is_empty() {
                return Err(damaged("what follows its tip is not the footer of these headers"));
            }
        }
        self.input.verify_digest()
    }

    /// Reads on to the end, for the digest's sake alone.
    pub fn verify_rest(&mut self, length: u64, stop: &Stop) -> Result<()> {
        self.input.skip_to(length, stop)?;
        self.input.verify_digest()
    }
}

fn check_header(record: &HeaderRecord<'_>, network: &SeedNetwork) -> Result<()> {
    let HeaderRecord { height, header, .. } = record;
    if !header.has_work(network.easiest_bits) {
        return Err(damaged(format!("block {height} lacks the proof of work that {} needs", network.name)));
    }
    if header.version() < 0 {
        return Err(damaged(format!("block {height} has a version too large for Teranode's table")));
    }
    if network.fork.is_some_and(|fork| fork.height == u64::from(*height) && fork.hash != header.hash) {
        let cause = format!("block {height} is {}, which is not Bitcoin SV's", to_hex(&header.hash));
        return Err(fault(cause, "export the files from a Bitcoin SV node"));
    }
    Ok(())
}
