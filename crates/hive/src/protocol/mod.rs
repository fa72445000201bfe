//! Hive's binary and JSON forms. One table of declarations drives both directions.

pub mod asset;
pub mod block;
mod json;
mod keys;
mod kind;
mod operations;
mod pack;
mod render;
mod wire;

pub use json::{Document, Json};
pub use kind::{Alternative, Field, Kind};
pub use operations::*;
pub use pack::Packer;
pub use render::{AccountRole, Mention, Renderer, append_text};
pub use wire::Reader;
