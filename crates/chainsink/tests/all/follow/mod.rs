//! Following Cardano's tip and operating the database, tried as a user would: the real binary, on a real
//! server, with a mock node on loopback.

mod events;
mod forks;
mod indexes;
mod locks;
mod monitoring;
mod poolers;
mod real_chains;
mod refusals;
mod replication;
mod reset;
mod resync;
mod rollback;
mod server_settings;
mod sources;
mod starting_and_stopping;
mod status_page;
mod unsound_nodes;
mod verify;
