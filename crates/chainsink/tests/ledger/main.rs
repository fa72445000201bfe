//! Cardano's group `ledger`, tried as a user would: the real binary, on a real server.

mod checks;
mod forged;
mod large_epochs;
mod preview;
mod profiles;
mod recovery;
#[allow(dead_code, reason = "shared with the tests of following")]
#[path = "../follow/support/mod.rs"]
mod support;
mod tables;
