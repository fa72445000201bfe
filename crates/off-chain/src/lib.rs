//! Downloads the documents that Cardano's pools and governance anchors link to, into cardano-db-sync's
//! `off_chain_*` tables. Strangers choose the URLs and write the documents, so neither is trusted.

mod address;
pub mod document;
mod download;
mod failure;
mod gateway;
mod store;
mod wanted;
mod worker;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use gateway::{DEFAULT_GATEWAY, Gateway};
pub use wanted::Kind;
pub use worker::Worker;

/// What the operator chooses.
#[derive(Clone, Default)]
pub struct Settings {
    /// Tried in turn for an `ipfs://` URL.
    pub ipfs_gateways: Vec<Gateway>,
    pub allow_private_urls: bool,
}

/// Gives the addresses of a host name and a port.
pub type Resolver = dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync;

/// Time and names. The default is the system's.
#[derive(Clone)]
pub struct Surroundings {
    pub clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    pub resolver: Arc<Resolver>,
    /// For one URL, from its name look-up through all redirects to the last byte.
    pub time_limit: Duration,
}

impl Default for Surroundings {
    fn default() -> Self {
        Self {
            clock: Arc::new(SystemTime::now),
            resolver: Arc::new(|host, port| Ok((host, port).to_socket_addrs()?.collect())),
            time_limit: Duration::from_secs(30),
        }
    }
}
