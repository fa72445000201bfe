//! Tries chainsink as a user would: the real binary, on a real PostgreSQL server, with files and mock nodes.
//!
//! Each area is a module, so `cargo test --workspace --test all hive::` runs one of them. They make one program
//! in order to share a server and the generated chains, and so that no area waits for another's slowest test.
//! Only `bad_input` is a program of its own, because it limits the memory of its whole process.

mod bitcoin;
mod db_sync;
mod faults;
mod flow;
mod follow;
mod groups;
mod history;
mod hive;
mod ledger;
mod limits;
mod off_chain;
mod pages;
mod parquet;
mod released;
mod seed;
mod support;
