//! The PostgreSQL sink.

mod advice;
mod books;
mod claim;
mod connection;
mod ddl;
mod index;
mod keys;
mod pool;
mod prepare;
mod sink;
mod target;
mod write;

pub use sink::{Database, Settings};
pub use target::Target;
