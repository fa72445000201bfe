//! Tests of the engine as a whole, with a made-up chain and sinks in memory.

mod append_only;
mod fixtures;
mod follower;
mod journal;
mod layers;
mod ordering;
mod writers;
