//! Every parser gets damaged copies of generated inputs, and the command gets inputs past its limits.

mod bitcoin;
mod cardano;
mod cardano_messages;
mod documents;
mod flow;
mod hive;
mod limits;
mod settings;
mod stored;
mod support;
