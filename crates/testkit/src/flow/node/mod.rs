//! A mock access node on loopback: `AccessAPI` and `ExecutionDataAPI` on one port.
//!
//! It has the calls that read blocks, collections, transactions, events, results and receipts. Like a real node
//! it ignores `ExecutionStateQuery`, never says which result an outcome came from, and has execution data only
//! for sealed blocks.

mod access;
mod behaviour;
mod server;
mod streams;
mod transactions;
mod view;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tonic::Status;

use super::Chain;
pub use behaviour::Behaviour;
use server::Server;

/// It answers all along, and tests move its chain and change its behaviour from outside.
pub struct MockNode {
    shared: Arc<Shared>,
    listener: TcpListener,
    server: Mutex<Option<Server>>,
}

struct Shared {
    chain: Chain,
    state: Mutex<State>,
}

struct State {
    behaviour: Arc<Behaviour>,
    calls: BTreeMap<String, u64>,
    all_calls: u64,
    refusals: u64,
    /// The calls that the rate limit allowed at that instant.
    allowance: (f64, Instant),
}

impl MockNode {
    pub fn new(chain: &Chain) -> Self {
        Self::with(chain, |_| {})
    }

    pub fn with(chain: &Chain, change: impl FnOnce(&mut Behaviour)) -> Self {
        let node = Self::on_port(chain, 0).expect("a port on loopback");
        node.set(change);
        node
    }

    pub fn on_port(chain: &Chain, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let node = Self { shared: Shared::new(chain), listener, server: Mutex::new(None) };
        node.start();
        Ok(node)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.listener.local_addr().expect("a bound port"))
    }

    /// Open streams feel the change too.
    pub fn set(&self, change: impl FnOnce(&mut Behaviour)) {
        change(Arc::make_mut(&mut self.shared.state.lock().behaviour));
        self.shared.chain.changes.send_replace(());
    }

    /// It hangs up on everyone until it is started. Its port stays its own.
    pub fn stop(&self) {
        self.replace_server(None);
    }

    /// If it is running, this drops its connections.
    pub fn start(&self) {
        self.replace_server(Some(Arc::clone(&self.shared)));
    }

    /// A healthy node of another spork takes over its address.
    pub fn switch_to(&mut self, chain: &Chain) {
        self.shared = Shared::new(chain);
        self.start();
    }

    fn replace_server(&self, shared: Option<Arc<Shared>>) {
        let mut server = self.server.lock();
        *server = None;
        *server = Some(Server::start(&self.listener, shared).expect("a server"));
    }

    /// How often the methods whose names begin so have been called. `""` counts all.
    pub fn calls(&self, prefix: &str) -> u64 {
        let state = self.shared.state.lock();
        state.calls.iter().filter(|(method, _)| method.starts_with(prefix)).map(|(_, calls)| calls).sum()
    }

    pub fn calls_by_method(&self) -> BTreeMap<String, u64> {
        self.shared.state.lock().calls.clone()
    }

    /// How many calls the rate limit has turned away.
    pub fn refusals(&self) -> u64 {
        self.shared.state.lock().refusals
    }
}

impl Shared {
    fn new(chain: &Chain) -> Arc<Self> {
        let state = State {
            behaviour: Arc::default(),
            calls: BTreeMap::new(),
            all_calls: 0,
            refusals: 0,
            allowance: (0.0, Instant::now()),
        };
        Arc::new(Self { chain: chain.clone(), state: Mutex::new(state) })
    }

    fn behaviour(&self) -> Arc<Behaviour> {
        Arc::clone(&self.state.lock().behaviour)
    }

    /// Counts a call, and tells how far behind the chain the backend is that gets it.
    fn admit(&self, method: &str) -> Result<u64, Status> {
        let state = &mut *self.state.lock();
        *state.calls.entry(method.to_owned()).or_default() += 1;
        state.all_calls += 1;
        let behaviour = &state.behaviour;
        if let Some(rate) = behaviour.calls_per_second.map(f64::from) {
            let (left, then) = state.allowance;
            let left = (left + then.elapsed().as_secs_f64() * rate).min((rate / 10.0).max(1.0));
            state.allowance = (if left < 1.0 { left } else { left - 1.0 }, Instant::now());
            if left < 1.0 {
                state.refusals += 1;
                return Err(Status::resource_exhausted(format!(
                    "{method} rate limit reached, please retry later."
                )));
            }
        }
        // Scattered, since a client that makes its calls in a cycle would otherwise always lose the same one.
        let draw = state.all_calls.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let draw = (draw ^ draw >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        if behaviour.fails_one_in.is_some_and(|calls| (draw >> 44).is_multiple_of(calls)) {
            let failure = [Status::unavailable, Status::internal, Status::deadline_exceeded]
                [state.all_calls as usize % 3];
            return Err(failure("the execution nodes did not answer"));
        }
        let is_stale =
            behaviour.stale_one_in.is_some_and(|calls| (draw >> 24 & 0xf_ffff).is_multiple_of(calls));
        Ok(if is_stale { behaviour.stale_by } else { 0 })
    }
}
