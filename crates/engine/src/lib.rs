//! The pipeline that turns a chain's blocks into rows. It knows no chain and no database: a [`Chain`]
//! says what a block means, a [`Source`] supplies blocks, and a [`Sink`] stores rows.

mod back_fill;
mod backoff;
mod batch;
mod budget;
mod bulk;
mod chain;
mod error;
mod extended;
mod follow;
mod import;
mod in_order;
pub mod journal;
pub mod keys;
mod load;
mod look_ahead;
mod meter;
mod node;
mod progress;
mod rollback;
mod rows;
pub mod schema;
mod scope;
mod sink;
mod source;
mod sync;
mod writers;

pub use back_fill::{Diverged, Sources};
pub use backoff::{Backoff, pause};
pub use batch::{Batch, TableRows};
pub use budget::Budget;
pub use bulk::{Bulk, FEW_ROWS, TakeRows};
pub use chain::{Chain, Detail, Hash, Header, Identity, Point, name_of};
pub use error::{Hint, Stop, Stopped, WithHint, check_stop, describe};
pub use extended::{Extended, Resolved, Write};
pub use import::{Import, Importer};
pub use look_ahead::{Horizon, Outline};
pub use meter::Step;
pub use node::{Feed, Live, News, Node, Thresholds, Unusable};
pub use progress::{Phase, Progress, Rollback, Snapshot};
pub use rollback::{Back, roll_back};
pub use rows::{Lap, Rows};
pub use scope::Scope;
pub use sink::{FillBulk, Position, Sink, Stage, Staged, Store, Stored};
pub use source::{History, Located, NoHistory, RawBlocks, Source};
pub use sync::Syncer;
