//! One gRPC server, and single calls to it.

use std::fmt::{self, Display};

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chainsink_engine::{NodeUrl, Pace, WithHint, refuse};
use parking_lot::Mutex;
use prost::Message;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that is silent for so long is pinged, and replaced if no answer comes. Otherwise every later call
/// would go into it, since a proxy can keep a dead connection open. Go's servers hang up on more frequent pings.
const SILENCE: Duration = Duration::from_secs(15);
/// For so long after a server has failed, the others are asked first.
const SHUNNED: Duration = Duration::from_secs(5);
/// After so long, a method that a server lacked is tried again.
const UPGRADE: Duration = Duration::from_secs(60);
const WINDOW_BYTES: u32 = 4 << 20;

pub type Method = &'static str;

macro_rules! methods {
    ($($name:ident = $method:literal,)*) => {
        $(pub const $name: Method = concat!("/flow.access.AccessAPI/", $method);)*
    };
}

methods! {
    NETWORK = "GetNetworkParameters",
    VERSION = "GetNodeVersionInfo",
    LATEST_HEADER = "GetLatestBlockHeader",
    HEADER = "GetBlockHeaderByHeight",
    BLOCK = "GetBlockByHeight",
    BLOCK_STREAM = "SubscribeBlocksFromStartHeight",
    COLLECTION = "GetFullCollectionByID",
    TRANSACTIONS = "GetTransactionsByBlockID",
    SYSTEM_TRANSACTION = "GetSystemTransaction",
    OUTCOMES = "GetTransactionResultsByBlockID",
    SEALED_RESULT = "GetExecutionResultForBlockID",
    RESULT = "GetExecutionResultByID",
    RECEIPTS = "GetExecutionReceiptsByBlockID",
}
pub const EXECUTION_DATA: Method = "/flow.executiondata.ExecutionDataAPI/GetExecutionDataByBlockID";

/// A call that failed.
#[derive(Debug)]
pub struct CallError {
    method: Method,
    pub code: Code,
    message: String,
}

impl CallError {
    pub fn new(method: Method, status: &Status) -> Self {
        let cause = std::iter::successors(std::error::Error::source(status), |error| error.source()).last();
        let message = cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
        Self { method, code: status.code(), message: message.escape_debug().take(300).collect() }
    }

    /// Whether the answer was over our own size limit. tonic says that only in its message.
    pub fn is_too_large(&self) -> bool {
        self.code == Code::OutOfRange && self.message.contains("decoded message length too large")
    }

    /// A node gives the same code for an answer that is over its own limit.
    pub fn is_rate_limit(&self) -> bool {
        self.code == Code::ResourceExhausted && !self.message.contains("larger than")
    }
}

/// Whether the nodes just do not have what was asked for, or the call for it.
pub fn is_absent(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<CallError>()
        .is_some_and(|refusal| matches!(refusal.code, Code::NotFound | Code::Unimplemented))
}

impl Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} failed ({:?}): {}",
            self.method.rsplit('/').next().unwrap_or_default(),
            self.code,
            self.message
        )
    }
}

impl std::error::Error for CallError {}

pub struct Endpoint {
    /// The host and port, without credentials.
    name: String,
    channel: Channel,
    login: Option<AsciiMetadataValue>,
    pub pace: Pace,
    /// Calls wait for the pace in the order in which they came, since the oldest block is needed first.
    queue: tokio::sync::Mutex<()>,
    failed_at: Mutex<Option<Instant>>,
    lacking: Mutex<Vec<(Method, Instant)>>,
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Endpoint {
    /// To be called within a runtime. No error quotes the address, which may hold a password.
    pub fn new(address: &str, flag: &str) -> Result<Self> {
        const FORMS: &str =
            "write HOST:PORT, or https://HOST:PORT for TLS, with USER:PASSWORD@ if it needs a login";
        let (scheme, rest) = match address.split_once("://").unwrap_or(("http", address)) {
            ("http" | "grpc", rest) => ("http", rest),
            ("https" | "grpcs", rest) => ("https", rest),
            _ => refuse!("an address given to {flag} has an unknown scheme"; "{FORMS}"),
        };
        let url = Url::parse(&format!("{scheme}://{rest}"));
        let url = url.with_context(|| format!("an address given to {flag} is not valid")).hint(FORMS)?;
        if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
            refuse!("an address given to {flag} has a path, which gRPC has no place for"; "{FORMS}");
        }
        let name =
            format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
        let mut server = Channel::from_shared(format!("{scheme}://{name}"))?
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(Some(CONNECT_TIMEOUT))
            .http2_keep_alive_interval(SILENCE)
            .keep_alive_timeout(CONNECT_TIMEOUT)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES);
        if scheme == "https" {
            let tls = ClientTlsConfig::new().with_native_roots().timeout(CONNECT_TIMEOUT);
            server = server.tls_config(tls).context("cannot set up TLS")?;
        }
        let login = NodeUrl(url).basic_auth().map(|login| login.parse());
        Ok(Self {
            name,
            channel: server.connect_lazy(),
            login: login.transpose()?,
            pace: Pace::default(),
            queue: Default::default(),
            failed_at: Mutex::default(),
            lacking: Mutex::default(),
        })
    }

    pub async fn await_pace(&self) {
        let _first_in_queue = self.queue.lock().await;
        while let Some(delay) = self.pace.delay() {
            tokio::time::sleep(delay).await;
        }
    }

    pub fn is_shunned(&self) -> bool {
        self.failed_at.lock().is_some_and(|at| at.elapsed() < SHUNNED)
    }

    pub fn shun(&self) {
        *self.failed_at.lock() = Some(Instant::now());
    }

    pub fn lacks(&self, method: Method) -> bool {
        self.lacking.lock().iter().any(|(lacked, at)| *lacked == method && at.elapsed() < UPGRADE)
    }

    async fn begin<Q>(&self, message: Q, most_bytes: usize) -> Result<(Grpc<Channel>, Request<Q>), Status> {
        let mut client = Grpc::new(self.channel.clone()).max_decoding_message_size(most_bytes);
        client.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let mut request = Request::new(message);
        if let Some(login) = &self.login {
            request.metadata_mut().insert("authorization", login.clone());
        }
        Ok((client, request))
    }

    fn note(&self, method: Method, status: &Status) -> CallError {
        match status.code() {
            Code::Unimplemented => {
                let mut lacking = self.lacking.lock();
                lacking.retain(|(lacked, _)| *lacked != method);
                lacking.push((method, Instant::now()));
            }
            Code::Unavailable | Code::DeadlineExceeded | Code::Unknown | Code::Cancelled => self.shun(),
            _ => {}
        }
        CallError::new(method, status)
    }

    pub async fn call<Q: Message + 'static, A: Message + Default + 'static>(
        &self,
        method: Method,
        message: Q,
        most_bytes: usize,
        patience: Duration,
    ) -> Result<A, CallError> {
        let call = async {
            let (mut client, request) = self.begin(message, most_bytes).await?;
            client.unary(request, PathAndQuery::from_static(method), ProstCodec::default()).await
        };
        let late = |_| Err(Status::deadline_exceeded(format!("no answer in {patience:?}")));
        let answer = tokio::time::timeout(patience, call).await.unwrap_or_else(late);
        answer.map(tonic::Response::into_inner).map_err(|status| self.note(method, &status))
    }

    pub async fn stream<Q: Message + 'static, A: Message + Default + 'static>(
        &self,
        method: Method,
        message: Q,
        most_bytes: usize,
    ) -> Result<Streaming<A>, CallError> {
        let open = async {
            let (mut client, request) = self.begin(message, most_bytes).await?;
            client.server_streaming(request, PathAndQuery::from_static(method), ProstCodec::default()).await
        };
        open.await.map(tonic::Response::into_inner).map_err(|status| self.note(method, &status))
    }
}
