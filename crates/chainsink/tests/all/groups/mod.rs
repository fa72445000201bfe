//! Profiles, and changing them without loading again: the real binary, on a real server, with a mock node.

mod adding;
mod dropping;
mod following;
mod layouts;
mod ledger;
mod presets;
mod profiles;
mod pruning;
mod rebuilding;
mod settings;
