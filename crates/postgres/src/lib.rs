//! The PostgreSQL sink.

mod advice;
mod amend;
mod books;
mod claim;
mod connection;
mod database;
mod ddl;
mod drift;
mod groups;
mod index;
mod keys;
mod migrate;
mod orphans;
mod pages;
mod pool;
mod prepare;
mod prune;
mod reader;
mod reset;
mod rewind;
mod roster;
mod side;
mod sink;
mod staging;
mod target;
mod verify;
mod write;

pub use claim::{Claim, Settings};
pub use connection::is_transient;
pub use database::{Database, Opening, Wanted};
pub use pool::Pool;
pub use reader::{BackFill, Reader, Status};
pub use side::SideConnection;
pub use staging::Staging;
pub use target::Target;
pub use verify::{Digest, Report};
