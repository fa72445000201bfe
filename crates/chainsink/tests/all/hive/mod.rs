//! `sync hive`, tried as a user would: the real binary, on a real server, with real and generated block logs,
//! and mock nodes.

mod block_logs;
mod filters;
mod following;
mod following_forks;
mod following_troubles;
mod mainnet;
mod operating;
mod protocol;
mod resuming;
mod sources;
mod support;
