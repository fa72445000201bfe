//! The JSON-RPC envelope, and hived's way of reading parameters.

use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::{BLOCK_RANGE, HistoryCall, PROPERTIES, State, Trouble, VIRTUAL_OPS, View};
use crate::hive::value::write_joined;
use crate::http::{Request, Response};

const BAD_JSON: i32 = -32700;
const BAD_PARAMETER: i32 = -32000;
const FAILED_CHECK: i32 = -32003;

pub struct Failure(i32, String);

pub fn check(holds: bool, message: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure(FAILED_CHECK, format!("Assert Exception:{message}"))) }
}

pub struct Params<'a>(&'a Json);

impl Params<'_> {
    /// It may be in quotes, and a negative one wraps round.
    pub fn number(&self, name: &str) -> Result<Option<u64>, Failure> {
        let text = match &self.0[name] {
            Json::Null => return Ok(None),
            Json::String(text) => text.clone(),
            other => other.to_string(),
        };
        let failure = |_| Failure(BAD_PARAMETER, "Parse Error:Couldn't parse uint64_t".to_owned());
        text.parse::<i128>().map(|number| Some(number as u64)).map_err(failure)
    }

    pub fn block_number(&self, name: &str) -> Result<u32, Failure> {
        Ok(self.number(name)?.unwrap_or(0) as u32)
    }

    pub fn flag(&self, name: &str) -> Result<bool, Failure> {
        match &self.0[name] {
            Json::Null => Ok(false),
            Json::Bool(flag) => Ok(*flag),
            other => (other.as_str().and_then(|text| text.parse().ok()))
                .ok_or(Failure(BAD_PARAMETER, "Bad Cast:Cannot convert string to bool".to_owned())),
        }
    }
}

pub(super) fn respond(state: &Mutex<State>, request: &Request) -> Option<Response> {
    let latency = {
        let mut state = state.lock();
        state.open_requests += 1;
        state.most_open_requests = state.most_open_requests.max(state.open_requests);
        state.latency
    };
    std::thread::sleep(latency);
    let (mut body, mut troubles) = (Vec::new(), Vec::new());
    let mut reply_to = |call: &Json, out: &mut Vec<u8>| {
        if call["method"] == VIRTUAL_OPS {
            let params = &call["params"];
            let [begin, end] =
                ["block_range_begin", "block_range_end"].map(|name| params[name].as_u64().unwrap_or(0));
            let noted = HistoryCall {
                at: Instant::now(),
                blocks: begin..end,
                is_filtered: !params["filter"].is_null(),
            };
            state.lock().history_calls.push(noted);
        }
        let (view, trouble) = state.lock().admit(call["method"].as_str().unwrap_or_default());
        write_reply(&call["id"], out, |out| match trouble {
            Some(Trouble::Busy) => Err(Failure(FAILED_CHECK, "Unable to acquire database lock".to_owned())),
            _ => view.answer(call, out),
        });
        troubles.extend(trouble);
    };
    match serde_json::from_slice(&request.body) {
        Ok(Json::Array(batch)) => write_joined(*b"[]", &batch, &mut body, reply_to),
        Ok(call) => reply_to(&call, &mut body),
        Err(error) => write_reply(&Json::Null, &mut body, |_| Err(Failure(BAD_JSON, error.to_string()))),
    }
    state.lock().open_requests -= 1;
    troubles.iter().try_fold(Response::new(200, body), |response, trouble| match trouble {
        Trouble::HangUp => None,
        Trouble::BadGateway => Some(Response::new(502, "<html><body>502 Bad Gateway</body></html>")),
        &Trouble::Overloaded(status, retry_after) => {
            Some(Response { retry_after, ..Response::new(status, "") })
        }
        Trouble::CutShort => Some(Response { cut: true, ..response }),
        _ => Some(response),
    })
}

fn write_reply(id: &Json, out: &mut Vec<u8>, result: impl FnOnce(&mut Vec<u8>) -> Result<(), Failure>) {
    out.extend(br#"{"jsonrpc":"2.0","#);
    let start = out.len();
    out.extend(br#""result":"#);
    if let Err(Failure(code, message)) = result(out) {
        out.truncate(start);
        out.extend(format!(r#""error":{}"#, json!({"code": code, "message": message})).as_bytes());
    }
    out.extend(format!(r#","id":{id}}}"#).as_bytes());
}

impl View {
    fn answer(&self, call: &Json, out: &mut Vec<u8>) -> Result<(), Failure> {
        let (method, params) = (call["method"].as_str().unwrap_or_default(), Params(&call["params"]));
        let lacks_api = method.starts_with("account_history_api.") && !self.has_history;
        check(!lacks_api, "api_itr != data._registered_apis.end(): Could not find API account_history_api")?;
        match method {
            PROPERTIES => self.properties(out),
            BLOCK_RANGE => self.block_range(&params, out),
            "block_api.get_block" => self.one_block(&params, out),
            "block_api.get_block_header" => self.header(&params, out),
            VIRTUAL_OPS => self.virtual_ops(&params, out),
            "account_history_api.get_ops_in_block" => self.ops_in_block(&params, out),
            _ => {
                check(false, &format!("method_itr != api_itr->second.end(): Could not find method {method}"))
            }
        }
    }
}
