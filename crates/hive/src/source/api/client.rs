//! JSON-RPC over HTTP.

use std::fmt;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Error, Result, anyhow, ensure};
use chainsink_engine::http::{self, ByteCount};
use chainsink_engine::{Backoff, Hint, NodeUrl, Pace, Stop, Unusable, check_stop, pause, until_stopped};
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::StatusCode;
use ureq::http::response::Parts;

use super::window::{IN_FLIGHT, Window};
use crate::Genesis;
use crate::protocol::block::{self, Header, Id};
use crate::protocol::{Document, Json, Reader};

const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// For the calls that following waits for: the head, and one block's id.
const URGENT_CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// This is enough for the largest block.
pub const MAX_REPLY_BYTES: usize = 64 << 20;
const UNKNOWN_METHOD: i64 = -32601;
/// A busy node refuses valid calls, and one behind a proxy may be a moment behind.
pub const QUICK_RETRIES: usize = 4;
/// Rather than wait longer for a node that has asked for a rest, a call fails, so that another node is tried.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Clones share their connections, pace and window.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: Arc<NodeUrl>,
    pace: Arc<Pace>,
    pub(super) window: Arc<Window>,
    pub(super) received: ByteCount,
    /// See [`Self::ask_urgently`].
    is_urgent: bool,
    /// Ends this client's pauses, and its reading of replies.
    stop: Stop,
}

/// The error for a reply that is longer than it may be.
#[derive(Debug, thiserror::Error)]
#[error("its reply is too long")]
pub struct TooLong;

/// Context for an error that a smaller order may cure.
#[derive(Debug, thiserror::Error)]
#[error("it is overloaded")]
pub struct Overloaded;

/// Where a node stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Head {
    pub number: u32,
    pub id: Id,
    pub irreversible: u32,
}

pub struct Reply(Document);

impl Reply {
    pub fn result(&self) -> Result<Json<'_>> {
        self.0.root().get("result").context("its reply is not a Hive node's")
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn refusal(&self, method: &str) -> Option<Error> {
        let refusal = self.0.root().find("error")?;
        let message = refusal.find("message").unwrap_or(refusal).excerpt();
        let code = refusal.get("code").and_then(Json::parse::<i64>).unwrap_or_default();
        let error = anyhow!("it refuses {method}: {message:?} (code {code})");
        if code != UNKNOWN_METHOD && !message.contains("Could not find API") {
            return Some(error);
        }
        let api = method.split('.').next().unwrap_or(method);
        let other = if api == "account_history_api" { ", or pass --no-virtual-ops" } else { "" };
        Some(error.context(Unusable).context(Hint(format!("use a node with the plugin {api}{other}"))))
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the node at {}", self.url)
    }
}

impl Client {
    pub fn new(text: &str) -> Result<Self> {
        let url = NodeUrl::parse(text, "--api")?;
        Ok(Self {
            agent: http::node_config(IN_FLIGHT + 1).build().into(),
            url: url.into(),
            pace: Arc::default(),
            window: Arc::default(),
            received: ByteCount::default(),
            is_urgent: false,
            stop: Stop::new(),
        })
    }

    pub(super) fn until(&self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self.clone() }
    }

    /// Makes small calls that following waits for. They do not queue behind orders, which may hang, they have a
    /// short time limit, and the wait for them ends when `stop` fires.
    pub(super) fn ask_urgently<T: Send + 'static>(
        &self,
        stop: &Stop,
        calls: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let client = Self { is_urgent: true, ..self.until(stop) };
        until_stopped(stop, move || calls(&client))
    }

    /// A public node limits how often it may be asked.
    pub(super) fn poll_period(&self) -> Duration {
        Duration::from_millis(if self.url.is_local() { 100 } else { 500 })
    }

    /// Reads at most one byte more than `most_bytes`, which is enough to tell that a reply is too long.
    fn exchange(&self, call: &str, most_bytes: usize) -> Result<(Parts, Vec<u8>), ureq::Error> {
        let time_limit = if self.is_urgent { URGENT_CALL_TIMEOUT } else { CALL_TIMEOUT };
        let request = self.agent.post(self.url.0.as_str()).config().timeout_global(Some(time_limit)).build();
        let response = request.content_type("application/json").send(call)?;
        let (head, body) = response.into_parts();
        let mut text = Vec::new();
        if head.status == StatusCode::OK {
            text.reserve(body.content_length().unwrap_or(0).min(most_bytes as u64) as usize);
            self.received
                .reader(body.into_reader(), &self.stop)
                .take(most_bytes as u64 + 1)
                .read_to_end(&mut text)?;
        }
        Ok((head, text))
    }

    fn await_pace(&self) -> Result<()> {
        while let Some(delay) = self.pace.delay() {
            ensure!(delay <= LONGEST_WAIT, "it is overloaded, and has asked for a pause");
            pause(delay, &self.stop)?;
        }
        check_stop(&self.stop)
    }

    fn post(&self, call: &str, most_bytes: usize) -> Result<Reply> {
        let mut pauses = Backoff::default().take(QUICK_RETRIES);
        let text = loop {
            let permit = if self.is_urgent { self.window.jump_queue() } else { self.window.await_permit() };
            self.await_pace()?;
            let (head, text) = match self.exchange(call, most_bytes) {
                Err(error @ ureq::Error::Timeout(_)) => {
                    permit.met_overload();
                    return Err(error.into());
                }
                exchanged => exchanged?,
            };
            let refusal = || anyhow!("it answers with HTTP {}", head.status);
            match head.status.as_u16() {
                200 => {
                    permit.went_well();
                    self.pace.accepted();
                    break text;
                }
                429 => self.pace.refused(),
                503 | 504 => {}
                _ => return Err(refusal()),
            }
            let asked = head.headers.get("retry-after").and_then(|value| retry_after(value.to_str().ok()?));
            self.pace.rest(asked.unwrap_or_default());
            permit.met_overload();
            if head.status == StatusCode::GATEWAY_TIMEOUT {
                // The same call would take too long again.
                return Err(refusal().context(Overloaded));
            }
            self.pace.rest(5 * pauses.next().ok_or_else(refusal)?);
        };
        if text.len() > most_bytes {
            return Err(Error::msg(TooLong));
        }
        Ok(Reply(Document::parse(text).context("its reply is not a Hive node's")?))
    }

    pub(super) fn call(&self, method: &str, params: Value, most_bytes: usize) -> Result<Reply> {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let mut pauses = Backoff::default().take(QUICK_RETRIES);
        loop {
            let reply = self.post(&call, most_bytes)?;
            let Some(refusal) = reply.refusal(method) else { return Ok(reply) };
            match pauses.next() {
                Some(time) if !refusal.is::<Unusable>() => pause(time, &self.stop)?,
                _ => return Err(refusal),
            }
        }
    }

    pub(super) fn head(&self) -> Result<Head> {
        let reply = self.call("database_api.get_dynamic_global_properties", json!({}), MAX_REPLY_BYTES)?;
        let result = reply.result()?;
        let number = result.get("head_block_number")?.parse::<i32>()?.max(0).cast_unsigned();
        let irreversible = number.min(result.get("last_irreversible_block_num")?.parse()?);
        Ok(Head { number, id: result.get("head_block_id")?.hex()?, irreversible })
    }

    /// `None` if the node has no such block.
    fn with_block<T>(&self, number: u32, take: impl FnOnce(Json<'_>) -> Result<T>) -> Result<Option<T>> {
        let reply = self.call("block_api.get_block", json!({"block_num": number}), MAX_REPLY_BYTES)?;
        reply.result()?.find("block").map(take).transpose()
    }

    pub(super) fn id_at(&self, number: u32) -> Result<Option<Id>> {
        self.with_block(number, |block| block.get("block_id")?.hex())
    }

    pub fn genesis(&self) -> Result<Genesis> {
        let first = self.with_block(1, |json| {
            let mut bytes = Vec::new();
            block::pack(json, &mut bytes)?;
            Ok(Genesis::of(&Header::read(&mut Reader::new(&bytes))?))
        });
        first?.context("it does not have block 1")
    }
}

/// The header `Retry-After` has seconds or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().map(Duration::from_secs).ok().or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_pause_fails_calls_at_once() {
        let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        for header in [&in_an_hour, "18446744073709551615"] {
            let client = Client::new("127.0.0.1:1").unwrap();
            client.pace.rest(retry_after(header).unwrap());
            assert!(client.await_pace().is_err());
        }
    }
}
