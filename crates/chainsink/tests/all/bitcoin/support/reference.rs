//! The rows that blocks must give, worked out with the `bitcoin` crate.

use std::collections::{BTreeMap, HashMap};

use bitcoin::script::Instruction;
use bitcoin::{Address, Block, Network, OutPoint, Script, Transaction};
use chainsink_testkit::bitcoin::{Flavour, Ledger};
use chainsink_testkit::postgres::TestDatabase;

const BLOCKS: &str =
    "SELECT height, encode(hash, 'hex'), encode(previous_hash, 'hex'), encode(merkle_root, 'hex'),
    version, extract(epoch FROM time)::bigint, bits, nonce, tx_count, size, weight, fees FROM block WHERE";
const TXS: &str =
    "SELECT encode(txid, 'hex'), height, index, coinbase::text, version, lock_time, size, weight,
    input_count, output_count, value, fee FROM tx WHERE";
const INPUTS: &str =
    "SELECT encode(tx.txid, 'hex'), i.index, encode(made.txid, 'hex') || ':' || o.index, i.value,
        sequence, encode(i.script, 'hex'),
        array_to_string(ARRAY(SELECT encode(item, 'hex') || ';' FROM unnest(witness) AS item), '')
    FROM input i JOIN tx ON tx.id = i.tx_id LEFT JOIN output o ON o.id = output_id
    LEFT JOIN (SELECT id, txid FROM tx) made ON made.id = o.tx_id WHERE";
const OUTPUTS: &str =
    "SELECT encode(tx.txid, 'hex'), o.index, o.value, encode(script, 'hex'), script_type, address,
        encode(spender.txid, 'hex')
    FROM output o JOIN tx ON tx.id = o.tx_id
    LEFT JOIN (SELECT id, txid FROM tx) spender ON spender.id = spent_by_tx_id WHERE";
const UTXO: &str =
    "SELECT encode(txid, 'hex'), index, value, encode(script, 'hex'), script_type, address, height,
    coinbase::text FROM utxo";

/// A row as `psql -At` prints it.
macro_rules! row {
    ($($value:expr),+ $(,)?) => { [$($value.to_string()),+].join("|") };
}

#[derive(Clone, Copy)]
pub struct Reference {
    pub flavour: Flavour,
    pub network: Network,
}

impl Reference {
    /// Every column of the four tables but ids and miners, for blocks that follow what `before` holds.
    #[track_caller]
    pub fn assert_history(
        self,
        database: &TestDatabase,
        before: &Ledger,
        first_height: u32,
        blocks: &[Block],
    ) {
        let txs = || blocks.iter().flat_map(|block| &block.txdata);
        let mut values = HashMap::new();
        for record in before.records() {
            values.extend(
                record.outputs.iter().map(|(index, made)| (OutPoint::new(record.txid, *index), made.value)),
            );
        }
        let mut spenders = HashMap::new();
        for tx in txs() {
            let txid = tx.compute_txid();
            values
                .extend((0..).zip(&tx.output).map(|(index, made)| (OutPoint::new(txid, index), made.value)));
            spenders.extend(tx.input.iter().map(|input| (input.previous_output, txid.to_string())));
        }
        let paid = |tx: &Transaction| tx.output.iter().map(|output| output.value.to_sat()).sum::<u64>();
        let fee = |tx: &Transaction| match tx.is_coinbase() {
            true => 0,
            false => {
                tx.input.iter().map(|input| values[&input.previous_output].to_sat()).sum::<u64>() - paid(tx)
            }
        };

        let [mut block_rows, mut tx_rows, mut input_rows, mut output_rows] = [const { Vec::new() }; 4];
        for (height, block @ Block { header, txdata }) in (first_height..).zip(blocks) {
            let parent = if height == 0 { String::new() } else { header.prev_blockhash.to_string() };
            let place = row![height, block.block_hash(), parent, header.merkle_root];
            let work =
                row![header.version.to_consensus(), header.time, header.bits.to_consensus(), header.nonce];
            let fees: u64 = txdata.iter().map(fee).sum();
            block_rows.push(row![
                place,
                work,
                txdata.len(),
                block.total_size(),
                block.weight().to_wu(),
                fees
            ]);
            for (index, tx) in txdata.iter().enumerate() {
                let txid = tx.compute_txid();
                let place = row![txid, height, index, tx.is_coinbase()];
                let fields = row![tx.version.0.cast_unsigned(), tx.lock_time.to_consensus_u32()];
                let sizes = row![tx.total_size(), tx.weight().to_wu(), tx.input.len(), tx.output.len()];
                tx_rows.push(row![place, fields, sizes, paid(tx), fee(tx)]);
                for (index, input) in tx.input.iter().enumerate() {
                    let value = values.get(&input.previous_output);
                    let spent =
                        value.map_or(row!["", ""], |value| row![input.previous_output, value.to_sat()]);
                    let witness: String = input.witness.iter().map(|item| hex::encode(item) + ";").collect();
                    let script = input.script_sig.to_hex_string();
                    input_rows.push(row![txid, index, spent, input.sequence.0, script, witness]);
                }
                for (index, output) in (0..).zip(&tx.output) {
                    let spender = spenders.get(&OutPoint::new(txid, index)).map_or("", String::as_str);
                    let script = self.script_columns(&output.script_pubkey);
                    output_rows.push(row![txid, index, output.value.to_sat(), script, spender]);
                }
            }
        }
        for (query, rows) in
            [(BLOCKS, block_rows), (TXS, tx_rows), (INPUTS, input_rows), (OUTPUTS, output_rows)]
        {
            assert_rows(database, &format!("{query} height >= {first_height}"), rows);
        }
    }

    /// The views `utxo` and `address_balance`.
    #[track_caller]
    pub fn assert_unspent(self, database: &TestDatabase, ledger: &Ledger) {
        let (mut rows, mut balances) = (Vec::new(), BTreeMap::<String, (u64, u64)>::new());
        for record in ledger.records() {
            for (index, output) in &record.outputs {
                let (value, script) = (output.value.to_sat(), self.script_columns(&output.script_pubkey));
                rows.push(row![record.txid, index, value, script, record.height, record.coinbase]);
                if let Some(address) = self.address(&output.script_pubkey) {
                    let (balance, count) = balances.entry(address).or_default();
                    (*balance, *count) = (*balance + value, *count + 1);
                }
            }
        }
        assert_rows(database, UTXO, rows);
        let balances = balances.iter().map(|(address, (balance, count))| row![address, balance, count]);
        assert_rows(database, "SELECT address, balance, utxo_count FROM address_balance", balances.collect());
    }

    fn script_columns(self, script: &Script) -> String {
        row![script.to_hex_string(), self.script_type(script), self.address(script).unwrap_or_default()]
    }

    fn address(self, script: &Script) -> Option<String> {
        let exists = self.flavour == Flavour::Btc || !script.is_witness_program();
        Some(Address::from_script(script, self.network).ok().filter(|_| exists)?.to_string())
    }

    fn script_type(self, script: &Script) -> &'static str {
        let is_segwit = script.is_witness_program() && self.address(script).is_some();
        let is_false_return = self.flavour == Flavour::Bsv && script.as_bytes().starts_with(&[0, 0x6a]);
        // Core goes by a key's first byte and length, and the crate only by its place.
        let pushes_only_keys = script.instructions().all(|instruction| match instruction {
            Ok(Instruction::PushBytes(key)) => {
                matches!((key.as_bytes(), key.len()), ([2 | 3, ..], 33) | ([4 | 6 | 7, ..], 65))
            }
            other => other.is_ok(),
        });
        let types = [
            (script.is_p2pkh(), "p2pkh"),
            (script.is_p2sh(), "p2sh"),
            (is_segwit && script.is_p2wpkh(), "p2wpkh"),
            (is_segwit && script.is_p2wsh(), "p2wsh"),
            (is_segwit && script.is_p2tr(), "p2tr"),
            (is_segwit && script.as_bytes() == [0x51, 2, 0x4e, 0x73], "anchor"),
            (is_segwit, "witness_unknown"),
            (script.is_op_return() || is_false_return, "op_return"),
            (script.is_p2pk() && pushes_only_keys, "p2pk"),
            (script.is_multisig() && pushes_only_keys, "multisig"),
        ];
        types.iter().find(|(is_it, _)| *is_it).map_or("nonstandard", |(_, name)| name)
    }
}

/// In any order. Shows only the first difference.
#[track_caller]
fn assert_rows(database: &TestDatabase, query: &str, mut expected: Vec<String>) {
    let answer = database.query(query);
    let mut found: Vec<&str> = answer.lines().collect();
    found.sort_unstable();
    expected.sort_unstable();
    assert_eq!(found.len(), expected.len(), "the number of rows of {query}");
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected, "a row of {query}"));
}
