//! Where blocks come from.

mod files;
mod node;

pub use files::BlockFiles;
pub use node::{Access, RpcNode};
