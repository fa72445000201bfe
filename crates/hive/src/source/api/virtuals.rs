//! Virtual operations: paging through them, and matching them with their blocks.

use anyhow::{Context, Result, anyhow, bail, ensure};
use chainsink_engine::WithHint;
use serde_json::json;

use super::client::{Client, MAX_REPLY_BYTES};
use super::omissions::Implausible;
use super::orders::Delivery;
use crate::execution::{self, AT_GENESIS, OUTSIDE_TRANSACTIONS, PlacedOperation};
use crate::protocol::asset::Form;
use crate::protocol::block::{Block, Id};
use crate::protocol::{Json, Kind, OPERATION, OPERATIONS, Packer, Reader, type_id};

pub const METHOD: &str = "account_history_api.enum_virtual_ops";
const MAX_PAGE: usize = 150_000;
/// About what an operation takes in a reply.
const ENTRY_BYTES: usize = 500;

/// What a block's virtual operations must agree with.
struct BlockFacts {
    time: u32,
    transactions: Vec<Id>,
}

impl BlockFacts {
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
    let facts: Vec<BlockFacts> =
        delivery.blocks.iter().map(|block| BlockFacts::of(block)).collect::<Result<_>>()?;
    let (end, limit) = (first + facts.len() as u32, (reply_bytes / ENTRY_BYTES).clamp(1, MAX_PAGE));
    let (mut cursor, mut packed, mut held) = ((first, 0u64), Vec::new(), 0);
    while (first..end).contains(&cursor.0) {
        if held > reply_bytes && cursor.0 > first {
            delivery.blocks.truncate((cursor.0 - first) as usize);
            break;
        }
        ensure!(held < MAX_REPLY_BYTES, "its virtual operations of block {} do not end", cursor.0);
        // hived's cursor in a reversible block has no block number, and would cut the later blocks too.
        let until = if cursor.1 == 0 { end } else { cursor.0 + 1 };
        let params = json!({
            "block_range_begin": cursor.0, "block_range_end": until, "operation_begin": cursor.1,
            "limit": limit, "include_reversible": true,
        });
        let reply = client.call(METHOD, params, MAX_REPLY_BYTES)?;
        let result = reply.result()?;
        let entries = result.get("ops")?.items()?;
        // A cut promises another operation. Behind a proxy, the next page may be a stale node's.
        let opens_at = entries.clone().next().map(|entry| entry.get("block")?.parse()).transpose()?;
        if cursor != (first, 0) && opens_at != Some(cursor.0) {
            return Err(
                anyhow!("the page that goes on in block {} is missing", cursor.0).context(Implausible)
            );
        }
        for entry in entries {
            let number: u32 = entry.get("block")?.parse()?;
            ensure!(
                (cursor.0..until).contains(&number),
                "it sent operations of block {number}, which were not asked for"
            );
            let ordinal = (number - first) as usize;
            append(entry, &facts[ordinal], None, &mut packed, &mut delivery.blocks[ordinal])
                .with_context(|| format!("block {number}"))?;
            held += packed.len();
        }
        let next =
            (result.get("next_block_range_begin")?.parse()?, result.get("next_operation_begin")?.parse()?);
        ensure!(next.0 == 0 || next > cursor, "its pages of virtual operations do not advance");
        let next = if (first..until).contains(&next.0) { next } else { (until, 0) };
        (cursor, held, delivery.reply_bytes) =
            (next, held + ENTRY_BYTES, delivery.reply_bytes + reply.bytes());
    }
    Ok(())
}

/// Like [`add`], for blocks of which only accounts are kept. It reads one page, with each `account_created` and
/// each `producer_reward`; the rewards show that the node has the blocks' history at all. The operations are
/// numbered anew, as if all came at the block's end. Returns `false`, and keeps only the first block, if the page
/// cannot hold that block's operations.
pub fn add_creations(
    client: &Client,
    first: u32,
    delivery: &mut Delivery,
    reply_bytes: usize,
) -> Result<bool> {
    const WANTED: [u8; 2] = [type_id::ACCOUNT_CREATED, type_id::PRODUCER_REWARD];
    let end = first + delivery.blocks.len() as u32;
    let params = json!({
        "block_range_begin": first, "block_range_end": end, "filter": filter(&WANTED),
        "limit": (reply_bytes / ENTRY_BYTES).clamp(1, MAX_PAGE), "include_reversible": true,
    });
    let reply = client.call(METHOD, params, MAX_REPLY_BYTES)?;
    let result = reply.result()?;
    // With a filter, a cut promises no further operation, so a next page could not be told from a stale one.
    let next: u32 = result.get("next_block_range_begin")?.parse()?;
    let cut = if (first..end).contains(&next) { next } else { end };
    let whole = (cut - first) as usize;
    delivery.blocks.truncate(whole.max(1));
    delivery.reply_bytes += reply.bytes();
    let facts: Vec<BlockFacts> =
        delivery.blocks.iter().map(|block| BlockFacts::of(block)).collect::<Result<_>>()?;
    let mut packed = Vec::new();
    for (entry, op_in_trx) in result.get("ops")?.items()?.zip(1..) {
        let number: u32 = entry.get("block")?.parse()?;
        ensure!(
            (first..end).contains(&number),
            "it sent operations of block {number}, which were not asked for"
        );
        let ordinal = (number - first) as usize;
        if ordinal < whole {
            let moved = Some((OUTSIDE_TRANSACTIONS, op_in_trx));
            append(entry, &facts[ordinal], moved, &mut packed, &mut delivery.blocks[ordinal])
                .with_context(|| format!("block {number}"))?;
        }
    }
    Ok(whole > 0)
}

pub fn filter(type_ids: &[u8]) -> u64 {
    type_ids.iter().map(|type_id| 1 << (type_id - type_id::FIRST_VIRTUAL)).sum()
}

/// `moved` is a transaction and a number in it, in place of the entry's own.
fn append(
    entry: Json<'_>,
    facts: &BlockFacts,
    moved: Option<(i16, u32)>,
    packed: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let operation = entry.get("op")?;
    packed.clear();
    Packer { form: Form::Legacy, out: packed }
        .pack(&OPERATION, operation)
        .hint("if the chain has changed, upgrade chainsink")?;
    ensure!(packed[0] >= type_id::FIRST_VIRTUAL, "it sent a real operation as a virtual one");
    let trx_in_block = match entry.get("trx_in_block")?.parse::<i64>()? {
        -1 | 0xffff_ffff => OUTSIDE_TRANSACTIONS,
        0 if entry.get("block")?.parse::<u32>()? == 1 && entry.get("trx_id")?.hex()? == Id::default() => {
            AT_GENESIS
        }
        ordinal => u16::try_from(ordinal)?.try_into()?,
    };
    let is_of_block = Packer::time(entry.get("timestamp")?)? == facts.time
        && (trx_in_block < 0
            || facts.transactions.get(trx_in_block as usize) == Some(&entry.get("trx_id")?.hex()?));
    if !is_of_block {
        return Err(anyhow!("an operation has another time or transaction").context(Implausible));
    }
    let extras = extras(packed[0], operation.get("value")?)?;
    let (trx_in_block, op_in_trx) = moved.unwrap_or((trx_in_block, entry.get("op_in_trx")?.parse()?));
    let placed = PlacedOperation { trx_in_block, op_in_trx, bytes: packed, extras: extras.as_bytes() };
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

/// HAF drops withdrawals of nothing, and gives them no position.
fn is_empty_withdrawal(placed: &PlacedOperation<'_>) -> Result<bool> {
    let withdrawn = |mut fields: Reader<'_>| {
        fields.sized()?;
        fields.sized()?;
        fields.array::<8>()
    };
    Ok(placed.type_id() == type_id::FILL_VESTING_WITHDRAW && withdrawn(placed.fields())? == [0; 8])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::Execution;
    use crate::protocol::Document;

    #[test]
    fn hardforks_at_genesis_open_block_1_though_they_name_a_transaction() {
        const EMPTY_BLOCK_BYTES: usize = 20 + 4 + 1 + 20 + 1 + 65 + 1;
        let mut bytes = Vec::new();
        execution::begin(&[0; EMPTY_BLOCK_BYTES], &mut bytes);
        let facts = BlockFacts::of(&bytes).unwrap();
        let missed = json!({"type": "producer_missed_operation", "value": {"producer": "a"}});
        let hardfork = json!({"type": "hardfork_operation", "value": {"hardfork_id": 1}});
        let positions = [(-1, 1), (0, 2), (-1, 1)];
        for ((trx_in_block, op_in_trx), op) in positions.into_iter().zip([&missed, &hardfork, &missed]) {
            let entry = json!({
                "block": 1, "trx_in_block": trx_in_block, "op_in_trx": op_in_trx, "op": op,
                "trx_id": "0".repeat(40), "timestamp": "1970-01-01T00:00:00",
            });
            let entry = Document::parse(entry.to_string().into()).unwrap();
            append(entry.root(), &facts, None, &mut Vec::new(), &mut bytes).unwrap();
        }
        let operations = Execution::read(&bytes).unwrap().operations;
        assert!(operations.iter().map(|each| (each.trx_in_block, each.op_in_trx)).eq(positions));
    }
}
