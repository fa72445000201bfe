//! Every parser gets damaged copies of generated inputs.
//!
//! This is a program of its own, because it limits the memory of its whole process.

mod bitcoin;
mod cardano;
mod cardano_messages;
mod documents;
mod flow;
mod hive;
mod settings;
mod stored;
mod support;
