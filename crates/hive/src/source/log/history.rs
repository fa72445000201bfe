//! A block log as the engine's history, with virtual operations from a node.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chainsink_engine::{
    Backlog, History, LiveSink, Located, Point, RawBlocks, Source, Stop, check_stop, refuse,
};
use parking_lot::Mutex;
use tracing::warn;

use super::BlockLog;
use super::part::LogPart;
use crate::execution;
use crate::protocol::Reader;
use crate::protocol::block::Header;
use crate::source::DEEPEST_FORK;
use crate::source::api::{Api, HistoryOrders, Order};

const MISSING: &str =
    "restore the missing part of the log, or leave out --block-log and take blocks from --api";
const PATIENCE: Duration = Duration::from_millis(200);

pub struct LogHistory {
    log: Arc<BlockLog>,
    api: Option<Api>,
    /// A block that the load must reach.
    first_block: Option<u32>,
    /// The last tip that was found, and where its record starts: without artifacts, that takes long.
    found: Mutex<Option<(Point, u64)>>,
}

impl LogHistory {
    pub fn new(log: BlockLog, api: Option<Api>) -> Self {
        Self { log: Arc::new(log), api, first_block: None, found: Mutex::default() }
    }

    /// Refuses a load from the log alone that would end before `--first-block`, and so store no block.
    pub fn reaching(self, first_block: Option<u32>) -> Self {
        Self { first_block, ..self }
    }

    fn check_first_block(&self, height: u32) -> Result<()> {
        let Some(first_block) = self.first_block.filter(|&first| first > height && self.api.is_none()) else {
            return Ok(());
        };
        let last = self.log.last_number()?;
        if first_block > last {
            refuse!(
                "--first-block {first_block} is past the log's last block, {last}";
                "give a lower --first-block, or pass --api for the later blocks"
            );
        }
        Ok(())
    }

    fn starting(&self, ordinal: usize, part: LogPart, next: u32) -> Result<Located> {
        let later = self.log.files[ordinal + 1..].iter().map(|(_, path)| Ok(path.metadata()?.len()));
        let bytes = part.end - part.at + later.sum::<Result<u64>>()?;
        let blocks = LogBlocks { log: self.log.clone(), ordinal, part, next };
        let source: Box<dyn Source> = match self.api.as_ref().filter(|api| api.gives_virtual_ops()) {
            Some(api) => Box::new(WithVirtualOps { blocks, nodes: HistoryOrders::new(api), failure: None }),
            None => Box::new(blocks),
        };
        Ok(Located::Found { source, bytes })
    }
}

impl History for LogHistory {
    fn after(&self, tip: Option<&Point>) -> Result<Located> {
        let (files, height) = (&self.log.files, tip.map_or(0, |tip| tip.height as u32));
        self.check_first_block(height)?;
        let ordinal = files.iter().rposition(|(first, _)| *first <= height);
        let Some((ordinal, tip)) = ordinal.zip(tip) else {
            return match files[0].0 {
                first if first == height + 1 => self.starting(0, self.log.part(0)?, first),
                _ if self.api.is_some() => Ok(Located::Behind),
                first => {
                    refuse!("the log starts at block {first}, but block {} is needed", height + 1; "{MISSING}")
                }
            };
        };
        let mut part = self.log.part(ordinal)?;
        let last = part.last_number()?;
        match files.get(ordinal + 1) {
            _ if height <= last => {}
            None => return Ok(Located::Behind),
            Some((first, _)) if *first == height + 1 => return self.starting(ordinal, part, *first),
            Some((first, _)) => {
                refuse!("the log lacks the blocks from {} to {}", last + 1, first - 1; "{MISSING}")
            }
        }
        match self.found.lock().filter(|(found, _)| found == tip) {
            Some((_, start)) => part.at = start,
            None => part.seek(height, files[ordinal].0, last)?,
        }
        *self.found.lock() = Some((*tip, part.at));
        if part.next_header(|header| header.link())?.point != *tip {
            return Ok(Located::Forked);
        }
        self.starting(ordinal, part, height + 1)
    }

    fn is_stored(&self, sink: &dyn LiveSink, tip: &Point) -> Result<Option<bool>> {
        let mut part = self.log.part(self.log.files.len() - 1)?;
        let (number, id) = part.last_header(|header| (header.number, header.id()))?;
        let mut is_stored = None;
        sink.read(&format!("SELECT hash FROM hafd.blocks WHERE num = {number}"), &mut |stored| {
            is_stored = Some(stored == id);
            Ok(())
        })?;
        if is_stored.is_none() {
            warn!(
                "the log adds nothing: it lacks {tip}, and its last block, {number}, is not among those kept"
            );
        }
        Ok(is_stored)
    }

    fn finality(&self) -> u64 {
        DEEPEST_FORK
    }

    fn backlog(&self, tip: Option<Point>) -> Result<Backlog> {
        let stored = tip.map_or(0, |tip| tip.height);
        // A log with a damaged end is loaded as far as it goes, and the load reports the damage.
        let last = self.log.last_number().map_or(0, u64::from);
        Ok(Backlog::Blocks { ahead: last.saturating_sub(stored), stored })
    }
}

struct LogBlocks {
    log: Arc<BlockLog>,
    ordinal: usize,
    part: LogPart,
    /// The number of the block that is due.
    next: u32,
}

impl LogBlocks {
    /// Appends the next block, and returns the size of its record. `None` at the end.
    fn append(&mut self, out: &mut Vec<u8>) -> Result<Option<usize>> {
        while self.part.at >= self.part.end {
            let Some((first, path)) = self.log.files.get(self.ordinal + 1) else { return Ok(None) };
            if *first != self.next {
                refuse!(
                    "block {} is due, but {} starts at block {first}", self.next, path.display();
                    "{MISSING}"
                );
            }
            self.ordinal += 1;
            self.part = self.log.part(self.ordinal)?;
        }
        let (start, due) = (self.part.at, self.next);
        self.part.next(|block| {
            let number = Header::read(&mut Reader::new(block))?.number;
            anyhow::ensure!(number == due, "it is block {number}, not {due}");
            execution::begin(block, out);
            Ok(())
        })?;
        self.next += 1;
        Ok(Some((self.part.at - start) as usize))
    }
}

impl Source for LogBlocks {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, _: &Stop) -> Result<()> {
        while blocks.bytes.len() < bytes
            && let Some(stored) = self.append(&mut blocks.bytes)?
        {
            blocks.ends.push(blocks.bytes.len());
            *blocks.source_bytes.get_or_insert(0) += stored;
            blocks.final_height = Some((self.next - 1).into());
        }
        Ok(())
    }
}

/// The blocks, each with its virtual operations.
struct WithVirtualOps {
    blocks: LogBlocks,
    nodes: HistoryOrders,
    /// What is wrong with the log after the blocks that are on order.
    failure: Option<anyhow::Error>,
}

impl WithVirtualOps {
    fn place_orders(&mut self) -> Result<()> {
        while self.failure.is_none()
            && let Some((count, most_bytes)) = self.nodes.orders.room()
        {
            let (mut order, mut bytes) = (Order { first: self.blocks.next, ..Order::default() }, 0);
            while order.count < count && bytes < most_bytes {
                let mut block = Vec::new();
                let stored = match self.blocks.append(&mut block) {
                    Ok(Some(stored)) => stored,
                    Ok(None) => break,
                    Err(error) => {
                        self.failure = Some(error);
                        break;
                    }
                };
                (order.count, bytes) = (order.count + 1, bytes + block.len());
                order.blocks.push((block, stored));
            }
            if order.count == 0 {
                break;
            }
            self.nodes.orders.place(order)?;
        }
        Ok(())
    }
}

impl Source for WithVirtualOps {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        while blocks.bytes.len() < bytes {
            check_stop(stop)?;
            self.place_orders()?;
            if self.nodes.orders.is_empty() {
                let Some(error) = self.failure.take() else { break };
                return Err(error);
            }
            let Some((block, stored)) = self.nodes.next(PATIENCE)? else {
                blocks.flush = true;
                break;
            };
            blocks.final_height = Some(Header::read(&mut execution::block_of(&block)?)?.number.into());
            *blocks.source_bytes.get_or_insert(0) += stored;
            blocks.push(&block);
        }
        Ok(())
    }
}
