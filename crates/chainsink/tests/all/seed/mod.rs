//! Seeding Teranode's stores, tried as a user would: the real binary, on a real server.

mod bad_files;
mod existing_tables;
mod guards;
mod interruptions;
mod large;
mod real_files;
mod rows;
mod settings;
mod support;
