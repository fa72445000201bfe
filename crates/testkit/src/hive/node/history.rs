//! `account_history_api`.

use super::View;
use super::rpc::{Failure, Params, check};
use crate::hive::value::{time_text, write_integer, write_joined};
use crate::hive::{Applied, Block, kind};

const MOST_BLOCKS: u32 = 2_000;
const MOST_OPERATIONS: i64 = 150_000;

struct Entry<'a> {
    block: &'a Block,
    operation: &'a Applied,
    /// The node's own, which is not HAF's.
    id: u64,
}

impl Entry<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend(&self.operation.entry);
        write_integer(self.id, out);
        out.push(b'}');
    }
}

impl View {
    pub(super) fn virtual_ops(&self, params: &Params, out: &mut Vec<u8>) -> Result<(), Failure> {
        let (begin, end) =
            (params.block_number("block_range_begin")?, params.block_number("block_range_end")?);
        let limit = params.number("limit")?.map_or(MOST_OPERATIONS, u64::cast_signed);
        let cursor = params.number("operation_begin")?.unwrap_or(0);
        let filter = params.number("filter")?.unwrap_or(u64::MAX);
        let (last, grouped) = (self.last_reported(params)?, params.flag("group_by_block")?);
        check(end > begin, "blockRangeEnd > blockRangeBegin: Block range must be upward")?;
        check(end - begin <= MOST_BLOCKS, "Block range distance must be less than or equal to 2000")?;
        check(limit > 0, &format!("limit > 0: limit of {limit} is lesser or equal 0"))?;
        check(limit <= MOST_OPERATIONS, &format!("limit of {limit} is greater than the maximum allowed"))?;

        let from = |first: u32| {
            (first..=last)
                .flat_map(|number| self.entries(number))
                .filter(|entry| entry.operation.is_virtual())
        };
        let mut wanted = from(begin).take_while(|entry| entry.block.number < end).filter(|entry| {
            entry.id >= cursor && filter >> (entry.operation.kind - kind::FIRST_VIRTUAL) & 1 == 1
        });
        let page: Vec<Entry> = wanted.by_ref().take(self.most_operations.min(limit as usize)).collect();
        let (next_block, next_operation) = match wanted.next() {
            Some(Entry { block, id, .. }) => {
                let starts_block = page.last().is_some_and(|entry| entry.block.number < block.number);
                (block.number, if starts_block && block.number > self.irreversible { 0 } else { id })
            }
            None => (from(end).next().map_or(0, |entry| entry.block.number), 0),
        };

        let (listed, in_groups) = page.split_at(if grouped { 0 } else { page.len() });
        out.reserve(page.iter().map(|entry| entry.operation.entry.len() + 24).sum::<usize>() + 200);
        out.extend(br#"{"ops":"#);
        write_joined(*b"[]", listed, out, Entry::write);
        out.extend(br#","ops_by_block":"#);
        let groups = in_groups.chunk_by(|one, next| one.block.number == next.block.number);
        write_joined(*b"[]", groups, out, |group, out| self.write_group(group, out));
        out.extend(format!(r#","next_block_range_begin":{next_block},"next_operation_begin":"#).as_bytes());
        write_integer(next_operation, out);
        out.push(b'}');
        Ok(())
    }

    pub(super) fn ops_in_block(&self, params: &Params, out: &mut Vec<u8>) -> Result<(), Failure> {
        let (number, only_virtual) = (params.block_number("block_num")?, params.flag("only_virtual")?);
        let is_reported = number <= self.last_reported(params)?;
        let wanted = |entry: &Entry| is_reported && (entry.operation.is_virtual() || !only_virtual);
        let mut entries: Vec<Entry> = self.entries(number).filter(wanted).collect();
        entries
            .sort_by_key(|entry| (entry.operation.trx_in_block.cast_unsigned(), entry.operation.op_in_trx));
        out.extend(br#"{"ops":"#);
        write_joined(*b"[]", entries, out, |entry, out| Entry { id: 0, ..entry }.write(out));
        out.push(b'}');
        Ok(())
    }

    fn last_reported(&self, params: &Params) -> Result<u32, Failure> {
        Ok(if params.flag("include_reversible")? { self.head() } else { self.irreversible })
    }

    fn entries(&self, number: u32) -> impl Iterator<Item = Entry<'_>> {
        let entries = self.block(number).into_iter().flat_map(|block| {
            let ids = u64::from(block.number) << 32..;
            let is_reversible = block.number > self.irreversible.max(1);
            block.operations.iter().zip(ids).map(move |(operation, id)| {
                // hived's ids in a reversible block name no block.
                let in_block =
                    u64::from(operation.trx_in_block.cast_unsigned()) << 32 | u64::from(operation.op_in_trx);
                Entry { block, operation, id: if is_reversible { in_block } else { id } }
            })
        });
        entries.filter(|entry| !(self.omits)(entry.block, entry.operation))
    }

    fn write_group(&self, group: &[Entry], out: &mut Vec<u8>) {
        let Block { number, time, .. } = *group[0].block;
        let (irreversible, time) = (number <= self.irreversible, time_text(time));
        let head = format!(r#"{{"block":{number},"irreversible":{irreversible},"timestamp":"{time}","ops":"#);
        out.extend(head.as_bytes());
        write_joined(*b"[]", group, out, Entry::write);
        out.push(b'}');
    }
}
