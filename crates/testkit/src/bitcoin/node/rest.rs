//! Blocks by plain HTTP: the REST interface of Core and SV Node, and Teranode's asset server.

use std::sync::Arc;

use super::State;
use crate::bitcoin::MAINNET_MAGIC;
use crate::http::Response;

impl State {
    pub(super) fn answer_rest(&mut self, path: &str) -> Response {
        self.note("rest");
        if self.warm_up_calls > 0 {
            return Response::new(503, "Service temporarily unavailable: Loading block index...\r\n");
        }
        match rest_hash(path).and_then(|hash| self.find(hash)?.bytes.clone()) {
            Some(body) => {
                Response { status: 200, body, streamed: false, cut: self.cuts_body(), retry_after: None }
            }
            None => Response::new(404, "not found\r\n"),
        }
    }

    pub(super) fn answer_asset(&mut self, target: &str) -> Response {
        self.note("asset");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if let Some(stored) = path.strip_prefix("/api/v1/block/").and_then(|hash| self.find(hash)) {
            return Response::new(200, stored.summary.clone());
        }
        let legacy_hash = path.strip_prefix("/api/v1/block_legacy/");
        let Some(mut body) = legacy_hash.or(rest_hash(path)).and_then(|hash| self.find(hash)?.bytes.clone())
        else {
            return Response::new(404, r#"{"message":"Not Found"}"#);
        };
        if legacy_hash.is_none() || query != "wire=1" || self.always_prefixes {
            // Mainnet's magic on every network, and a size that is not to be trusted.
            body = Arc::new([&MAINNET_MAGIC[..], &80u32.to_le_bytes(), &body].concat());
        }
        Response { status: 200, body, streamed: true, cut: self.cuts_body(), retry_after: None }
    }
}

fn rest_hash(path: &str) -> Option<&str> {
    path.strip_prefix("/rest/block/")?.strip_suffix(".bin")
}
