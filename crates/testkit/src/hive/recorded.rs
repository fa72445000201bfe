//! Replies that a mainnet node gave, from the shared data beside the project.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::sync::Arc;

use flate2::read::GzDecoder;
use serde_json::{Deserializer, Value as Json};

use super::{Block, kind};
use crate::outside::shared;

/// The virtual operations of the first blocks that the generator does not make.
const OTHER_KINDS: [(&str, u8); 1] = [("system_warning_operation", 82)];

/// Hive's shared data. If it is absent, says that the test is skipped.
pub fn folder() -> Option<PathBuf> {
    shared("data/hive")
}

/// The lines of a `.jsonl.gz` file in the shared data.
pub fn lines(name: &str) -> Option<Vec<Json>> {
    let text = BufReader::new(GzDecoder::new(File::open(folder()?.join(name)).expect(name)));
    Some(Deserializer::from_reader(text).into_iter().map(|line| line.expect(name)).collect())
}

/// The recorded calls of a method, each with its `name`, its `params`, and a `result` or an `error`.
pub fn calls(method: &str) -> Option<Vec<Json>> {
    lines(&format!("mainnet-rpc/{method}.jsonl.gz"))
}

/// Mainnet's blocks 1 to 1,000, for a mock node to serve. They have their JSON, but no bytes and no accounts.
pub fn mainnet() -> Option<Vec<Arc<Block>>> {
    let result = |method, name: &str| {
        Some(calls(method)?.into_iter().find(|call| call["name"] == name).expect(name)["result"].take())
    };
    let blocks = result("block_api.get_block_range", "one")?;
    let mut blocks: Vec<Block> = (1..).zip(blocks["blocks"].as_array()?).map(block).collect();
    for entry in result("account_history_api.enum_virtual_ops", "limit")?["ops"].as_array()? {
        let number = |field: &str| entry[field].as_u64().expect(field) as u32;
        let Some(block) = blocks.get_mut(number("block") as usize - 1) else { break };
        let mut kinds = kind::ALL.iter().map(|kind| (kind.name, kind.id)).chain(OTHER_KINDS);
        let (_, kind) = kinds.find(|(name, _)| entry["op"]["type"] == *name).expect("a known type");
        let json = entry["op"].to_string();
        block.report(kind, number("trx_in_block").cast_signed(), number("op_in_trx"), json.as_bytes());
    }
    Some(blocks.into_iter().map(Arc::new).collect())
}

fn block((number, json): (u32, &Json)) -> Block {
    let text = |field: &str| json[field].as_str().expect(field);
    let id = |field| hex::FromHex::from_hex(text(field)).expect(field);
    let time: jiff::Timestamp = format!("{}Z", text("timestamp")).parse().expect("a time");
    Block {
        number,
        id: id("block_id"),
        previous: id("previous"),
        time: time.as_second() as u32,
        witness: text("witness").to_owned(),
        json: json.to_string().into_bytes(),
        ..Block::default()
    }
}
