//! Cardano's part of the command line.

mod db_sync;
mod rebuild;
mod sync;

pub use db_sync::DbSync;
pub use rebuild::Rebuild;
pub use sync::SyncCardano;
