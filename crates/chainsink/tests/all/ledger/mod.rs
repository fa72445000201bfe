//! Cardano's group `ledger`, tried as a user would: the real binary, on a real server.

mod checks;
mod forged;
mod large_epochs;
mod preview;
mod profiles;
mod recovery;
mod tables;
