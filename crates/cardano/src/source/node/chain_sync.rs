//! The chain-sync protocol, with requests pipelined. From a peer it brings headers, and locally whole blocks.

use anyhow::{Context, Result, bail};
use chainsink_engine::{Hash, Point, Stop};

use super::ask;
use super::wire::{Protocol, Wire};
use crate::cbor::{self, EncodeError, Encoder, Reader};

const REQUEST_NEXT: [u8; 2] = [0x81, 0];
const AWAIT_REPLY: u8 = 1;
const ROLL_FORWARD: u8 = 2;
const ROLL_BACKWARD: u8 = 3;
const FIND_INTERSECT: u8 = 4;
const INTERSECT_FOUND: u8 = 5;
const INTERSECT_NOT_FOUND: u8 = 6;

/// A node itself keeps up to 300 requests open.
const MAX_OPEN_REQUESTS: u64 = 200;
const SLOTS_FOR_A_BLOCK: u64 = 20;

pub struct ChainSync {
    protocol: Protocol,
    /// Whether the node has any of our points.
    pub intersects: bool,
    tip: Tip,
    /// The last block that the node told of, or else the one that we started from.
    pub last: Option<Point>,
    /// Whether `last` is still on the node's chain.
    has_last: bool,
    open_requests: u64,
    /// The node has said that it has nothing more for now.
    pub is_idle: bool,
}

#[derive(Clone, Copy)]
struct Tip {
    slot: u64,
    height: u64,
}

pub enum Reply<'a> {
    /// A reader at the header or block.
    Forward(Reader<'a>),
    /// A rollback to the block with this hash, or to genesis.
    Backward(Option<Hash>),
    Idle,
}

pub fn write_point<'e>(out: &'e mut Encoder, point: Option<&Point>) -> Result<&'e mut Encoder, EncodeError> {
    match point {
        Some(point) => out.array(2)?.u64(point.slot)?.bytes(&point.hash),
        None => out.array(0),
    }
}

fn read_point(reader: &mut Reader<'_>) -> cbor::Result<Option<(u64, Hash)>> {
    let length = reader.array()?;
    let point = if reader.has_more(length, 0) { Some((reader.u64()?, *reader.fixed()?)) } else { None };
    reader.close(length).map(|()| point)
}

fn read_tip(reader: &mut Reader<'_>) -> cbor::Result<Tip> {
    reader.record(|reader| {
        Ok(Tip { slot: read_point(reader)?.map_or(0, |(slot, _)| slot), height: reader.u64()? })
    })
}

impl ChainSync {
    pub fn start(wire: &mut Wire, protocol: Protocol, known: &[Option<Point>], stop: &Stop) -> Result<Self> {
        let sync = Self::intersect(wire, protocol, known, stop)?;
        // Dolos, known by the height 0 of its tip, skips the block after the common one.
        match known.iter().position(|point| sync.intersects && sync.tip.height == 0 && *point == sync.last) {
            Some(common) if common + 1 < known.len() => {
                Self::intersect(wire, protocol, &known[common + 1..], stop)
            }
            _ => Ok(sync),
        }
    }

    fn intersect(wire: &mut Wire, protocol: Protocol, known: &[Option<Point>], stop: &Stop) -> Result<Self> {
        let request = cbor::encode(|out| {
            let out = out.array(2)?.u8(FIND_INTERSECT)?.array(known.len() as u64)?;
            known.iter().try_fold(out, |out, point| write_point(out, point.as_ref()))
        });
        let reply = ask(wire, protocol, &request, stop)?;
        let reply = &mut Reader::new(&reply);
        let found = match reply.array().and_then(|_| reply.u8())? {
            INTERSECT_FOUND => Some(read_point(reply)?.map(|(_, hash)| hash)),
            INTERSECT_NOT_FOUND => None,
            _ => bail!("it gave an unknown answer when asked for a common block"),
        };
        let last =
            known.iter().flatten().find(|point| found.is_none_or(|hash| hash == Some(point.hash))).copied();
        Ok(Self {
            protocol,
            intersects: found.is_some(),
            tip: read_tip(reply)?,
            last,
            has_last: false,
            open_requests: 0,
            is_idle: false,
        })
    }

    /// Dolos gives its tip the height 0, and then the height is estimated from the slots up to the tip.
    pub fn node_height(&self) -> u64 {
        let (height, slot) = self.last.map_or((0, 0), |last| (last.height, last.slot));
        match self.tip {
            Tip { height: 0, slot: tip } if tip >= slot => {
                height.saturating_add((tip - slot).div_ceil(SLOTS_FOR_A_BLOCK))
            }
            // A node announces a block before it has validated it and made it its tip.
            tip if self.has_last => tip.height.max(height),
            tip => tip.height,
        }
    }

    /// Keeps as many requests open as the node has blocks for, within `room`.
    pub fn request(&mut self, wire: &mut Wire, room: u64) -> Result<()> {
        let wanted = self
            .node_height()
            .saturating_sub(self.last.map_or(0, |last| last.height))
            .clamp(1, MAX_OPEN_REQUESTS)
            .min(room);
        if self.open_requests <= wanted / 2 && wanted > 0 {
            wire.send(self.protocol, &REQUEST_NEXT.repeat((wanted - self.open_requests) as usize))?;
            self.open_requests = wanted;
        }
        Ok(())
    }

    pub fn take<'w>(&mut self, wire: &'w mut Wire) -> Result<Option<Reply<'w>>> {
        let Some(message) = wire.take(self.protocol)? else { return Ok(None) };
        let mut reader = Reader::new(message);
        let still_open = self.open_requests.checked_sub(1).context("it spoke out of turn")?;
        let reply = match reader.array().and_then(|_| reader.u8())? {
            AWAIT_REPLY if !std::mem::replace(&mut self.is_idle, true) => return Ok(Some(Reply::Idle)),
            ROLL_FORWARD => Reply::Forward(Reader::new(reader.raw()?)),
            ROLL_BACKWARD => Reply::Backward(read_point(&mut reader)?.map(|(_, hash)| hash)),
            _ => bail!("it sent an unexpected chain-sync message"),
        };
        (self.tip, self.open_requests, self.is_idle) = (read_tip(&mut reader)?, still_open, false);
        self.has_last = matches!(reply, Reply::Forward(_));
        Ok(Some(reply))
    }
}
