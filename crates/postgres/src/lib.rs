//! The PostgreSQL sink. [`Database`] is the engine's `LiveSink`, and [`Staging`] is a `Sink` for imports.
//! A [`Draft`] takes a first load into the private server.

mod bookkeeping;
mod database;
mod draft;
mod groups;
mod inspect;
mod server;
mod tables;
mod undo;
mod write;

pub use bookkeeping::own_tables::drop_own_group;
pub use database::claim::{Claim, Settings};
pub use database::reset::Reset;
pub use database::{Database, Opening, Resync, SyncPlan};
pub use draft::{Draft, DraftFolder, DraftProgress};
pub use inspect::reader::{BackFill, Reader, Status};
pub use inspect::sizes::{TableSize, table_sizes};
pub use inspect::verify::{Digest, Report, Summary, Summing};
pub use server::connection::Connection;
pub use server::errors::{HAS_DEPENDENTS, Persistence, UNIQUE_VIOLATION, persistence_of};
pub use server::locks::without_queueing;
pub use server::pool::{Attempt, Pool};
pub use server::side::{SideConnection, SideRows};
pub use server::target::Target;
#[doc(hidden)]
pub use sqlx;
pub use write::staging::Staging;
