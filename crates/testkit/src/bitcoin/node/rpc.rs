//! JSON-RPC, as each program answers it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bitcoin::consensus::encode::serialize_hex;
use serde_json::{Value, json};

use super::tree::Stored;
use super::{PASSWORD, Program, State, USER};
use crate::http::{Request, Response};

const UNKNOWN_METHOD: i32 = -32601;
const UNKNOWN_BLOCK: Failure = (-5, "Block not found");

type Failure = (i32, &'static str);

impl State {
    pub(super) fn answer_rpc(&mut self, request: &Request) -> Response {
        let is_sent = |login: &String| {
            request.authorization == Some(format!("Basic {}", BASE64_STANDARD.encode(login)))
        };
        if ![format!("{USER}:{PASSWORD}"), self.cookie()].iter().any(is_sent) {
            return Response::new(401, "");
        }
        let call: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let reply = match call.as_array().filter(|_| self.program != Program::Teranode) {
            Some(batch) => batch.iter().map(|call| self.reply_to(call)).collect(),
            None => self.reply_to(&call),
        };
        let status = match reply["error"]["code"].as_i64() {
            Some(_) if self.program == Program::Teranode => 200,
            Some(code) if code == i64::from(UNKNOWN_METHOD) => 404,
            Some(_) => 500,
            None => 200,
        };
        let has_block = call["method"] == "getblock" && status == 200 && self.program != Program::Teranode;
        Response { cut: has_block && self.cuts_body(), ..Response::new(status, format!("{reply}\n")) }
    }

    fn reply_to(&mut self, call: &Value) -> Value {
        let method = call["method"].as_str().unwrap_or_default();
        self.note(method);
        match self.call(method, &call["params"]) {
            Ok(result) => json!({"result": result, "error": null, "id": call["id"]}),
            Err((code, message)) => {
                json!({"result": null, "error": {"code": code, "message": message}, "id": call["id"]})
            }
        }
    }

    fn call(&mut self, method: &str, params: &Value) -> Result<Value, Failure> {
        if count_down(&mut self.warm_up_calls) {
            return Err((-28, "Loading block index..."));
        }
        let (tree, is_teranode) = (&self.tree, self.program == Program::Teranode);
        let named = || self.find(params[0].as_str().unwrap_or_default()).ok_or(UNKNOWN_BLOCK);
        let wants_hex = params[1] == false || params[1] == 0;
        Ok(match method {
            "getbestblockhash" => tree.tip().to_string().into(),
            "getblockcount" if !is_teranode => tree.height().into(),
            "getblockchaininfo" => {
                json!({"chain": "regtest", "blocks": tree.height(), "bestblockhash": tree.tip().to_string()})
            }
            "getblockhash" => {
                let hash = params[0].as_u64().and_then(|height| tree.active.get(height as usize));
                let failure = if is_teranode { UNKNOWN_BLOCK } else { (-8, "Block height out of range") };
                hash.ok_or(failure)?.to_string().into()
            }
            "getchaintips" => tree.tips(),
            "getblockheader" if wants_hex => serialize_hex(&named()?.header).into(),
            "getblock" if wants_hex && is_teranode => hex::encode(&named()?.summary).into(),
            "getblock" if wants_hex => {
                hex::encode(&**named()?.bytes.as_ref().ok_or((-1, "Block not available (pruned data)"))?)
                    .into()
            }
            "getblockheader" | "getblock" => tree.describe(named()?),
            _ => return Err((UNKNOWN_METHOD, "Method not found")),
        })
    }

    pub(super) fn find(&self, hash: &str) -> Option<&Stored> {
        self.tree.known.get(&hash.parse::<bitcoin::BlockHash>().ok()?)
    }

    pub(super) fn cuts_body(&mut self) -> bool {
        count_down(&mut self.short_bodies)
    }
}

/// Whether there was one left to take.
fn count_down(left: &mut usize) -> bool {
    std::mem::replace(left, left.saturating_sub(1)) > 0
}
