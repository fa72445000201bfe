//! What the tests share.

#[allow(dead_code, reason = "shared with the tests of Cardano")]
#[path = "../../follow/support/http.rs"]
pub mod http;
pub mod scene;
#[allow(dead_code, reason = "shared with the tests of Bitcoin")]
#[path = "../../bitcoin/support/tls.rs"]
pub mod tls;
