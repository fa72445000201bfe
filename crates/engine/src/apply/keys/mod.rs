//! The key store: a cache of what a block must know of earlier blocks.
//!
//! An input names its output by hash, and its row needs that output's id. To ask the sink for each would be far too
//! slow. So during a load the store has every key, as 128 bits of a keyed hash, and spills sorted runs to disk when
//! its share of memory is full. Once the tables have indexes it starts empty: each run of blocks is first applied as a
//! dry run, and the keys that it asked for are fetched together.
//!
//! The rows are the truth. Whatever the store holds can be read back from them, or made again from the blocks.

mod allocator;
pub mod map;
mod run;
pub mod store;
