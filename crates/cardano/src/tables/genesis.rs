//! The rows that come from the genesis files, under blocks and transactions that never existed.

use anyhow::Result;

use super::block::{Block, GENESIS_ID, slot_leader};
use super::prelude::*;
use super::{committee, ledger, meta, pool, staking, tx};
use crate::block::{Credential, Era, Tx};
use crate::config::Genesis;
use crate::hash::Hash32;
use crate::profile::{Addresses, Layout};
use crate::state::State;

const SHELLEY_BLOCK_HASH: &Hash32 = b"Shelley Genesis Block Hash \0\0\0\0\0";
const SHELLEY_LEADER_HASH: &[u8; 28] = b"Shelley Genesis SlotLeader H";

pub fn write(genesis: &Genesis, layout: &Layout, rows: &mut Rows) -> Result<State> {
    let mut state = State::new(genesis);
    write_files(genesis, layout, &mut state, rows)?;
    // The ledger needs these rows. They are written without it too, so that adding it later moves no id.
    let delegations = genesis.ledger.conway.iter().flat_map(|conway| conway.delegations.values());
    for drep in delegations.filter_map(|delegatee| delegatee.drep) {
        committee::drep(drep, rows);
    }
    ledger::write_genesis(genesis, &mut state, rows)?;
    Ok(state)
}

fn write_files(genesis: &Genesis, layout: &Layout, state: &mut State, rows: &mut Rows) -> Result<()> {
    meta::write(genesis, layout.epoch_view, rows);
    let (byron, shelley) = (&genesis.byron, &genesis.shelley);
    let leader = slot_leader(&byron.hash[..28], None, || "Genesis slot leader".to_owned(), rows);
    write_block(
        (&byron.hash, None, leader, byron.start),
        &genesis.byron_txs(),
        genesis,
        layout.addresses,
        state,
        rows,
    )?;
    if shelley.is_empty() {
        return Ok(());
    }
    let leader = slot_leader(SHELLEY_LEADER_HASH, None, || "Shelley Genesis slot leader".to_owned(), rows);
    let header = (SHELLEY_BLOCK_HASH, Some(GENESIS_ID), leader, shelley.start);
    if let Some(last) = write_block(header, &genesis.shelley_txs(), genesis, layout.addresses, state, rows)? {
        for (registration, index) in shelley.pools.iter().zip(0..) {
            pool::register(registration, index, None, last, rows);
        }
        for ((key, pool), index) in shelley.stake.iter().zip((0..).step_by(2)) {
            staking::register(Credential::Key(*key), index, None, last, rows);
            staking::delegate(Credential::Key(*key), pool, index + 1, None, last, rows);
        }
    }
    Ok(())
}

/// Returns the context of the last transaction.
fn write_block(
    (hash, previous_id, slot_leader_id, time): (&Hash32, Option<u64>, u64, i64),
    txs: &[Tx<'_>],
    genesis: &Genesis,
    addresses: Addresses,
    state: &mut State,
    rows: &mut Rows,
) -> Result<Option<TxContext>> {
    let block_id = rows.push(Block {
        hash,
        epoch_no: None,
        slot_no: None,
        epoch_slot_no: None,
        block_no: None,
        previous_id,
        slot_leader_id,
        size: 0,
        time,
        tx_count: txs.len() as u64,
        proto_major: 0,
        proto_minor: 0,
        vrf_key: None,
        op_cert: None,
        op_cert_counter: None,
    });
    let mainnet = genesis.shelley.mainnet;
    txs.iter().try_fold(None, |_, balance| {
        let tx_id = rows.next_id::<tx::Tx>();
        let context = TxContext {
            era: Era::Shelley,
            mainnet,
            block_id,
            epoch: 0,
            slot: 0,
            tx_id,
            block_index: 0,
            in_genesis: true,
            addresses,
        };
        tx::write(balance, context, &mut state.params, rows).map(|_| Some(context))
    })
}
