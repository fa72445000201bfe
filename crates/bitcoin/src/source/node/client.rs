//! JSON-RPC over HTTP.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use chainsink_engine::{Hint, NodeUrl, Stop, Unusable, WithHint, http, until_stopped};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::Response;
use ureq::{Agent, Body};

/// The time limit for the whole of a call that brings no block.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest silence before or within a block. A block may take any time in all, if it comes at the engine's
/// least rate.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);
/// The error codes for an unknown block and for an unknown height.
const NOT_FOUND: [i64; 2] = [-5, -8];

/// An HTTP server, shown without its password.
pub struct Server {
    pub url: NodeUrl,
    /// The value of the `Authorization` header.
    login: Option<String>,
}

impl Server {
    pub fn parse(text: &str, flag: &str) -> Result<Self> {
        let mut url = NodeUrl::parse(text, flag)?;
        let login = url.basic_auth();
        _ = url.0.set_password(None).and(url.0.set_username(""));
        Ok(Self { url, login })
    }

    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }

    /// The same host at another port, with no login.
    pub fn at_port(&self, port: u16) -> Self {
        let mut url = self.url.0.clone();
        _ = url.set_port(Some(port));
        url.set_path("");
        Self { url: NodeUrl(url), login: None }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

pub struct Client {
    agent: Agent,
    pub server: Server,
    cookie: Cookie,
    stop: Stop,
}

pub enum Cookie {
    Named(PathBuf),
    /// The cookie is the first of these files that exists. A node that is down has none.
    Sought(Vec<PathBuf>),
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<RpcError>,
}

#[derive(Deserialize)]
pub struct RpcError {
    code: i64,
    message: String,
}

impl RpcError {
    /// `None` if the node only lacks what was asked for.
    pub fn into_error(self, method: &str) -> Option<Error> {
        let error = anyhow!("it refuses {method}: {:?} (code {})", self.message, self.code);
        if self.message.contains("pruned") {
            let hint = "start from a --snapshot that the node has the later blocks of, \
                        or use a node that is not pruned";
            return Some(error.context(Unusable).context(Hint(hint.to_owned())));
        }
        (!NOT_FOUND.contains(&self.code)).then_some(error)
    }
}

impl Client {
    pub fn new(server: Server, cookie: Cookie, stop: Stop) -> Self {
        let config = http::node_config(super::BLOCKS_IN_FLIGHT + 1)
            .timeout_recv_response(Some(SILENCE_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT));
        Self { agent: config.build().into(), server, cookie, stop }
    }

    /// The node writes a new cookie at each start, so it is read for each call.
    fn login(&self) -> Result<Option<String>> {
        let path = match &self.cookie {
            Cookie::Named(path) => Some(path),
            Cookie::Sought(paths) => paths.iter().find(|path| path.exists()),
        };
        let Some(path) = path else { return Ok(self.server.login.clone()) };
        let cookie = std::fs::read(path)
            .with_context(|| format!("cannot read its cookie {}", path.display()))
            .hint("check that the node is up, and that you may read the file")?;
        Ok(Some(http::basic_auth(cookie.trim_ascii())))
    }

    pub fn post(&self, method: &str, params: Value, time_limit: Option<Duration>) -> Result<Response<Body>> {
        let mut request =
            self.agent.post(self.server.url.0.as_str()).config().timeout_global(time_limit).build();
        let login = self.login()?;
        if let Some(login) = &login {
            request = request.header("Authorization", login);
        }
        let call = json!({"jsonrpc": "1.0", "id": 1, "method": method, "params": params});
        let response = request.content_type("application/json").send(call.to_string())?;
        if !matches!(response.status().as_u16(), 401 | 403) {
            return Ok(response);
        }
        let error = anyhow!("it refuses the login ({})", response.status());
        let error = if self.login()? == login { error.context(Unusable) } else { error };
        Err(error).hint(
            "give --rpc as http://USER:PASSWORD@HOST:PORT, or name the node's .cookie with --rpc-cookie",
        )
    }

    /// `None` if the node has no such block.
    pub fn call<T: DeserializeOwned>(
        self: &Arc<Self>,
        method: &'static str,
        params: Value,
    ) -> Result<Option<T>> {
        let client = self.clone();
        let (status, text) = until_stopped(&self.stop, move || {
            let mut response = client.post(method, params, Some(CALL_TIMEOUT))?;
            Ok((response.status(), response.body_mut().read_to_vec()?))
        })?;
        let reply: Reply<T> = serde_json::from_slice(&text)
            .map_err(|_| anyhow!("its answer to {method} is not a Bitcoin node's ({status})"))?;
        match reply.error.and_then(|refusal| refusal.into_error(method)) {
            Some(error) => Err(error),
            None => Ok(reply.result),
        }
    }

    pub fn get(&self, server: &Server, path: &str) -> Result<Response<Body>> {
        let mut request = self.agent.get(format!("{}/{path}", server.url.0.as_str().trim_end_matches('/')));
        if let Some(login) = &server.login {
            request = request.header("Authorization", login);
        }
        Ok(request.call()?)
    }
}
