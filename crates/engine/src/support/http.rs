//! What every HTTP client of chainsink's has in common.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::config::{Config, ConfigBuilder};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

use crate::support::error::Stop;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// The settings to start from. HTTPS trusts the system's roots, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
pub fn config() -> ConfigBuilder<AgentScope> {
    Config::builder().tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
}

/// The settings for a node's API. Only the address that the user gave is contacted, since a call may carry a login.
pub fn node_config(connections: usize) -> ConfigBuilder<AgentScope> {
    config()
        .http_status_as_error(false)
        .proxy(None)
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .max_idle_connections(2 * connections)
        .max_idle_connections_per_host(connections)
}

/// The value of an `Authorization` header for `USER:PASSWORD`.
pub fn basic_auth(login: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

/// Counts the bytes of replies as they arrive, on any thread. That tells a large reply from a stalled one.
#[derive(Clone, Default)]
pub struct ByteCount(Arc<AtomicU64>);

impl ByteCount {
    /// The reader fails after a stop, since a node that trickles would otherwise hold its thread for ever.
    pub fn reader<R: Read>(&self, inner: R, stop: &Stop) -> impl Read + use<R> {
        Counted { inner, count: self.clone(), stop: stop.clone() }
    }

    /// The bytes that have been read since the last call.
    pub fn take(&self) -> u64 {
        self.0.swap(0, Ordering::Relaxed)
    }
}

struct Counted<R> {
    inner: R,
    count: ByteCount,
    stop: Stop,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        let bytes = self.inner.read(buffer)?;
        self.count.0.fetch_add(bytes as u64, Ordering::Relaxed);
        Ok(bytes)
    }
}
