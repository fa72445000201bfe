//! The pipeline that turns a chain's blocks into rows. It knows no chain and no database: a [`Chain`]
//! says what a block means, a [`Source`] supplies blocks, and a [`Sink`] stores rows.

mod batch;
mod budget;
mod chain;
mod error;
mod in_order;
pub mod journal;
pub mod keys;
mod load;
mod look_ahead;
mod progress;
mod rows;
pub mod schema;
mod sink;
mod source;
mod sync;

pub use batch::{Batch, TableRows};
pub use budget::Budget;
pub use chain::{Chain, Detail, Hash, Header, Identity, Point};
pub use error::{Hint, Stop, Stopped, WithHint, check_stop, describe, pause};
pub use look_ahead::{Horizon, Outline};
pub use progress::{Phase, Progress, Snapshot};
pub use rows::Rows;
pub use sink::{Position, Sink, Staged, Stored};
pub use source::{History, Located, RawBlocks, Source};
pub use sync::Syncer;
