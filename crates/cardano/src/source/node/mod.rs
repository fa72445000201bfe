//! A running node, over its local socket or as a peer.
//!
//! A node speaks Ouroboros's mini-protocols, which [`wire`] multiplexes on one stream. After the [`handshake`],
//! [`chain_sync`] finds a block that both sides have, and then tells of each block after it and of each rollback.
//! The local socket sends whole blocks that way. A peer sends only headers: for example, it announces 100, and
//! [`peer`] then asks for that range by block-fetch.
//!
//! A peer may be a stranger. So a body reaches the engine only if it matches the header that was announced, and each
//! message and each wait has a limit.

mod chain_sync;
mod handshake;
mod local;
mod peer;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use chainsink_engine::{Feed, Header, Node, Point, Stop, Unusable, WithHint, check_stop, until_stopped};

use self::chain_sync::ChainSync;
use self::local::LocalFeed;
use self::peer::PeerFeed;
use self::wire::{Protocol, Wire};
use crate::block::{self, Era};
use crate::cbor::Reader;
use crate::config::Genesis;
use crate::hash::Hash32;

const GREETING_TIMEOUT: Duration = Duration::from_secs(20);
/// The specification's limits on waiting for an answer, and for a new block at the tip.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const NEW_BLOCK_TIMEOUT: Duration = Duration::from_secs(911);

#[derive(Clone)]
pub enum Endpoint {
    Socket(PathBuf),
    /// `HOST:PORT`
    Peer(String),
}

pub struct Remote {
    pub endpoint: Endpoint,
    pub network: Arc<Network>,
}

/// What identifies the network, against which a node and its blocks are checked.
pub struct Network {
    magic: u32,
    genesis_hash: Hash32,
    byron_epoch_slots: u64,
    /// Hashes by height.
    checkpoints: HashMap<u64, Hash32>,
}

impl Network {
    /// The user's own node has checked its chain against the checkpoints, so only peers cannot do without their file.
    pub fn new(genesis: &Genesis, endpoints: &[Endpoint]) -> Result<Self> {
        let byron = &genesis.byron;
        let has_peer = endpoints.iter().any(|endpoint| matches!(endpoint, Endpoint::Peer(_)));
        let checkpoints = match genesis.read_checkpoints() {
            Err(error) if !has_peer => {
                tracing::warn!("the checkpoints are left to the node: {}", error.root_cause());
                HashMap::new()
            }
            checkpoints => checkpoints?,
        };
        Ok(Self {
            magic: byron.magic,
            genesis_hash: byron.hash,
            byron_epoch_slots: byron.epoch_slots,
            checkpoints,
        })
    }

    fn header_of_block(&self, block: &[u8]) -> Result<Header> {
        let reader = &mut Reader::new(block);
        let (_, era_tag, _) = (reader.array()?, reader.u64()?, reader.array()?);
        self.header(era_tag, reader)
    }

    /// Chain-sync numbers eras from Byron as 0, and gives Byron's headers their block's kind and size.
    fn announced_header(&self, reader: &mut Reader<'_>) -> Result<Header> {
        let era_tag = match (reader.array()?, reader.u64()?).1 {
            0 => (reader.array()?, reader.record(|reader| Ok((reader.u64()?, reader.skip()?).0))?).1,
            era => era.saturating_add(1),
        };
        Era::of_tag(era_tag).context(Unusable)?;
        self.header(era_tag, &mut Reader::new(reader.embedded()?))
    }

    fn header(&self, era_tag: u64, reader: &mut Reader<'_>) -> Result<Header> {
        let era = Era::of_tag(era_tag).context(Unusable)?;
        let is_boundary = era_tag == 0;
        let Header { point, parent } = block::header(reader, era, is_boundary, self.byron_epoch_slots)
            .context("it sent a header that cannot be decoded")?;
        if !is_boundary && self.checkpoints.get(&point.height).is_some_and(|hash| *hash != point.hash) {
            let error = anyhow!("its {point} contradicts the config's checkpoint").context(Unusable);
            return Err(error).hint("it is on a chain that the network has rejected; use another node");
        }
        Ok(Header { point, parent: parent.filter(|parent| *parent != self.genesis_hash) })
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.endpoint {
            Endpoint::Socket(path) => write!(f, "the node at {}", path.display()),
            Endpoint::Peer(address) => write!(f, "the peer {address}"),
        }
    }
}

impl Node for Remote {
    fn connect(&self, known: &[Option<Point>], stop: &Stop) -> Result<Box<dyn Feed>> {
        let endpoint = self.endpoint.clone();
        let (mut wire, protocol) = until_stopped(stop, move || {
            Ok(match endpoint {
                Endpoint::Socket(path) => (Wire::over_socket(&path)?, Protocol::LOCAL_BLOCKS),
                Endpoint::Peer(address) => (Wire::over_tcp(&address)?, Protocol::HEADERS),
            })
        })?;
        handshake::run(&mut wire, self.is_trusted(), self.network.magic, stop)?;
        let sync = ChainSync::start(&mut wire, protocol, &samples(known), stop)?;
        let network = self.network.clone();
        Ok(match self.endpoint {
            Endpoint::Socket(_) => {
                Box::new(LocalFeed { wire, sync, network, block: Vec::new(), waited: Duration::ZERO })
            }
            Endpoint::Peer(_) => Box::new(PeerFeed::new(wire, sync, network)),
        })
    }

    fn is_trusted(&self) -> bool {
        matches!(self.endpoint, Endpoint::Socket(_))
    }
}

/// Picks the points to offer for an intersection: the newest, then ever further apart, down to the oldest.
fn samples(known: &[Option<Point>]) -> Vec<Option<Point>> {
    let last = known.len().saturating_sub(1);
    let depths =
        std::iter::successors(Some(0), |&depth| (depth < last).then(|| last.min(depth + 1 + depth / 4)));
    depths.filter_map(|depth| known.get(depth).copied()).collect()
}

fn check_patience(waited: Duration, at_tip: bool) -> Result<()> {
    let limit = if at_tip { NEW_BLOCK_TIMEOUT } else { ANSWER_TIMEOUT };
    ensure!(waited < limit, "it has sent no block for {} seconds", limit.as_secs());
    Ok(())
}

/// Sends a message and waits for its answer.
fn ask(wire: &mut Wire, protocol: Protocol, message: &[u8], stop: &Stop) -> Result<Vec<u8>> {
    wire.send(protocol, message)?;
    let began = Instant::now();
    loop {
        if let Some(reply) = wire.take(protocol)? {
            return Ok(reply.to_vec());
        }
        check_stop(stop)?;
        ensure!(began.elapsed() < GREETING_TIMEOUT, "it does not answer");
        wire.receive()?;
    }
}
