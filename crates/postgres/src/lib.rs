//! The PostgreSQL sink.

mod advice;
mod books;
mod claim;
mod connection;
mod ddl;
mod drift;
mod index;
mod keys;
mod pool;
mod prepare;
mod reader;
mod reset;
mod rewind;
mod sink;
mod staging;
mod target;
pub mod teranode;
mod verify;
mod write;

pub use connection::is_transient;
pub use pool::Pool;
pub use reader::{Reader, Status};
pub use sink::{Database, Opening, Settings};
pub use staging::Staging;
pub use target::Target;
pub use verify::{Digest, Report};
