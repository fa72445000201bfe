//! The write pattern of Teranode's seeder at its fastest: a pipelined statement for each record, with its
//! child rows as arrays, into tables whose indexes and foreign keys are live.
//!
//! What is left out only favours it: headers, reading and checking the files, `ANALYZE`, and waiting for the disk.

use std::thread;
use std::time::Instant;

use anyhow::Result;
use bitcoin::consensus::serialize;
use bitcoin::hashes::{Hash, sha256};
use bitcoin::{TxOut, VarInt};
use chainsink_testkit::bitcoin::Record;
use parking_lot::Mutex;

use super::input::Seed;
use crate::pipeline::{BIGINT, BYTEA, Pipeline, array};
use crate::restore::Dump;
use crate::workbench::Database;

pub const SPEEDUP: f64 = 3.0;
const RECORDS_IN_A_ROUND_TRIP: usize = 1_024;
/// So that the server has work while a client prepares the next round trip.
const CONNECTIONS_FOR_A_CORE: usize = 2;
const COINBASE_MATURITY: u32 = 100;
const WRITTEN_TABLES: [&str; 3] = ["transactions", "outputs", "block_ids"];
/// A plan made while the tables are empty must not be a scan.
const SETTINGS: [(&str, &str); 2] = [("synchronous_commit", "off"), ("enable_seqscan", "off")];

const STATEMENT: &str = "
    WITH new AS (
        INSERT INTO transactions (hash, version, lock_time, fee, size_in_bytes, coinbase)
        VALUES ($1, 0, 0, 0, 0, $2) ON CONFLICT (hash) DO NOTHING RETURNING id
    ), placed AS (
        INSERT INTO block_ids (transaction_id, block_id, block_height, subtree_idx) SELECT id, 0, $3::bigint, 0 FROM new
    )
    INSERT INTO outputs (transaction_id, coinbase_spending_height, idx, locking_script, satoshis, utxo_hash)
    SELECT id, $4::bigint, output.* FROM new, unnest($5::bigint[], $6::bytea[], $7::bigint[], $8::bytea[]) AS output";

type Records = Box<dyn Iterator<Item = Record> + Send>;

pub struct Seeder {
    empty_store: Dump,
    records: Box<dyn Fn() -> Records>,
}

impl Seeder {
    pub fn of(finished: &Database, seed: &Seed) -> Result<Self> {
        Ok(Self {
            empty_store: Dump::without_rows_of(finished, &WRITTEN_TABLES)?,
            records: Box::new(seed.records()),
        })
    }

    /// Returns the seconds that writing took.
    pub fn replay(&self, target: &Database) -> Result<f64> {
        self.empty_store.restore(target)?;
        let (records, start) = (Mutex::new((self.records)()), Instant::now());
        thread::scope(|scope| {
            let connections = 0..target.bench.cores * CONNECTIONS_FOR_A_CORE;
            let writers: Vec<_> = connections.map(|_| scope.spawn(|| write(target, &records))).collect();
            writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))
        })?;
        Ok(start.elapsed().as_secs_f64())
    }
}

fn write(target: &Database, records: &Mutex<Records>) -> Result<()> {
    let mut pipeline = Pipeline::open(&target.url(), &SETTINGS, STATEMENT)?;
    loop {
        target.bench.check_interrupt()?;
        let batch: Vec<Record> = records.lock().by_ref().take(RECORDS_IN_A_ROUND_TRIP).collect();
        if batch.is_empty() {
            return Ok(());
        }
        batch.iter().try_for_each(|record| queue(&mut pipeline, record))?;
        pipeline.commit()?;
    }
}

fn queue(pipeline: &mut Pipeline, record: &Record) -> Result<()> {
    let bigint = |number: u32| u64::from(number).to_be_bytes();
    let outputs = || record.outputs.iter();
    pipeline.queue(&[
        record.txid.as_byte_array(),
        &[record.coinbase.into()],
        &bigint(record.height),
        &bigint(if record.coinbase { record.height + COINBASE_MATURITY } else { 0 }),
        &array(BIGINT, outputs().map(|(index, _)| bigint(*index)))?,
        &array(BYTEA, outputs().map(|(_, output)| output.script_pubkey.as_bytes()))?,
        &array(BIGINT, outputs().map(|(_, output)| output.value.to_sat().to_be_bytes()))?,
        &array(BYTEA, outputs().map(|(index, output)| utxo_hash(record, *index, output)))?,
    ])
}

fn utxo_hash(record: &Record, index: u32, output: &TxOut) -> sha256::Hash {
    let mut bytes = serialize(&(record.txid, VarInt::from(index)));
    bytes.extend(output.script_pubkey.as_bytes());
    bytes.extend(serialize(&VarInt(output.value.to_sat())));
    sha256::Hash::hash(&bytes)
}
