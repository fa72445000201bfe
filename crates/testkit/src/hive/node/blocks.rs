//! `block_api` and `database_api`.

use serde_json::{Map, Value as Json};

use super::View;
use super::rpc::{Failure, Params, check};
use crate::hive::Symbol::{Hbd, Hive, Vests};
use crate::hive::Value::{Asset, Fixed, Record, Time, U16, U32};
use crate::hive::value::write_joined;

const MOST_BLOCKS: usize = 1_000;
const HEADER: [&str; 5] = ["previous", "timestamp", "witness", "transaction_merkle_root", "extensions"];

impl View {
    /// The fields that a reader of blocks has a use for. The supplies grow with the head.
    pub(super) fn properties(&self, out: &mut Vec<u8>) -> Result<(), Failure> {
        let (head, supply) = (self.block(self.head()), 1_000_000 + 1_000 * i64::from(self.head()));
        let fields = vec![
            ("id", U32(0)),
            ("head_block_number", U32(self.head())),
            ("head_block_id", Fixed(head.map_or([0; 20], |block| block.id).into())),
            ("time", Time(head.map_or(0, |block| block.time))),
            ("current_witness", head.map_or("initminer", |block| &block.witness).into()),
            ("virtual_supply", Asset(supply, Hive)),
            ("current_supply", Asset(supply, Hive)),
            ("init_hbd_supply", Asset(0, Hbd)),
            ("current_hbd_supply", Asset(0, Hbd)),
            ("total_vesting_fund_hive", Asset(supply / 2, Hive)),
            ("total_vesting_shares", Asset(supply * 500, Vests)),
            ("total_reward_fund_hive", Asset(0, Hive)),
            ("hbd_interest_rate", U16(1_000)),
            ("maximum_block_size", U32(65_536)),
            ("last_irreversible_block_num", U32(self.irreversible)),
            ("dhf_interval_ledger", Asset(0, Hbd)),
        ];
        out.extend(Record(fields).json());
        Ok(())
    }

    pub(super) fn block_range(&self, params: &Params, out: &mut Vec<u8>) -> Result<(), Failure> {
        let (start, count) = (params.block_number("starting_block_num")?, params.block_number("count")?);
        check(start > 0, "starting_block_num > 0: Invalid starting block number")?;
        let rest = self.blocks.get(start as usize - 1..).unwrap_or_default();
        let count = rest.len().min(count as usize);
        check(count <= MOST_BLOCKS, "count <= 1000: You can only ask for 1000 blocks at a time")?;
        let blocks = &rest[..count.min(self.most_blocks)];
        out.reserve(blocks.iter().map(|block| block.json.len() + 1).sum::<usize>() + 100);
        out.extend(br#"{"blocks":"#);
        write_joined(*b"[]", blocks, out, |block, out| out.extend(&block.json));
        out.push(b'}');
        Ok(())
    }

    pub(super) fn one_block(&self, params: &Params, out: &mut Vec<u8>) -> Result<(), Failure> {
        write_joined(*b"{}", self.block(params.block_number("block_num")?), out, |block, out| {
            out.extend(br#""block":"#);
            out.extend(&block.json);
        });
        Ok(())
    }

    pub(super) fn header(&self, params: &Params, out: &mut Vec<u8>) -> Result<(), Failure> {
        write_joined(*b"{}", self.block(params.block_number("block_num")?), out, |block, out| {
            let mut fields: Map<String, Json> =
                serde_json::from_str(&String::from_utf8_lossy(&block.json)).expect("a block is JSON");
            fields.retain(|name, _| HEADER.contains(&name.as_str()));
            out.extend(format!(r#""header":{}"#, Json::Object(fields)).as_bytes());
        });
        Ok(())
    }
}
