//! Virtual operations: paging through them, and holding them to their blocks. A node leaves out, without a word,
//! those that its own filters drop or that it has not indexed yet.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::client::{Client, MAX_REPLY_BYTES};
use super::orders::Delivery;
use crate::execution::{self, Execution, OUTSIDE_TRANSACTIONS, Placed};
use crate::protocol::asset::Form;
use crate::protocol::block::{Block, Id};
use crate::protocol::{Json, Kind, OPERATION, OPERATIONS, Packer, Reader, type_id};

const MAX_PAGE: usize = 150_000;
/// About what an operation takes in a reply.
const ENTRY_BYTES: usize = 500;

/// Context for an error that says that a node's virtual operations cannot be those of the block.
#[derive(Debug)]
pub struct Unbelievable;

impl fmt::Display for Unbelievable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it leaves out virtual operations, or has those of another chain")
    }
}

/// What a block's virtual operations must agree with.
struct Facts {
    time: u32,
    transactions: Vec<Id>,
}

impl Facts {
    fn of(bytes: &[u8]) -> Result<Self> {
        let block = Block::read(&mut execution::block_of(bytes)?)?;
        Ok(Self {
            time: block.header.time,
            transactions: block.transactions.iter().map(|each| each.id()).collect(),
        })
    }
}

/// Appends to each block its virtual operations. If they outgrow `reply_bytes`, the later blocks are dropped.
pub fn add(client: &Client, first: u32, delivery: &mut Delivery, reply_bytes: usize) -> Result<()> {
    let facts: Vec<Facts> = delivery.blocks.iter().map(|block| Facts::of(block)).collect::<Result<_>>()?;
    let (end, limit) = (first + facts.len() as u32, (reply_bytes / ENTRY_BYTES).clamp(1, MAX_PAGE));
    let (mut cursor, mut packed, mut held) = ((first, 0u64), Vec::new(), 0);
    while (first..end).contains(&cursor.0) {
        if held > reply_bytes && cursor.0 > first {
            delivery.blocks.truncate((cursor.0 - first) as usize);
            break;
        }
        ensure!(held < MAX_REPLY_BYTES, "its virtual operations of block {} do not end", cursor.0);
        let params = json!({
            "block_range_begin": cursor.0, "block_range_end": end, "operation_begin": cursor.1,
            "limit": limit, "include_reversible": true,
        });
        let reply = client.call("account_history_api.enum_virtual_ops", params, MAX_REPLY_BYTES)?;
        let result = reply.result()?;
        for entry in result.get("ops")?.items()? {
            let number: u32 = entry.get("block")?.parse()?;
            ensure!(
                (cursor.0..end).contains(&number),
                "it sent operations of block {number}, which were not asked for"
            );
            let place = (number - first) as usize;
            append(entry, &facts[place], &mut packed, &mut delivery.blocks[place])
                .with_context(|| format!("block {number}"))?;
            held += packed.len();
        }
        let next =
            (result.get("next_block_range_begin")?.parse()?, result.get("next_operation_begin")?.parse()?);
        ensure!(next.0 == 0 || next > cursor, "its pages of virtual operations do not advance");
        (cursor, held, delivery.reply_bytes) =
            (next, held + ENTRY_BYTES, delivery.reply_bytes + reply.bytes());
    }
    delivery.blocks.iter().try_for_each(|block| check(block).context(Unbelievable))
}

fn append(entry: Json<'_>, facts: &Facts, packed: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
    let operation = entry.get("op")?;
    packed.clear();
    Packer { form: Form::Legacy, out: packed }.pack(&OPERATION, operation)?;
    ensure!(packed[0] >= type_id::FIRST_VIRTUAL, "it sent a real operation as a virtual one");
    let trx_in_block = match entry.get("trx_in_block")?.parse::<i64>()? {
        -1 | 0xffff_ffff => OUTSIDE_TRANSACTIONS,
        place => i16::try_from(place)?,
    };
    let is_of_block = Packer::time(entry.get("timestamp")?)? == facts.time
        && (trx_in_block == OUTSIDE_TRANSACTIONS
            || facts.transactions.get(trx_in_block as usize) == Some(&entry.get("trx_id")?.hex()?));
    if !is_of_block {
        return Err(anyhow::anyhow!("an operation has another time or transaction").context(Unbelievable));
    }
    let extras = extras(packed[0], operation.get("value")?)?;
    let op_in_trx = entry.get("op_in_trx")?.parse()?;
    let placed = Placed { trx_in_block, op_in_trx, bytes: packed, extras: extras.as_bytes() };
    if !is_empty_withdrawal(&placed)? {
        placed.append(out);
    }
    Ok(())
}

/// Fields that a later hived has added.
fn extras(type_id: u8, value: Json<'_>) -> Result<String> {
    let Kind::Record(fields) = OPERATIONS[usize::from(type_id)].kind else {
        bail!("an operation is no record")
    };
    let mut extras = String::new();
    for (key, value) in
        value.entries().filter(|(key, _)| fields.iter().all(|field| field.name.as_bytes() != key.plain()))
    {
        extras.push(',');
        key.append_to(&mut extras)?;
        extras.push(':');
        value.append_to(&mut extras)?;
    }
    Ok(extras)
}

/// HAF drops these, and gives them no position.
fn is_empty_withdrawal(placed: &Placed<'_>) -> Result<bool> {
    let withdrawn = |mut fields: Reader<'_>| {
        fields.sized()?;
        fields.sized()?;
        fields.array::<8>()
    };
    Ok(placed.type_id() == type_id::FILL_VESTING_WITHDRAW && withdrawn(placed.fields())? == [0; 8])
}

/// Whether the block has each virtual operation that it cannot be without.
fn check(bytes: &[u8]) -> Result<()> {
    let Execution { block, operations } = Execution::read(bytes)?;
    let lacks = |what: &str| format!("block {} lacks {what}", block.header.number);
    let is_reward = |each: &Placed<'_>| {
        each.type_id() == type_id::PRODUCER_REWARD && each.fields().sized().ok() == Some(block.header.witness)
    };
    let reward = operations.iter().rposition(is_reward).with_context(|| lacks("its producer_reward"))?;
    // After the reward, an empty withdrawal may leave a gap.
    let closing =
        operations[..=reward].iter().rev().take_while(|each| each.trx_in_block == OUTSIDE_TRANSACTIONS);
    ensure!(
        closing.count() >= operations[reward].op_in_trx as usize,
        lacks("an operation before its producer_reward")
    );
    let opens = block.header.number > 1 || operations[0].type_id() == type_id::ACCOUNT_CREATED;
    ensure!(opens, lacks("the account_created of the first accounts"));
    for caused in operations.chunk_by(|_, next| next.type_id() >= type_id::FIRST_VIRTUAL) {
        let due = match caused[0].type_id() {
            type_id::TRANSFER_TO_VESTING => type_id::VESTING_COMPLETED,
            real if type_id::CREATING.contains(&real) => type_id::ACCOUNT_CREATED,
            _ => continue,
        };
        let is_due = |each: &Placed<'_>| (each.type_id(), each.trx_in_block) == (due, caused[0].trx_in_block);
        ensure!(caused.iter().any(is_due), lacks(&format!("one {}", OPERATIONS[usize::from(due)].name)));
    }
    Ok(())
}
