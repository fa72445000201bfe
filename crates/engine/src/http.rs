//! What every HTTP client of chainsink's has in common.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ureq::config::{Config, ConfigBuilder};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// The settings to start from. HTTPS trusts the system's roots, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
pub fn config() -> ConfigBuilder<AgentScope> {
    Config::builder().tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
}

/// Counts the bytes of replies as they arrive, on any thread. That tells a large reply from a stalled one.
#[derive(Clone, Default)]
pub struct ByteCount(Arc<AtomicU64>);

impl ByteCount {
    pub fn reader<R: Read>(&self, inner: R) -> impl Read + use<R> {
        Counted { inner, count: self.clone() }
    }

    /// The bytes that have been read since the last call.
    pub fn take(&self) -> u64 {
        self.0.swap(0, Ordering::Relaxed)
    }
}

struct Counted<R> {
    inner: R,
    count: ByteCount,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.inner.read(buffer)?;
        self.count.0.fetch_add(bytes as u64, Ordering::Relaxed);
        Ok(bytes)
    }
}
