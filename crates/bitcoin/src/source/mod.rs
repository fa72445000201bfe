//! Where blocks come from.

mod files;
mod node;

pub use files::BlockFiles;
pub use node::{Access, RpcNode};

/// What a source knows of a block.
#[derive(Clone, Copy, Default)]
pub struct Whereabouts {
    pub height: Option<u64>,
    /// The height of the source's tip.
    pub reach: Option<u64>,
}
