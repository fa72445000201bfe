//! Turns nodes, which fail and fork, into a [`Source`](crate::Source) of one unbroken chain.

pub mod final_blocks;
pub mod follower;
pub mod pending;
pub mod probe;
pub mod recent;
