//! A UTXO set as rows of Teranode's UTXO store. Columns that are the same in every row come after the load.

use anyhow::Result;
use chainsink_bitcoin::hash::double_sha256;
use chainsink_bitcoin::network::OP_RETURN;
use chainsink_bitcoin::snapshot::{Cursor, Piece, Record, Snapshot};
use chainsink_bitcoin::tx::{self, Tx};
use chainsink_bitcoin::wire::{Reader, write_compact_size};
use chainsink_engine::schema::{BigInt, Bool, Bytea, Row, Schema};
use chainsink_engine::{Hash, Import, Rows, Source, table};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::coinbases::Coinbases;
use super::{Headers, TERANODE};

const COINBASE_MATURITY: u64 = 100;

table! {
    Transaction = transactions in TERANODE, ids None {
        id: BigInt,
        hash: Bytea,
        coinbase: Bool,
        delete_at_height: Option<BigInt>,
    }
}

table! {
    /// The few transactions whose other columns are not 0. They join the rest after the load.
    Recovered = recovered_coinbases in TERANODE, ids None {
        id: BigInt,
        hash: Bytea,
        delete_at_height: Option<BigInt>,
        version: BigInt,
        lock_time: BigInt,
        fee: BigInt,
        size_in_bytes: BigInt,
    }
}

table! {
    Input = inputs in TERANODE, ids None {
        transaction_id: BigInt,
        previous_tx_idx: BigInt,
        sequence_number: BigInt,
        previous_transaction_hash: Bytea,
        unlocking_script: Bytea,
    }
}

table! {
    Output = outputs in TERANODE, ids None {
        transaction_id: BigInt,
        idx: BigInt,
        satoshis: BigInt,
        coinbase_spending_height: BigInt,
        utxo_hash: Bytea,
        locking_script: Bytea,
    }
}

table! {
    BlockId = block_ids in TERANODE, ids None {
        transaction_id: BigInt,
        block_height: BigInt,
    }
}

pub struct UtxosImport<'a> {
    set: &'a Snapshot,
    coinbases: Option<&'a Coinbases>,
    /// For how many blocks Teranode keeps a transaction that has nothing to spend. 0 is for ever.
    retention: u32,
    schema: Schema,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct UtxosState {
    pub cursor: Cursor,
    pub recovered: u64,
    last_id: u64,
    so_far: OutputCounts,
}

/// What is known of a transaction's outputs, which may span pieces.
#[derive(Clone, Default, Serialize, Deserialize)]
struct OutputCounts {
    outputs: u64,
    /// How many are as the real coinbase has them.
    matching: u64,
    any_spendable: bool,
}

pub struct DecodedPiece<'a> {
    piece: Piece<'a>,
    /// The hash of each output.
    utxo_hashes: Vec<Hash>,
    /// For each record that is flagged as a coinbase, the real transaction if the headers file has it.
    coinbases: Vec<Option<Vec<u8>>>,
}

impl<'a> UtxosImport<'a> {
    pub fn new(set: &'a Snapshot, headers: Option<&'a Headers>, retention: u32) -> Self {
        let tables =
            vec![Transaction::table(), Recovered::table(), Input::table(), Output::table(), BlockId::table()];
        Self {
            set,
            coinbases: headers.map(|headers| &headers.coinbases),
            retention,
            schema: Schema::of_tables(tables),
        }
    }

    /// A hash of everything that shapes the rows.
    pub fn fingerprint(&self) -> Hash {
        let coinbases = self.coinbases.map_or(0, Coinbases::count);
        double_sha256(&[&self.set.fingerprint(), &coinbases.to_le_bytes(), &self.retention.to_le_bytes()])
    }

    fn end_transaction(
        &self,
        record: &Record<'_>,
        real: Option<Tx<'_>>,
        state: &mut UtxosState,
        rows: &mut Rows,
    ) {
        let (id, hash, height) = (state.last_id, &record.txid[..], u64::from(record.height));
        let OutputCounts { outputs, matching, any_spendable } = std::mem::take(&mut state.so_far);
        let delete_at_height =
            (!any_spendable && self.retention > 0).then(|| height + u64::from(self.retention));
        rows.push(BlockId { transaction_id: id, block_height: height });
        // Only with all its outputs does the stored transaction hash to its txid.
        let Some(tx) = real.filter(|tx| outputs == tx.output_count && matching == outputs) else {
            rows.push(Transaction { id, hash, coinbase: record.coinbase, delete_at_height });
            return;
        };
        state.recovered += 1;
        rows.push(Recovered {
            id,
            hash,
            delete_at_height,
            version: tx.version.into(),
            lock_time: tx.lock_time.into(),
            fee: tx.outputs().map(|output| output.value).fold(0, u64::saturating_add),
            size_in_bytes: tx.bytes.len() as u64,
        });
        for input in tx.inputs() {
            rows.push(Input {
                transaction_id: id,
                previous_tx_idx: input.index.into(),
                sequence_number: input.sequence.into(),
                previous_transaction_hash: input.txid,
                unlocking_script: input.script,
            });
        }
    }
}

impl Import for UtxosImport<'_> {
    type Piece<'a> = DecodedPiece<'a>;
    type State = UtxosState;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn start(&self, _: &mut Rows) -> Result<UtxosState> {
        Ok(UtxosState::default())
    }

    fn open(&self, state: &UtxosState) -> Result<Box<dyn Source>> {
        self.set.source(&state.cursor)
    }

    fn extent(&self, state: &UtxosState) -> (u64, u64) {
        self.set.extent(&state.cursor)
    }

    fn decode<'a>(&self, bytes: &'a [u8]) -> Result<DecodedPiece<'a>> {
        let piece = Piece::decode(bytes)?;
        let (mut utxo_hashes, mut coinbases, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        for record in piece.records() {
            utxo_hashes.extend(
                record.outputs().map(|(index, output)| utxo_hash(record.txid, index, &output, &mut scratch)),
            );
            if record.coinbase {
                coinbases.push(self.coinbases.map_or(Ok(None), |known| known.find(record.txid))?);
            }
        }
        Ok(DecodedPiece { piece, utxo_hashes, coinbases })
    }

    fn apply(&self, decoded: &DecodedPiece<'_>, state: &mut UtxosState, rows: &mut Rows) -> Result<()> {
        let (mut utxo_hashes, mut coinbases) = (decoded.utxo_hashes.iter(), decoded.coinbases.iter());
        for record in decoded.piece.records() {
            let real = if record.coinbase { coinbases.next().and_then(Option::as_deref) } else { None };
            let real = real.map(|bytes| Tx::read(&mut Reader(bytes))).transpose()?;
            let real_outputs: Vec<_> = real.iter().flat_map(Tx::outputs).collect();
            let matures_at = if record.coinbase { u64::from(record.height) + COINBASE_MATURITY } else { 0 };
            state.last_id += u64::from(!record.continues);
            for ((index, tx::Output { value, script }), utxo_hash) in record.outputs().zip(&mut utxo_hashes) {
                let real = real_outputs.get(index as usize);
                state.so_far.outputs += 1;
                state.so_far.matching +=
                    u64::from(real.is_some_and(|real| (real.value, real.script) == (value, script)));
                state.so_far.any_spendable |=
                    value > 0 || !matches!(script, [OP_RETURN, ..] | [0, OP_RETURN, ..]);
                rows.push(Output {
                    transaction_id: state.last_id,
                    idx: index.into(),
                    satoshis: value,
                    coinbase_spending_height: matures_at,
                    utxo_hash,
                    locking_script: script,
                });
            }
            if !record.unfinished {
                self.end_transaction(&record, real, state, rows);
            }
        }
        state.cursor.clone_from(&decoded.piece.cursor);
        Ok(())
    }
}

/// Teranode compares this at each spend.
fn utxo_hash(txid: &Hash, index: u32, output: &tx::Output<'_>, scratch: &mut Vec<u8>) -> Hash {
    scratch.clear();
    write_compact_size(index.into(), scratch);
    let hasher = Sha256::new_with_prefix(txid).chain_update(&scratch).chain_update(output.script);
    scratch.clear();
    write_compact_size(output.value, scratch);
    hasher.chain_update(scratch).finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use chainsink_bitcoin::hash::{from_hex, to_hex};

    #[test]
    fn the_utxo_hash_is_teranodes() {
        let txid = from_hex("2fb09ea4d1d282f55b4f4b5b1eec92fa314e1ba5a5a009e897f63d155b4dba82").unwrap();
        let script = const_hex::decode("76a914d687c76d6ee133c9cc42bd96e3947d8a84bdf60288ac").unwrap();
        let hash =
            utxo_hash(&txid, 0, &tx::Output { value: 1_149_996_160, script: &script }, &mut Vec::new());
        assert_eq!(to_hex(&hash), "8ef53bb4c9c4b849c30ec75243bad8a7eafd83f407407a154a6d9ec80d83dd00");
    }
}
