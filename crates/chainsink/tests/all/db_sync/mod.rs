//! cardano-db-sync's command line and config.

mod command_line;
mod config_files;
mod cut_over;
mod insert_options;
mod support;
