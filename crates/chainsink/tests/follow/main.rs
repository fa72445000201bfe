//! Following Cardano's tip and operating the database, tried as a user would: the real binary, on a real
//! server, with a mock node on loopback.

mod events;
mod forks;
mod monitoring;
mod real_chains;
mod refusals;
mod resync;
mod rollback;
mod sources;
mod starting_and_stopping;
mod status_page;
mod support;
mod unsound_nodes;
mod verify;
