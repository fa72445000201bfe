//! Blocks and who made them.

use anyhow::Result;

use super::output::OutputTables;
use super::prelude::*;
use super::{epoch, governance, ledger, names, tx, utxo};
use crate::block::{self, Era, Producer};
use crate::config::Genesis;
use crate::hash::Hash28;
use crate::profile::Addresses;
use crate::state::State;

table! {
    /// A block. Genesis and Byron's epoch boundary blocks have rows too.
    Block = block in CORE {
        hash: Bytes32,
        /// NULL for genesis.
        epoch_no: Option<Word31>,
        /// NULL for genesis and boundary blocks, as are the next two.
        slot_no: Option<Word63>,
        epoch_slot_no: Option<Word31>,
        /// The height.
        block_no: Option<Word31>,
        previous_id: Option<Id> => block,
        slot_leader_id: Id => slot_leader,
        /// In bytes: the whole block in Byron, and later only its body.
        size: Word31,
        /// UTC.
        time: Timestamp,
        tx_count: BigInt,
        /// The protocol version that the producer signals, not the one in force.
        proto_major: Word31,
        proto_minor: Word31,
        /// Bech32.
        vrf_key: Option<Varchar>,
        /// The operational certificate's hot key.
        op_cert: Option<Bytes32>,
        op_cert_counter: Option<Word63>,
    }
    indexes {
        unique_block: Unique(hash),
        idx_block_block_no: Tree(block_no),
        idx_block_epoch_no: Tree(epoch_no),
        idx_block_previous_id: Tree(previous_id),
        idx_block_slot_leader_id: Tree(slot_leader_id),
        idx_block_slot_no: Tree(slot_no),
        idx_block_time: Tree(time),
    }
}

table! {
    /// A block producer, as it was at its first block.
    SlotLeader = slot_leader in CORE {
        hash: Bytes28,
        /// NULL for a genesis key.
        pool_hash_id: Option<Id> => pool_hash,
        description: Varchar,
    }
    indexes { unique_slot_leader: Unique(hash), idx_slot_leader_pool_hash_id: Tree(pool_hash_id) }
}

pub static SLOT_LEADERS: KeySpace = KeySpace::ids("slot_leader", &[Part::Bytes("hash", 28)]);

/// The id of the Byron genesis, which is every first block's parent.
pub const GENESIS_ID: u64 = 1;

pub fn write(
    block: &block::Block<'_>,
    genesis: &Genesis,
    addresses: Addresses,
    state: &mut State,
    rows: &mut Rows,
) -> Result<()> {
    let moment = state.moment_of(block, genesis)?;
    let mut totals = epoch::enter(moment, state, genesis, rows);
    let numbered = |number| (!matches!(block.producer, Producer::Boundary)).then_some(number);
    let (vrf_key, op_cert, op_cert_counter) = match &block.producer {
        Producer::Praos { vrf_key, hot_key, counter, .. } => {
            (Some(&vrf_key[..]), Some(&hot_key[..]), Some(*counter))
        }
        _ => (None, None, None),
    };
    let row = Block {
        hash: &block.hash,
        epoch_no: Some(moment.epoch),
        slot_no: numbered(block.slot),
        epoch_slot_no: numbered(moment.slot_in_epoch),
        block_no: numbered(block.height),
        previous_id: Some(if block.parent.is_some() { rows.next_id::<Block>() - 1 } else { GENESIS_ID }),
        slot_leader_id: producer(&block.producer, rows),
        size: block.size,
        time: moment.time,
        tx_count: block.txs.len() as u64,
        proto_major: block.protocol.0,
        proto_minor: block.protocol.1,
        vrf_key,
        op_cert,
        op_cert_counter,
    };
    let block_id = rows.push(row);
    if block.era >= Era::Conway
        && totals.blocks == 1
        && let Some(conway) = &genesis.ledger.conway
    {
        governance::write_genesis(conway, block_id, rows);
    }
    let mut ledger = ledger::LedgerWriter::begin(state, &genesis.ledger, rows);
    state.params.in_ledger = ledger.header(block, moment, block_id, &state.params, rows)?;
    let outputs = OutputTables::of(addresses).outputs;
    rows.expect(|expect| block.txs.iter().for_each(|tx| utxo::list_keys(tx, outputs, expect)));
    for (tx, block_index) in block.txs.iter().zip(0..) {
        let context = TxContext {
            era: block.era,
            mainnet: genesis.shelley.mainnet,
            block_id,
            epoch: moment.epoch,
            slot: block.slot,
            tx_id: rows.next_id::<tx::Tx>(),
            block_index,
            in_genesis: false,
            addresses,
        };
        let summary = tx::write(tx, context, &mut state.params, rows)?;
        ledger.tx(tx, context, &summary.inputs, rows)?;
        totals.txs += 1;
        totals.out_sum += u128::from(summary.out_sum);
        totals.fees = totals.fees.saturating_add(summary.fee.unwrap_or(0));
        state.fees_need_outputs |= summary.fee_needs_outputs;
    }
    state.totals = Some(totals);
    ledger.end(state, block.height, rows)
}

fn producer(producer: &Producer<'_>, rows: &mut Rows) -> u64 {
    let named = |prefix: &str, hash: &Hash28| format!("{prefix}-{}", const_hex::encode(&hash[..8]));
    match producer {
        Producer::Boundary => slot_leader(&[0; 28], None, || "Epoch boundary slot leader".to_owned(), rows),
        Producer::Byron { genesis_key } => {
            slot_leader(genesis_key, None, || named("ByronGenesisKey", genesis_key), rows)
        }
        Producer::Praos { issuer, .. } => {
            let pool = rows.get(&names::POOLS, issuer).map(|[id, ..]| id);
            slot_leader(
                issuer,
                pool,
                || named(if pool.is_some() { "Pool" } else { "ShelleyGenesisKey" }, issuer),
                rows,
            )
        }
    }
}

pub fn slot_leader(
    hash: &[u8],
    pool_hash_id: Option<u64>,
    describe: impl FnOnce() -> String,
    rows: &mut Rows,
) -> u64 {
    rows.intern(&SLOT_LEADERS, hash, |rows| {
        rows.push(SlotLeader { hash, pool_hash_id, description: &describe() })
    })
}
