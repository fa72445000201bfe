//! Hive's binary and JSON forms. One table of layouts drives both directions.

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
pub use kind::{Field, Kind, Layout};
pub use operations::*;
pub use pack::Packer;
pub use render::{Mention, Renderer, Role, append_text};
pub use wire::Reader;
