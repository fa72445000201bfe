//! The rows that an export must give, worked out with the `bitcoin` crate.

use bitcoin::consensus::serialize;
use bitcoin::hashes::{Hash, sha256};
use bitcoin::{Transaction, VarInt, Work};
use chainsink_testkit::bitcoin::Record;
use chainsink_testkit::postgres::TestDatabase;

use super::Export;

const REGTEST_CSV_HEIGHT: usize = 576;
const RETENTION: u32 = 288;

fn bytea(bytes: impl AsRef<[u8]>) -> String {
    format!("\\x{}", hex::encode(bytes))
}

#[track_caller]
fn assert_rows(database: &TestDatabase, sql: &str, mut expected: Vec<String>) {
    let found = database.query(sql);
    let mut found: Vec<_> = found.lines().collect();
    found.sort_unstable();
    expected.sort_unstable();
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected, "{sql}"));
    assert_eq!(found.len(), expected.len(), "{sql}");
}

#[track_caller]
pub fn assert_blocks(export: &Export, database: &TestDatabase) {
    let mut work = Work::from_be_bytes([0; 32]);
    let rows = export.blocks.iter().enumerate().map(|(height, block)| {
        let (header, is_genesis) = (block.header, height == 0);
        work = work + header.work();
        let median = height.checked_sub(11).filter(|_| height >= REGTEST_CSV_HEIGHT).map_or(0, |first| {
            let mut times: Vec<_> =
                export.blocks[first..height].iter().map(|block| block.header.time).collect();
            times.sort_unstable();
            times[5]
        });
        let has_coinbase = is_genesis || export.format.with_coinbases;
        [
            format!("{height}|{}|{height}|{}", height.saturating_sub(1), header.version.to_consensus()),
            [header.block_hash().as_ref(), header.prev_blockhash.as_ref(), header.merkle_root.as_ref()]
                .map(|hash: &[u8]| bytea(hash))
                .join("|"),
            format!("{}|{}|{}", header.time, bytea(serialize(&header.bits)), header.nonce),
            format!("{}|{}|{median}", bytea(work.to_be_bytes()), block.txdata.len()),
            if is_genesis { format!("{}|", block.total_size()) } else { "0|headers".to_owned() },
            bytea(if has_coinbase { serialize(&block.txdata[0]) } else { Vec::new() }),
            "0|\\x00|f|t|t|t|t||".to_owned(),
        ]
        .join("|")
    });
    let sql =
        "SELECT id, parent_id, height, version, hash, previous_hash, merkle_root, block_time, n_bits, nonce,
                   chain_work, tx_count, median_time_past, size_in_bytes, peer_id, coinbase_tx, subtree_count,
                   subtrees, invalid, mined_set, subtrees_set, on_main_chain, persisted_at IS NOT NULL,
                   processed_at, coinbase_bump FROM blocks";
    assert_rows(database, sql, rows.collect());
}

/// The record's real transaction, if it is a coinbase that the headers have and that has lost no output.
fn recovered<'a>(export: &'a Export, record: &Record) -> Option<&'a Transaction> {
    let blocks = if record.coinbase && export.format.with_coinbases { &export.blocks[..] } else { &[] };
    let real = blocks.iter().map(|block| &block.txdata[0]).find(|tx| tx.compute_txid() == record.txid)?;
    (0..).zip(real.output.iter().cloned()).eq(record.outputs.iter().cloned()).then_some(real)
}

#[track_caller]
pub fn assert_utxos(export: &Export, database: &TestDatabase) {
    let (mut transactions, mut inputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    for record in &export.records {
        let (txid, height, real) = (bytea(record.txid), record.height, recovered(export, record));
        let details = real.map_or("0|0|0|0".to_owned(), |tx| {
            let fee: u64 = tx.output.iter().map(|output| output.value.to_sat()).sum();
            format!("{}|{}|{fee}|{}", tx.version.0, tx.lock_time.to_consensus_u32(), tx.total_size())
        });
        let is_all_data = record.outputs.iter().all(|(_, output)| {
            let script = output.script_pubkey.as_bytes();
            output.value.to_sat() == 0 && (script.starts_with(&[0x6a]) || script.starts_with(&[0, 0x6a]))
        });
        let deletion = if is_all_data { (height + RETENTION).to_string() } else { String::new() };
        let coinbase = if record.coinbase { 't' } else { 'f' };
        transactions.push(format!("{txid}|{details}|{coinbase}|{deletion}|f|f|f||||0|{height}|0"));
        inputs.extend(real.iter().flat_map(|tx| &tx.input).map(|input| {
            format!(
                "{txid}|0|{}|4294967295|0|t|{}|{}",
                bytea([0; 32]),
                bytea(input.script_sig.as_bytes()),
                input.sequence.0
            )
        }));
        for (index, output) in &record.outputs {
            let (script, value) = (output.script_pubkey.as_bytes(), output.value.to_sat());
            let [packed_index, packed_value] =
                [u64::from(*index), value].map(|number| serialize(&VarInt(number)));
            let hash = sha256::Hash::hash(
                &[record.txid.as_ref(), &packed_index[..], script, &packed_value].concat(),
            );
            let matures_at = if record.coinbase { height + 100 } else { 0 };
            outputs.push(format!(
                "{txid}|{index}|{}|{value}|{matures_at}|{}||f|",
                bytea(script),
                bytea(hash)
            ));
        }
    }
    let sql = "SELECT hash, version, lock_time, fee, size_in_bytes, coinbase, delete_at_height, frozen, conflicting,
                   locked, unmined_since, preserve_until, conflict_owner, block_id, block_height, subtree_idx
               FROM transactions FULL JOIN block_ids ON id = transaction_id";
    assert_rows(database, sql, transactions);
    let sql = "SELECT hash, idx, previous_transaction_hash, previous_tx_idx, previous_tx_satoshis,
                   previous_tx_script IS NULL, unlocking_script, sequence_number
               FROM inputs LEFT JOIN transactions ON id = transaction_id";
    assert_rows(database, sql, inputs);
    let sql =
        "SELECT hash, idx, locking_script, satoshis, coinbase_spending_height, utxo_hash, spending_data,
                   outputs.frozen, spendablein FROM outputs LEFT JOIN transactions ON id = transaction_id";
    assert_rows(database, sql, outputs);
}

#[track_caller]
pub fn assert_state(export: &Export, database: &TestDatabase) {
    let height = export.blocks.len() - 1;
    let state = serialize(&(height as u32, export.blocks[height].header));
    assert_rows(database, "SELECT key, data FROM state", vec![format!("BlockAssembler|{}", bytea(state))]);
}
