//! The ways in which real nodes differ, and their troubles.

use std::ops::Range;
use std::time::Duration;

/// The default is a healthy, current node.
#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    /// Before each answer, and before a stream's first message. Calls wait side by side.
    pub latency: Duration,
    /// More are `ResourceExhausted`. A tenth of them may come at once.
    pub calls_per_second: Option<u32>,
    /// `Unavailable`, `Internal` and `DeadlineExceeded` by turns.
    pub fails_one_in: Option<u64>,

    pub lacks_receipt_calls: bool,
    pub lacks_execution_data: bool,
    pub lacks_streams: bool,
    /// It does not say how much computation a transaction used, except in execution data.
    pub lacks_computation: bool,
    /// It joined after the spork began, and has nothing below this height.
    pub root_height: Option<u64>,

    /// It knows of no block above this height.
    pub stuck_at: Option<u64>,
    /// A load balancer gives one call in this many to a backend that is `stale_by` blocks behind.
    pub stale_one_in: Option<u64>,
    pub stale_by: u64,
    /// Its execution data ends so many blocks below its sealed head.
    pub execution_data_lag: u64,
    /// It silently answers for no more than so many heights of an event range.
    pub longest_range: Option<u64>,

    /// It has not received the collections of these heights. Its execution data has them all the same.
    pub missing_collections: Range<u64>,
    /// The first transaction of each collection at these heights is not the guaranteed one, in any call.
    pub wrong_collections: Range<u64>,
    /// For an unsealed block it gives a rival's outcomes if there is one, and not those with most receipts.
    pub prefers_rivals: bool,
    /// It picks execution nodes by their receipts after the seal too, and calls what they say sealed.
    pub ignores_seals: bool,

    /// A stream breaks after so many messages, with an error and without one by turns.
    pub streams_break_after: Option<u64>,
    /// After so many messages a stream goes back by two.
    pub streams_repeat_every: Option<u64>,
    /// After so many messages a stream leaves one out.
    pub streams_skip_every: Option<u64>,
    /// Streams stay open and say nothing.
    pub streams_hang: bool,
}
