//! What a client may send, after ouroboros-network's CDDL files and its network specification.
//!
//! Segment sizes and pipelining depths are those that the reference client keeps to. A node sizes its
//! ingress buffers for them, so a client within them overruns none.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use minicbor::Decoder;

pub const SEGMENT_BYTES: usize = 12_288;

#[derive(Clone, Copy, PartialEq)]
pub enum Suite {
    NodeToNode,
    NodeToClient,
}

pub struct Protocol {
    pub name: &'static str,
    pub number: u16,
    pub message_bytes: usize,
    pub may_span_segments: bool,
    /// How many of the requests with label 0 may be unanswered. No other message can be pipelined.
    depth: usize,
    /// Each message of a client: its label, and what follows that.
    messages: &'static [(u64, &'static [Field])],
}

#[derive(Clone, Copy)]
enum Field {
    Point,
    Points,
    Cookie,
    /// Its entries depend on the suite: see [`proposals`].
    VersionTable,
}

pub const HANDSHAKE: Protocol = Protocol {
    name: "handshake",
    number: 0,
    message_bytes: 5_760,
    may_span_segments: false,
    depth: 1,
    messages: &[(0, &[Field::VersionTable])],
};

const CHAIN_SYNC: Protocol = Protocol {
    name: "chain-sync",
    number: 2,
    message_bytes: 65_535,
    may_span_segments: true,
    depth: 300,
    messages: &[(0, &[]), (4, &[Field::Points]), (7, &[])],
};

const LOCAL_CHAIN_SYNC: Protocol = Protocol {
    name: "local chain-sync",
    number: 5,
    message_bytes: usize::MAX,
    depth: usize::MAX,
    ..CHAIN_SYNC
};

pub const BLOCK_FETCH: Protocol = Protocol {
    name: "block-fetch",
    number: 3,
    message_bytes: 65_535,
    may_span_segments: true,
    depth: 100,
    messages: &[(0, &[Field::Point, Field::Point]), (1, &[])],
};

pub const KEEP_ALIVE: Protocol = Protocol {
    name: "keep-alive",
    number: 8,
    // The ingress buffer is smaller than the limit on a message.
    message_bytes: 1_408,
    may_span_segments: true,
    depth: 1,
    messages: &[(0, &[Field::Cookie]), (2, &[])],
};

/// What runs after the handshake.
pub fn served(suite: Suite) -> &'static [&'static Protocol] {
    match suite {
        Suite::NodeToNode => &[&CHAIN_SYNC, &BLOCK_FETCH, &KEEP_ALIVE],
        Suite::NodeToClient => &[&LOCAL_CHAIN_SYNC],
    }
}

/// The versions that a stock node speaks.
pub fn versions(suite: Suite) -> RangeInclusive<u64> {
    match suite {
        Suite::NodeToNode => 14..=15,
        Suite::NodeToClient => 32_784..=32_791,
    }
}

/// In the CDDL, but off in a stock node.
const EXPERIMENTAL_VERSION: u64 = 16;

impl Protocol {
    /// Checks one whole CBOR item, which arrived while `unanswered` requests were waiting.
    pub fn check(&self, message: &[u8], unanswered: usize) -> Result<()> {
        ensure!(message.len() <= self.message_bytes, "a message of over {} bytes", self.message_bytes);
        let mut decoder = Decoder::new(message);
        let (length, label) = (definite(decoder.array()?)?, decoder.u64()?);
        let Some((_, fields)) = self.messages.iter().find(|(known, _)| *known == label) else {
            bail!("message {label} is not a client's to send");
        };
        ensure!(length == 1 + fields.len() as u64, "message {label} has {length} items");
        fields.iter().try_for_each(|field| field.check(&mut decoder))?;
        ensure!(label == 0 || unanswered == 0, "message {label} while the server has agency");
        ensure!(unanswered < self.depth, "more than {} requests in flight", self.depth);
        Ok(())
    }
}

impl Field {
    fn check(self, decoder: &mut Decoder) -> Result<()> {
        match self {
            Field::Point => match definite(decoder.array()?)? {
                0 => {}
                2 => {
                    decoder.u64()?;
                    ensure!(decoder.bytes()?.len() == 32, "a point's hash is not of 32 bytes");
                }
                length => bail!("a point has {length} items"),
            },
            Field::Points => {
                (0..definite(decoder.array()?)?).try_for_each(|_| Field::Point.check(decoder))?
            }
            Field::Cookie => drop(decoder.u16()?),
            Field::VersionTable => drop(definite(decoder.map()?)?),
        }
        Ok(())
    }
}

pub struct Proposal {
    pub version: u64,
    pub magic: u32,
    pub initiator_only: bool,
    pub is_query: bool,
}

/// The entries of a client's first message.
pub fn proposals(message: &[u8], suite: Suite) -> Result<Vec<Proposal>> {
    let mut decoder = Decoder::new(message);
    decoder.array()?;
    decoder.skip()?;
    let is_peer = suite == Suite::NodeToNode;
    let mut proposals = Vec::<Proposal>::new();
    for _ in 0..definite(decoder.map()?)? {
        let version = decoder.u64()?;
        let is_experimental = is_peer && version == EXPERIMENTAL_VERSION;
        ensure!(versions(suite).contains(&version) || is_experimental, "unknown version {version}");
        ensure!(proposals.last().is_none_or(|last| last.version < version), "versions out of order");
        let items = if is_peer { 4 + u64::from(is_experimental) } else { 2 };
        ensure!(decoder.array()? == Some(items), "the data of version {version} is not {items} items");
        let magic = decoder.u32()?;
        let initiator_only = is_peer && decoder.bool()?;
        ensure!(!is_peer || decoder.u8()? <= 1, "peer sharing is neither 0 nor 1");
        let is_query = decoder.bool()?;
        if is_experimental {
            decoder.bool()?;
        }
        proposals.push(Proposal { version, magic, initiator_only, is_query });
    }
    Ok(proposals)
}

fn definite(length: Option<u64>) -> Result<u64> {
    length.context("an indefinite length")
}
