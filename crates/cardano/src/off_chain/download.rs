//! Gets the bytes that have a hash, within limits on size, time, redirects and addresses.

use std::net::SocketAddr;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::{Response, StatusCode, Uri, header};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Body};
use url::{Host, Url};

use crate::off_chain::failure::Failure;
use crate::off_chain::link::Link;
use crate::off_chain::{Gateway, Settings, Surroundings, address};

const MOST_REDIRECTS: usize = 10;
/// The HTTP client's list of addresses has room for no more than twice as many.
const MOST_ADDRESSES: usize = 8;

#[derive(Clone)]
pub struct Downloader {
    pub settings: Settings,
    pub surroundings: Surroundings,
}

impl Downloader {
    pub fn get(&self, link: &Link) -> Result<Vec<u8>, Failure> {
        let Some(path) = link.url.strip_prefix("ipfs://") else {
            let url = Url::parse(&link.url).map_err(|error| Failure::Url(error.to_string()))?;
            return read(self.follow(url, None)?, link);
        };
        let mut failures = Vec::new();
        for gateway in &self.settings.ipfs_gateways {
            let url = gateway.locate(path).ok_or(Failure::Url("it is no CID with a plain path".into()))?;
            match self.follow(url, Some(gateway)).and_then(|response| read(response, link)) {
                Ok(bytes) => return Ok(bytes),
                Err(failure) => failures.push((gateway.to_string(), failure)),
            }
        }
        Err(if failures.is_empty() { Failure::NoGateway } else { Failure::Gateways(failures) })
    }

    /// Redirects are followed here and not by the client, so that each is checked like the first URL.
    fn follow(&self, mut url: Url, mut gateway: Option<&Gateway>) -> Result<Response<Body>, Failure> {
        let deadline = Instant::now() + self.surroundings.time_limit;
        for _ in 0..=MOST_REDIRECTS {
            if !matches!(url.scheme(), "http" | "https") {
                return Err(Failure::Url("only http, https and ipfs URLs are allowed".into()));
            }
            // Content on IPFS can set redirects of its own, which get neither the gateway's trust nor its login.
            if gateway.is_some_and(|gateway| !gateway.serves(&url)) {
                gateway = None;
                _ = (url.set_username(""), url.set_password(None));
            }
            let mut addresses = self.resolve(&url, deadline)?;
            if gateway.is_none() && !self.settings.allow_private_urls {
                addresses.retain(|socket| address::is_public(socket.ip()));
                if addresses.is_empty() {
                    return Err(Failure::Connection("a private or local address is not allowed".into()));
                }
            }
            let response = request(&url, addresses, time_until(deadline)?)?;
            let location = match response.headers().get(header::LOCATION) {
                Some(location) if response.status().is_redirection() => location,
                _ => return Ok(response),
            };
            url = url
                .join(&String::from_utf8_lossy(location.as_bytes()))
                .map_err(|error| Failure::Protocol(format!("a redirect has no valid URL: {error}")))?;
        }
        Err(Failure::Protocol("too many redirects".into()))
    }

    fn resolve(&self, url: &Url, deadline: Instant) -> Result<Vec<SocketAddr>, Failure> {
        let (host, port) =
            url.host().zip(url.port_or_known_default()).ok_or(Failure::Url("it has no host".into()))?;
        let name = match host {
            Host::Ipv4(address) => return Ok(vec![(address, port).into()]),
            Host::Ipv6(address) => return Ok(vec![(address, port).into()]),
            Host::Domain(name) => name.to_owned(),
        };
        // The system's resolver takes no time limit.
        let (resolver, (answer, answered)) = (self.surroundings.resolver.clone(), mpsc::channel());
        std::thread::Builder::new()
            .spawn(move || answer.send(resolver(&name, port)))
            .map_err(|error| Failure::Connection(error.to_string()))?;
        match answered.recv_timeout(time_until(deadline)?).map_err(|_| Failure::Timeout)? {
            Ok(addresses) if addresses.is_empty() => {
                Err(Failure::Connection("the host has no address".into()))
            }
            found => found.map_err(|error| Failure::Connection(error.to_string())),
        }
    }
}

fn time_until(deadline: Instant) -> Result<Duration, Failure> {
    deadline.checked_duration_since(Instant::now()).ok_or(Failure::Timeout)
}

/// Gives the client the addresses that were checked. A second look-up could give others.
#[derive(Debug)]
struct Checked(Vec<SocketAddr>);

impl Resolver for Checked {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        self.0.iter().take(MOST_ADDRESSES).for_each(|&address| addresses.push(address));
        Ok(addresses)
    }
}

fn request(url: &Url, addresses: Vec<SocketAddr>, time: Duration) -> Result<Response<Body>, Failure> {
    let config = chainsink_engine::http::config()
        // A proxy would resolve the name itself, unchecked.
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(time))
        .user_agent(concat!("chainsink/", env!("CARGO_PKG_VERSION")))
        .build();
    Ok(Agent::with_parts(config, DefaultConnector::new(), Checked(addresses)).get(url.as_str()).call()?)
}

fn read(mut response: Response<Body>, link: &Link) -> Result<Vec<u8>, Failure> {
    if response.status() != StatusCode::OK {
        return Err(Failure::Response(format!("the status is {}", response.status())));
    }
    // The limit counts bytes after decompression.
    let bytes = response.body_mut().with_config().limit(link.kind.size_limit()).read_to_vec();
    let checked = bytes.map_err(Failure::from).and_then(|bytes| {
        let hash = blake2b_simd::Params::new().hash_length(32).hash(&bytes);
        if hash.as_bytes() == link.hash { Ok(bytes) } else { Err(Failure::Hash(hash.as_bytes().to_vec())) }
    });
    // Servers mislabel good documents, so the type only explains a bad one.
    match checked {
        Err(Failure::TooLong | Failure::Hash(_)) if response.body().mime_type() == Some("text/html") => {
            Err(Failure::Response("expected JSON, but got text/html".into()))
        }
        checked => checked,
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Timeout(_) => Self::Timeout,
            ureq::Error::BodyExceedsLimit(_) => Self::TooLong,
            ureq::Error::Io(cause) => Self::Connection(cause.to_string()),
            ureq::Error::ConnectionFailed => Self::Connection(error.to_string()),
            // The error's text may quote a gateway's login.
            ureq::Error::BadUri(_) => Self::Url("it is not valid".into()),
            _ => Self::Protocol(error.to_string()),
        }
    }
}
