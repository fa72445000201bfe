//! The PostgreSQL sink.

mod advice;
mod books;
mod claim;
mod connection;
mod ddl;
mod drift;
mod index;
mod keys;
mod orphans;
mod pool;
mod prepare;
mod reader;
mod reset;
mod rewind;
mod side;
mod sink;
mod target;
mod verify;
mod write;

pub use connection::is_transient;
pub use reader::{Reader, Status};
pub use side::SideConnection;
pub use sink::{Database, Opening, Settings};
pub use target::Target;
pub use verify::{Digest, Report};
