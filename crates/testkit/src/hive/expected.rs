//! Compares HAF's views, row by row, with what the generator knows of its blocks.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::{Block, kind};
use crate::postgres::TestDatabase;

/// Asserts that the database holds these generated blocks, from block 1, and nothing else.
#[track_caller]
pub fn assert_holds(database: &TestDatabase, blocks: &[Arc<Block>]) {
    let rows = Rows::of(blocks);
    let views = [
        (
            "SELECT num, encode(hash, 'hex'), encode(prev, 'hex'), extract(epoch FROM created_at)::int8,
                    producer_account_id FROM hive.blocks_view ORDER BY 1",
            rows.blocks,
        ),
        (
            "SELECT block_num, trx_in_block, encode(trx_hash, 'hex'), encode(signature, 'hex')
             FROM hive.transactions_view ORDER BY 1, 2",
            rows.transactions,
        ),
        (
            "SELECT encode(trx_hash, 'hex'), encode(signature, 'hex') FROM hive.transactions_multisig_view
             ORDER BY trx_hash, signature",
            rows.signatures,
        ),
        (
            "SELECT id, block_num, trx_in_block, op_pos, op_type_id, encode(body_binary, 'hex')
             FROM hive.operations_view ORDER BY 1",
            rows.operations,
        ),
        ("SELECT id, name FROM hive.accounts_view ORDER BY 1", rows.accounts),
        (
            "SELECT operation_id, account_id, account_op_seq_no, transacting_account_id
             FROM hive.account_operations_view ORDER BY 1, 2",
            rows.history,
        ),
        (
            "SELECT hardfork_num, block_num, hardfork_vop_id FROM hive.applied_hardforks_view ORDER BY 1",
            rows.hardforks,
        ),
    ];
    for (query, expected) in views {
        let found = database.query(query);
        for (index, (found, expected)) in found.lines().zip(&expected).enumerate() {
            assert_eq!(found, expected, "row {index} of {query}");
        }
        assert_eq!(found.lines().count(), expected.len(), "the number of rows of {query}");
    }
    assert_bodies(database, blocks);
}

/// jsonb cannot hold a NUL or what is not UTF-8, so of such an operation only the type is compared.
#[track_caller]
fn assert_bodies(database: &TestDatabase, blocks: &[Arc<Block>]) {
    let found = database.query("SELECT body FROM hive.operations_view ORDER BY id");
    for (found, operation) in found.lines().zip(blocks.iter().flat_map(|block| &block.operations)) {
        let found: Json = serde_json::from_str(found).expect("every operation has a body");
        let expected: Json = serde_json::from_str(&String::from_utf8_lossy(operation.json())).expect("JSON");
        let has_nul = |field: &Json| field.as_str().is_some_and(|text| text.contains('\0'));
        let fields = expected["value"].as_object().expect("an operation has fields");
        if str::from_utf8(operation.json()).is_ok() && !fields.values().any(has_nul) {
            assert_eq!(found, expected);
        } else {
            assert_eq!(found["type"], expected["type"]);
        }
    }
}

#[derive(Default)]
struct Rows {
    blocks: Vec<String>,
    transactions: Vec<String>,
    signatures: Vec<String>,
    operations: Vec<String>,
    accounts: Vec<String>,
    history: Vec<String>,
    hardforks: Vec<String>,
}

impl Rows {
    fn of(blocks: &[Arc<Block>]) -> Self {
        let (mut rows, mut ids, mut lengths) = (Self::default(), HashMap::new(), Vec::new());
        for block in blocks {
            for name in &block.new_accounts {
                rows.accounts.push(format!("{}|{name}", ids.len()));
                ids.insert(name.as_str(), ids.len());
                lengths.push(0);
            }
            rows.add_block(block, ids[block.witness.as_str()]);
            rows.add_history(block, &ids, &mut lengths);
        }
        rows.signatures.sort();
        rows
    }

    fn add_block(&mut self, block: &Block, producer: usize) {
        let Block { number, id, previous, time, .. } = block;
        self.blocks.push(format!("{number}|{}|{}|{time}|{producer}", hex::encode(id), hex::encode(previous)));
        for (index, (id, signatures)) in block.transactions.iter().enumerate() {
            let (id, mut signatures) = (hex::encode(id), signatures.iter().map(hex::encode));
            self.transactions
                .push(format!("{number}|{index}|{id}|{}", signatures.next().unwrap_or_default()));
            self.signatures.extend(signatures.map(|signature| format!("{id}|{signature}")));
        }
        for (position, operation) in block.operations.iter().enumerate() {
            let (id, binary) = (block.operation_id(position), hex::encode(&operation.binary));
            let (transaction, place, kind) = (operation.trx_in_block, operation.op_in_trx, operation.kind);
            self.operations.push(format!("{id}|{number}|{transaction}|{place}|{kind}|{binary}"));
        }
        for &(hardfork, position) in &block.hardforks {
            self.hardforks.push(format!("{hardfork}|{number}|{}", block.operation_id(position)));
        }
    }

    fn add_history(&mut self, block: &Block, ids: &HashMap<&str, usize>, lengths: &mut [u32]) {
        for (position, operation) in block.operations.iter().enumerate() {
            let mut impacted: Vec<usize> =
                operation.impacted.iter().filter_map(|name| ids.get(name.as_str()).copied()).collect();
            let Some(&first) = impacted.first() else { continue };
            impacted.sort_unstable();
            for account in impacted {
                let actor = if operation.kind == kind::CUSTOM_JSON.id { account } else { first };
                self.history.push(format!(
                    "{}|{account}|{}|{actor}",
                    block.operation_id(position),
                    lengths[account]
                ));
                lengths[account] += 1;
            }
        }
    }
}
