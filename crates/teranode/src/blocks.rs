//! Headers as rows of Teranode's blockchain store. Columns that are the same in every row come after the load.

use crate::header_records::{HeaderRecord, HeaderRecords};
use anyhow::{Context, Result};
use chainsink_bitcoin::hash::double_sha256;
use chainsink_bitcoin::header::{HEADER_BYTES, Header, work};
use chainsink_engine::schema::{BigInt, Bytea, Integer, Row, Schema, Text};
use chainsink_engine::{Hash, Import, RawBlocks, Rows, Source, Stop, check_stop, table};
use num_bigint::BigUint;
use serde::{Deserialize, Serialize};

use super::network::SeedNetwork;
use super::{Headers, TERANODE};

const BLOCKS_IN_A_MEDIAN: usize = 11;

table! {
    Block = blocks in TERANODE, ids None {
        id: BigInt,
        parent_id: BigInt,
        block_time: BigInt,
        nonce: BigInt,
        height: BigInt,
        tx_count: BigInt,
        size_in_bytes: BigInt,
        median_time_past: BigInt,
        version: Integer,
        hash: Bytea,
        previous_hash: Bytea,
        merkle_root: Bytea,
        n_bits: Bytea,
        chain_work: Bytea,
        coinbase_tx: Bytea,
        peer_id: Text,
    }
}

pub struct BlocksImport<'a> {
    headers: &'a Headers,
    schema: Schema,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BlocksState {
    height: u32,
    /// Big-endian.
    chain_work: [u8; 32],
    /// The times of the last blocks, each at its height modulo their count.
    times: [u32; BLOCKS_IN_A_MEDIAN],
}

impl<'a> BlocksImport<'a> {
    pub fn new(headers: &'a Headers) -> Self {
        Self { headers, schema: Schema::of_tables(vec![Block::table()]) }
    }

    /// A hash of everything that shapes the rows.
    pub fn fingerprint(&self) -> Hash {
        let Headers { tip, network, coinbases, .. } = self.headers;
        double_sha256(&[&tip.hash, &network.csv_height.to_le_bytes(), &coinbases.count().to_le_bytes()])
    }

    fn push(
        &self,
        height: u32,
        header: &Header,
        tx_count: u64,
        coinbase: &[u8],
        state: &mut BlocksState,
        rows: &mut Rows,
    ) {
        let chain_work = (BigUint::from_bytes_be(&state.chain_work) + work(header.bits())).to_bytes_le();
        state.chain_work.iter_mut().rev().zip(chain_work).for_each(|(stored, byte)| *stored = byte);
        let has_median = height as usize >= BLOCKS_IN_A_MEDIAN && height >= self.headers.network.csv_height;
        let mut times = state.times;
        times.sort_unstable();
        rows.push(Block {
            id: height.into(),
            parent_id: height.saturating_sub(1).into(),
            block_time: header.time().into(),
            nonce: header.nonce().into(),
            height: height.into(),
            tx_count,
            size_in_bytes: if height == 0 { (HEADER_BYTES + 1 + coinbase.len()) as u64 } else { 0 },
            median_time_past: if has_median { times[BLOCKS_IN_A_MEDIAN / 2].into() } else { 0 },
            version: header.version() as u64,
            hash: &header.hash,
            previous_hash: &header.parent(),
            merkle_root: &header.merkle_root(),
            n_bits: &header.bits().to_le_bytes(),
            chain_work: &state.chain_work,
            coinbase_tx: coinbase,
            peer_id: if height == 0 { "" } else { "headers" },
        });
        state.times[height as usize % BLOCKS_IN_A_MEDIAN] = header.time();
        state.height = height;
    }
}

impl Import for BlocksImport<'_> {
    type Piece<'a> = HeaderRecord<'a>;
    type State = BlocksState;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn start(&self, rows: &mut Rows) -> Result<BlocksState> {
        let (network, mut state) = (&self.headers.network, BlocksState::default());
        self.push(0, &network.genesis, 1, &network.genesis_coinbase, &mut state, rows);
        Ok(state)
    }

    fn open(&self, state: &BlocksState) -> Result<Box<dyn Source>> {
        let (records, network) = (self.headers.records()?, self.headers.network.clone());
        Ok(Box::new(Above { height: state.height, records, network }))
    }

    fn extent(&self, state: &BlocksState) -> (u64, u64) {
        let bytes_for_a_block = self.headers.files.bytes.unwrap_or(0) / (u64::from(self.headers.height) + 1);
        (bytes_for_a_block * u64::from(state.height), bytes_for_a_block * u64::from(self.headers.height))
    }

    fn decode<'a>(&self, piece: &'a [u8]) -> Result<HeaderRecord<'a>> {
        HeaderRecord::decode(piece)
    }

    fn apply(&self, record: &HeaderRecord<'_>, state: &mut BlocksState, rows: &mut Rows) -> Result<()> {
        self.push(record.height, &record.header, record.tx_count, record.coinbase, state, rows);
        Ok(())
    }
}

/// The records above a height. The file is small enough to be read, and checked, from its start again.
struct Above {
    height: u32,
    records: HeaderRecords,
    network: SeedNetwork,
}

impl Source for Above {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        while !self.records.is_at_end() && blocks.bytes.len() < bytes {
            check_stop(stop)?;
            let record = self.records.next(&self.network, &mut blocks.bytes);
            if record.context("the headers file has changed")?.height > self.height {
                blocks.ends.push(blocks.bytes.len());
            } else {
                blocks.bytes.clear();
            }
        }
        Ok(())
    }
}
