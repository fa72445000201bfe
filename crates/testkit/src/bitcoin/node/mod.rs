//! A mock node on loopback that answers as Bitcoin Core, SV Node or Teranode does.

mod rest;
mod rpc;
mod tree;

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bitcoin::{Block, BlockHash};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::Flavour;
use crate::http::{Request, Response, Server};
use tree::Tree;

pub const USER: &str = "satoshi";
/// A URL must escape some of it.
pub const PASSWORD: &str = "Tr0ub4dor/3@x";
const PASSWORD_IN_URL: &str = "Tr0ub4dor%2F3%40x";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Core,
    /// As it runs unless started with `-rest`.
    CoreWithoutRest,
    SvNode,
    Teranode,
}

impl Program {
    pub const ALL: [Self; 4] = [Self::Core, Self::CoreWithoutRest, Self::SvNode, Self::Teranode];

    pub fn flavour(self) -> Flavour {
        if matches!(self, Self::Core | Self::CoreWithoutRest) { Flavour::Btc } else { Flavour::Bsv }
    }
}

struct State {
    program: Program,
    tree: Tree,
    is_down: bool,
    starts: u64,
    warm_up_calls: usize,
    short_bodies: usize,
    always_prefixes: bool,
    requests: HashMap<String, usize>,
    /// A chain to switch to, after so many more requests.
    pending: Option<(usize, Vec<Block>)>,
}

/// It answers all along, and tests change its chain and its health from outside.
pub struct MockNode {
    state: Arc<Mutex<State>>,
    rpc: Server,
    asset: Server,
    folder: TempDir,
}

impl MockNode {
    /// The blocks start at genesis. Of one without transactions it has only the header, as if seeded or pruned.
    pub fn new(program: Program, blocks: &[Block]) -> Self {
        let state = Arc::new(Mutex::new(State {
            program,
            tree: Tree::default(),
            is_down: false,
            starts: 0,
            warm_up_calls: 0,
            short_bodies: 0,
            always_prefixes: false,
            requests: HashMap::new(),
            pending: None,
        }));
        let server = |answer: fn(&mut State, &Request) -> Response| {
            let state = Arc::clone(&state);
            let respond = move |request: &Request| {
                let mut state = state.lock();
                (!state.is_down).then(|| answer(&mut state, request))
            };
            Server::start(respond).expect("a port on loopback")
        };
        let (rpc, asset) = (server(State::answer_on_rpc_port), server(State::answer_on_asset_port));
        let node =
            Self { state, rpc, asset, folder: TempDir::with_prefix("chainsink-node-").expect("a folder") };
        node.switch_to(blocks);
        node.start(0);
        node
    }

    pub fn rpc_address(&self) -> SocketAddr {
        self.rpc.address
    }

    pub fn cookie_path(&self) -> PathBuf {
        self.folder.path().join(".cookie")
    }

    /// chainsink's flags for this node, with the password in the URL.
    pub fn password_flags(&self) -> Vec<String> {
        let url = format!("http://{USER}:{PASSWORD_IN_URL}@{}", self.rpc.address);
        [format!("--rpc={url}")].into_iter().chain(self.asset_flag()).collect()
    }

    pub fn cookie_flags(&self) -> Vec<String> {
        let cookie = format!("--rpc-cookie={}", self.cookie_path().display());
        [format!("--rpc=http://{}", self.rpc.address), cookie].into_iter().chain(self.asset_flag()).collect()
    }

    /// Teranode must have it, or chainsink would try the default port. It tells chainsink that a node is one.
    fn asset_flag(&self) -> Option<String> {
        (self.state.lock().program == Program::Teranode)
            .then(|| format!("--asset-url=http://{}", self.asset.address))
    }

    pub fn tip(&self) -> BlockHash {
        self.state.lock().tree.tip()
    }

    /// Makes this the active chain, be it higher or not. The node still knows the blocks that it leaves.
    pub fn switch_to(&self, blocks: &[Block]) {
        self.state.lock().tree.switch_to(blocks);
    }

    /// Switches between two requests, in the middle of whatever a client is doing.
    pub fn switch_after(&self, requests: usize, blocks: &[Block]) {
        self.state.lock().pending = Some((requests, blocks.to_vec()));
    }

    /// Knows these blocks and no others, as a node that has been reindexed or replaced.
    pub fn reset_to(&self, blocks: &[Block]) {
        let tree = &mut self.state.lock().tree;
        tree.known.clear();
        tree.switch_to(blocks);
    }

    /// As `invalidateblock` does to the active block at this height.
    pub fn invalidate_from(&self, height: u32) {
        self.state.lock().tree.invalidate_from(height as usize);
    }

    /// Receives a child of its tip, and finds it invalid. The tip stays.
    pub fn reject(&self, block: &Block) {
        self.state.lock().tree.reject(block);
    }

    /// The next so many blocks that it serves end halfway.
    pub fn cut_bodies(&self, blocks: usize) {
        self.state.lock().short_bodies = blocks;
    }

    /// As Teranode does without `?wire=1`, it puts eight bytes before each block.
    pub fn always_prefix_blocks(&self) {
        self.state.lock().always_prefixes = true;
    }

    pub fn drop_connections(&self) {
        self.rpc.drop_connections();
        self.asset.drop_connections();
    }

    /// It hangs up on every request, and has no cookie file. Its ports stay its own.
    pub fn stop(&self) {
        self.state.lock().is_down = true;
        self.drop_connections();
        fs::remove_file(self.cookie_path()).expect("a running node has a cookie");
    }

    /// With a new cookie. The first so many calls are told that it is still starting.
    pub fn start(&self, warm_up_calls: usize) {
        let mut state = self.state.lock();
        (state.is_down, state.warm_up_calls) = (false, warm_up_calls);
        state.starts += 1;
        let draft = self.cookie_path().with_added_extension("tmp");
        fs::write(&draft, state.cookie())
            .and_then(|()| fs::rename(draft, self.cookie_path()))
            .expect("a cookie");
    }

    /// How often an RPC method has been called. `rest` and `asset` count the requests to those interfaces.
    pub fn requests(&self, method: &str) -> usize {
        self.state.lock().requests.get(method).copied().unwrap_or(0)
    }
}

impl State {
    fn answer_on_rpc_port(&mut self, request: &Request) -> Response {
        match self.program {
            Program::Teranode => self.answer_rpc(request),
            _ if request.is_post => self.answer_rpc(request),
            Program::CoreWithoutRest => Response::new(404, ""),
            Program::Core | Program::SvNode => self.answer_rest(&request.path),
        }
    }

    fn answer_on_asset_port(&mut self, request: &Request) -> Response {
        if self.program == Program::Teranode {
            self.answer_asset(&request.path)
        } else {
            Response::new(404, "")
        }
    }

    fn cookie(&self) -> String {
        format!("__cookie__:c00c1e{:058x}", self.starts)
    }

    fn note(&mut self, request: &str) {
        *self.requests.entry(request.to_owned()).or_default() += 1;
        match self.pending.take() {
            Some((0, blocks)) => self.tree.switch_to(&blocks),
            later => self.pending = later.map(|(requests, blocks)| (requests - 1, blocks)),
        }
    }
}
