//! A stand-in for cardano-node, on pallas's multiplexer and messages.
//!
//! It serves one chain to any number of clients: node-to-node on a loopback port, and node-to-client on a
//! Unix socket. pallas accepts more than a node does, so what clients send is also checked, byte by byte,
//! against the CDDL and the limits of ouroboros-network. Timeouts are not enforced.

mod block_fetch;
mod chain;
mod chain_sync;
mod channel;
mod connection;
mod handshake;
mod immutable;
mod server;
mod spec;
mod stored;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cardano::{Block, Hash32, Tip};
use chain::ServedChain;
pub use immutable::read_blocks;
use server::Server;
use stored::Stored;

/// Every method has taken effect when it returns. The node stops when it is dropped.
pub struct MockNode {
    state: Arc<State>,
    server: Mutex<Server>,
}

/// What clients have made the node do since it was created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// Accepted or refused.
    pub handshakes: u64,
    /// How often a client was told to wait at the tip.
    pub awaits: u64,
    /// Whole blocks sent, by either protocol.
    pub blocks: u64,
    /// Block-fetch requests.
    pub ranges: u64,
    /// The most requests of one mini-protocol that were seen unanswered at once.
    pub deepest_pipeline: usize,
}

struct State {
    chain: watch::Sender<ServedChain>,
    magic: Mutex<u32>,
    spoiled: Mutex<Option<Hash32>>,
    activity: Mutex<Activity>,
    violations: Mutex<Vec<String>>,
}

impl MockNode {
    /// Starts a node whose chain is `blocks`.
    pub fn new(magic: u32, blocks: &[Block]) -> Self {
        Self::serve(magic, in_memory(blocks)).expect("a mock node")
    }

    /// Starts a node whose chain is the ImmutableDB under `db`. The blocks stay on disk.
    pub fn from_files(magic: u32, db: &Path) -> Result<Self> {
        Self::serve(magic, immutable::index(db)?)
    }

    fn serve(magic: u32, blocks: Vec<Stored>) -> Result<Self> {
        let mut chain = ServedChain::default();
        chain.replace_from(0, blocks);
        let state = Arc::new(State {
            chain: watch::Sender::new(chain),
            magic: Mutex::new(magic),
            spoiled: Mutex::default(),
            activity: Mutex::default(),
            violations: Mutex::default(),
        });
        let mut server = Server::new(Arc::clone(&state))?;
        server.start()?;
        Ok(Self { state, server: Mutex::new(server) })
    }

    /// `HOST:PORT`, for `--peer`.
    pub fn peer(&self) -> String {
        self.server.lock().address().to_string()
    }

    pub fn socket_path(&self) -> PathBuf {
        self.server.lock().socket_path()
    }

    pub fn tip(&self) -> Option<Tip> {
        self.state.chain.borrow().blocks().last().map(|last| Tip { hash: last.hash, height: last.height })
    }

    pub fn append(&self, blocks: &[Block]) {
        self.fork(0, blocks);
    }

    /// Replaces the last `depth` blocks, boundary blocks included, in one step.
    pub fn fork(&self, depth: usize, blocks: &[Block]) {
        let blocks = in_memory(blocks);
        self.state.chain.send_modify(|chain| chain.replace_from(chain.blocks().len() - depth, blocks));
    }

    /// Makes `blocks` the whole chain. Clients roll back to the last block that both chains have.
    pub fn switch_to(&self, blocks: &[Block]) {
        self.state.chain.send_modify(|chain| {
            let shared = chain.blocks().iter().zip(blocks).take_while(|(a, b)| a.hash == b.hash).count();
            chain.replace_from(shared, in_memory(&blocks[shared..]));
        });
    }

    /// Forgets the last `depth` blocks, as a node does whose database was restored from a backup.
    pub fn shrink(&self, depth: usize) {
        self.fork(depth, &[]);
    }

    /// Ends all connections and refuses new ones. The address stays reserved.
    pub fn stop(&self) {
        self.server.lock().stop();
    }

    pub fn start(&self) {
        self.server.lock().start().expect("the mock node's own addresses");
    }

    /// Ends all connections, and goes on accepting new ones.
    pub fn drop_connections(&self) {
        self.server.lock().drop_connections().expect("the mock node's own listeners");
    }

    /// Applies from the next handshake on.
    pub fn set_magic(&self, magic: u32) {
        *self.state.magic.lock() = magic;
    }

    /// Serves this block with a well-formed body that does not match its header. `None` ends that.
    pub fn spoil_body(&self, block: Option<Hash32>) {
        *self.state.spoiled.lock() = block;
    }

    pub fn activity(&self) -> Activity {
        *self.state.activity.lock()
    }

    /// Each way in which a client has departed from the specification, once.
    pub fn violations(&self) -> Vec<String> {
        self.state.violations.lock().clone()
    }
}

impl State {
    fn record(&self, violation: String) {
        let mut violations = self.violations.lock();
        if !violations.contains(&violation) {
            violations.push(violation);
        }
    }

    /// The bytes that a client gets for `block`.
    fn body(&self, block: &Stored, files: &mut stored::Files) -> Result<Vec<u8>> {
        self.activity.lock().blocks += 1;
        let bytes = block.bytes(files)?;
        if *self.spoiled.lock() == Some(block.hash) { block.spoil(bytes) } else { Ok(bytes) }
    }
}

fn in_memory(blocks: &[Block]) -> Vec<Stored> {
    blocks.iter().map(|block| Stored::in_memory(block).expect("a block with a header")).collect()
}
