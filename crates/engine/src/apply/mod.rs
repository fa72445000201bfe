//! How a decoded block becomes rows. This is the one stage that runs in chain order: a [`Chain`](chain::Chain) writes
//! to [`Rows`](rows::Rows), which gives out ids, answers for keys, and collects the rows into batches.

pub mod chain;
pub mod keys;
pub mod own_tables;
pub mod rows;
pub mod spend_index;
pub mod spenders;
