//! `sync bitcoin`, tried as a user would: the real binary, on a real server, with generated and real files,
//! mock nodes, and a real node in regtest.

mod block_files;
mod connections;
mod damage;
mod following;
mod large_blocks;
mod logins;
mod networks;
mod operating;
mod real_blocks;
mod real_files;
mod real_node;
mod rules;
mod snapshots;
mod support;
