//! Loading Cardano's history from a node's files, tried as a user would: the real binary, on a real server.

mod config;
mod connections;
mod errors;
mod generated;
mod hard_cases;
mod interruptions;
mod migrations;
mod preview;
mod private_server;
mod public_networks;
mod real_blocks;
mod schema;
mod source;
mod support;
