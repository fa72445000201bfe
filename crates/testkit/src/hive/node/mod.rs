//! A mock node on loopback that answers JSON-RPC as hived does, and has the troubles of public ones.

mod blocks;
mod history;
mod rpc;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Applied, Block};
use crate::http::Server;

pub const PROPERTIES: &str = "database_api.get_dynamic_global_properties";
pub const BLOCK_RANGE: &str = "block_api.get_block_range";
pub const VIRTUAL_OPS: &str = "account_history_api.enum_virtual_ops";
/// Stands for every method. A method is matched by its start, so `block_api` stands for several.
pub const ANY: &str = "";

/// What happens to one call.
#[derive(Clone)]
pub enum Trouble {
    /// An error inside HTTP 200, as when a node cannot get its lock in time.
    Busy,
    /// HTTP 502 and a page, from a proxy.
    BadGateway,
    /// This HTTP status, and perhaps a `Retry-After` in seconds.
    Overloaded(u16, Option<u32>),
    HangUp,
    /// Half of the reply, then the connection ends.
    CutShort,
    /// A proxy passes the call to a node that is so many blocks behind.
    Behind(u32),
    /// A proxy passes the call to a node on this branch.
    OnBranch(Vec<Arc<Block>>),
}

/// A call for virtual operations.
#[derive(Clone, Debug)]
pub struct HistoryCall {
    pub at: Instant,
    pub blocks: Range<u64>,
    pub is_filtered: bool,
}

type Omission = dyn Fn(&Block, &Applied) -> bool + Send + Sync;

/// All that an answer depends on. A call takes a copy, so calls overlap.
#[derive(Clone)]
struct View {
    blocks: Arc<[Arc<Block>]>,
    irreversible: u32,
    has_history: bool,
    most_blocks: usize,
    most_operations: usize,
    omits: Arc<Omission>,
}

struct State {
    view: View,
    /// How far the irreversible mark is behind the head, unless it is held.
    trail: Option<u32>,
    latency: Duration,
    is_down: bool,
    troubles: Vec<(String, Trouble)>,
    /// A chain to switch to, after so many more calls of a method.
    pending: Option<(String, usize, Vec<Arc<Block>>)>,
    calls: HashMap<String, usize>,
    history_calls: Vec<HistoryCall>,
    first_seen: Option<Instant>,
    open_requests: usize,
    most_open_requests: usize,
}

/// It answers all along, and tests change its chain and its health from outside.
pub struct MockNode {
    state: Arc<Mutex<State>>,
    server: Server,
}

impl MockNode {
    /// How far the irreversible mark is behind the head at first.
    pub const TRAIL: u32 = 20;

    /// The blocks start at 1.
    pub fn new(blocks: &[Arc<Block>]) -> Self {
        let view = View {
            blocks: Arc::default(),
            irreversible: 0,
            has_history: true,
            most_blocks: usize::MAX,
            most_operations: usize::MAX,
            omits: Arc::new(|_, _| false),
        };
        let state = Arc::new(Mutex::new(State {
            view,
            trail: Some(Self::TRAIL),
            latency: Duration::ZERO,
            is_down: false,
            troubles: Vec::new(),
            pending: None,
            calls: HashMap::new(),
            history_calls: Vec::new(),
            first_seen: None,
            open_requests: 0,
            most_open_requests: 0,
        }));
        state.lock().switch_to(blocks);
        let shared = Arc::clone(&state);
        let server =
            Server::start(move |request| rpc::respond(&shared, request)).expect("a port on loopback");
        Self { state, server }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub fn head(&self) -> u32 {
        self.state.lock().view.head()
    }

    pub fn irreversible(&self) -> u32 {
        self.state.lock().view.irreversible
    }

    /// Grows or forks. Nothing keeps a test from replacing irreversible blocks, as a broken node might.
    pub fn switch_to(&self, blocks: &[Arc<Block>]) {
        self.state.lock().switch_to(blocks);
    }

    /// Answers so many more calls of the method, and switches just before the next.
    pub fn switch_after(&self, method: &str, calls: usize, blocks: &[Arc<Block>]) {
        self.state.lock().pending = Some((method.to_owned(), calls, blocks.to_vec()));
    }

    /// The mark goes here and stays, however the chain grows.
    pub fn hold_irreversible_at(&self, number: u32) {
        let mut state = self.state.lock();
        (state.trail, state.view.irreversible) = (None, number.min(state.view.head()));
    }

    /// The mark follows the head at this distance, and never goes back.
    pub fn trail_irreversible_by(&self, blocks: u32) {
        let mut state = self.state.lock();
        state.trail = Some(blocks);
        state.move_mark();
    }

    /// Each request waits so long, at the same time as any others.
    pub fn set_latency(&self, latency: Duration) {
        self.state.lock().latency = latency;
    }

    /// A reply has no more blocks, and no more virtual operations, than these, whatever was asked for.
    pub fn shorten_pages(&self, blocks: usize, operations: usize) {
        let view = &mut self.state.lock().view;
        (view.most_blocks, view.most_operations) = (blocks, operations);
    }

    /// The history API silently leaves these operations out, as one with a filter or a gap does.
    pub fn omit(&self, omits: impl Fn(&Block, &Applied) -> bool + Send + Sync + 'static) {
        self.state.lock().view.omits = Arc::new(omits);
    }

    /// As a node that runs without the plugin.
    pub fn disable_history(&self) {
        self.state.lock().view.has_history = false;
    }

    /// The trouble befalls the next so many calls of the method.
    pub fn trouble(&self, method: &str, trouble: Trouble, calls: usize) {
        self.state.lock().troubles.extend(vec![(method.to_owned(), trouble); calls]);
    }

    /// How many calls have yet to meet their trouble.
    pub fn troubles_left(&self) -> usize {
        self.state.lock().troubles.len()
    }

    pub fn drop_connections(&self) {
        self.server.drop_connections();
    }

    /// It hangs up on every request. Its port stays its own.
    pub fn stop(&self) {
        self.state.lock().is_down = true;
        self.drop_connections();
    }

    pub fn start(&self) {
        self.state.lock().is_down = false;
    }

    /// How often the method has been called, also while the node was stopped.
    pub fn calls(&self, method: &str) -> usize {
        let state = self.state.lock();
        state.calls.iter().filter(|(name, _)| name.starts_with(method)).map(|(_, count)| count).sum()
    }

    pub fn history_calls(&self) -> Vec<HistoryCall> {
        self.state.lock().history_calls.clone()
    }

    /// When the first call came that could see its present chain.
    pub fn first_seen(&self) -> Option<Instant> {
        self.state.lock().first_seen
    }

    /// The most requests that it has had in hand at one time.
    pub fn most_open_requests(&self) -> usize {
        self.state.lock().most_open_requests
    }
}

impl State {
    fn switch_to(&mut self, blocks: &[Arc<Block>]) {
        (self.view.blocks, self.first_seen) = (blocks.into(), None);
        self.move_mark();
    }

    fn move_mark(&mut self) {
        let head = self.view.head();
        let due = self.trail.map_or(0, |trail| head.saturating_sub(trail));
        self.view.irreversible = self.view.irreversible.max(due).min(head);
    }

    /// What this call of the method sees, and what befalls it.
    fn admit(&mut self, method: &str) -> (View, Option<Trouble>) {
        *self.calls.entry(method.to_owned()).or_default() += 1;
        if self.is_down {
            return (self.view.clone(), Some(Trouble::HangUp));
        }
        match self.pending.take_if(|(awaited, ..)| method.starts_with(awaited.as_str())) {
            Some((_, 0, blocks)) => self.switch_to(&blocks),
            Some((awaited, calls, blocks)) => self.pending = Some((awaited, calls - 1, blocks)),
            None => {}
        }
        self.first_seen.get_or_insert_with(Instant::now);
        let due = self.troubles.iter().position(|(awaited, _)| method.starts_with(awaited.as_str()));
        let (mut view, trouble) = (self.view.clone(), due.map(|index| self.troubles.remove(index).1));
        match &trouble {
            Some(Trouble::Behind(blocks)) => {
                view.blocks = view.blocks[..view.head().saturating_sub(*blocks) as usize].into();
                view.irreversible = view.irreversible.saturating_sub(*blocks);
            }
            Some(Trouble::OnBranch(blocks)) => {
                view.blocks = blocks.as_slice().into();
                view.irreversible = view.irreversible.min(view.head());
            }
            _ => {}
        }
        (view, trouble)
    }
}

impl View {
    fn head(&self) -> u32 {
        self.blocks.len() as u32
    }

    fn block(&self, number: u32) -> Option<&Block> {
        self.blocks.get(number.checked_sub(1)? as usize).map(Arc::as_ref)
    }
}
