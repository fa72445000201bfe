//! Downloads the documents that Cardano's pools and governance anchors link to, into cardano-db-sync's `off_chain_*`
//! tables.
//!
//! The chain holds only a URL and a hash, and the host may be slow or gone. So a [`Worker`] runs beside the sync, on
//! a connection of its own. For example, once a pool's registration is committed, the worker finds its link,
//! downloads it, and stores either the document or a failure that is tried again later.
//!
//! Strangers choose the URLs and write the documents, so neither is trusted. A document is stored only if it has the
//! hash that the chain states, and only while no rollback has undone its link.

mod address;
pub mod document;
mod download;
mod failure;
mod gateway;
mod link;
mod options;
mod store;
mod worker;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use gateway::{DEFAULT_GATEWAY, Gateway};
pub use link::LinkKind;
pub(crate) use options::{Options, download_during};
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

/// The clock and the name resolver, which tests replace. The default is the system's.
#[derive(Clone)]
pub struct Surroundings {
    pub clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    pub resolver: Arc<Resolver>,
    /// The limit for one URL, from its name look-up through all redirects to the last byte.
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
