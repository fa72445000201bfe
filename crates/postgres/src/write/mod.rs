//! Writing and committing rows. Every way of writing goes through one transaction of binary `COPY`.

pub mod amend;
pub mod blocks;
pub mod copy;
pub mod deferred;
pub mod prune;
pub mod staging;
