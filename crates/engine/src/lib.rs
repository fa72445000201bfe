//! The pipeline that turns a chain's blocks into rows. It knows no chain and no database: a [`Source`] supplies
//! blocks, a [`Chain`] says what they mean, and a [`Sink`] stores the rows.
//!
//! The modules are declared from the bottom up, and each uses only those that are declared before it.
//! `ARCHITECTURE.md` has a diagram and a glossary.

// Errors, retries, threads and the shares of memory.
mod support;

// What identifies a block and a chain.
mod block;

pub mod schema;

// How far the work is, for whoever shows it.
mod progress;

// Where rows go, and in which form they get there.
mod sink;

// Where blocks come from: files and nodes.
mod source;

// How a decoded block becomes rows.
mod apply;

// The one driver: it resumes, decodes, applies, writes and commits.
mod load;

// Sources that stay with nodes, and choose between forks.
mod follow;

// What to load next, for a database, a back-fill, an archive or an import.
mod sync;

#[cfg(test)]
mod tests;

// `refuse!` names it, so that its callers need no such dependency.
#[doc(hidden)]
pub use anyhow;
pub use apply::chain::{Chain, Detail};
pub use apply::own_tables::rows::OwnRows;
pub use apply::own_tables::{Extended, Resolved, Write};
pub use apply::rows::Rows;
pub use apply::rows::deferred::{DeferredRows, FEW_ROWS};
pub use apply::spend_index::Outline;
pub use block::{Hash, Header, Identity, Point, name_of};
pub use load::Resources;
pub use progress::meter::PipelineStep;
pub use progress::{Phase, Progress, ProgressReport, Rollback};
pub use schema::keys;
pub use schema::scope::{Marks, Scope};
pub use sink::batch::{Batch, TableRows};
pub use sink::draft::DraftSink;
pub use sink::live::{FillDeferred, LiveSink, RollbackTarget, TakeKey, TakeRows, roll_back};
pub use sink::position::{Diverged, Horizon, Position, Stage, Stored, decode_state};
pub use sink::{Checkpoint, Sink, StagedBatch, WriteCheckpoint, copy_format, journal};
pub use source::backlog::{Backlog, IndexPolicy};
pub use source::failover::{Failover, IF_NO_NODE_ANSWERS};
pub use source::node::{Feed, FeedEvent, Node, NodeSet, TipRule, Unusable};
pub use source::node_url::NodeUrl;
pub use source::pace::Pace;
pub use source::polling::{Absence, Compare, Fetched, NodeHead, PolledNode, PollingFeed};
pub use source::watchdog::Watchdog;
pub use source::{History, Located, RawBlocks, Source, Sources};
pub use support::budget::Budget;
pub use support::error::{Hint, Remedy, Stop, Stopped, WithHint, check_stop, describe};
pub use support::http;
pub use support::request::{Request, until_stopped};
pub use support::retry::{Backoff, Retries, pause};
pub use support::threads::{beside, on_threads};
pub use sync::Syncer;
pub use sync::archive::Archiver;
pub use sync::import::{Import, import_file};
pub use sync::resync::prove_sources;
