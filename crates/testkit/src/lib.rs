//! Chain generators and test servers. No part of the shipped binary.

pub mod bitcoin;
pub mod cardano;
pub mod command;
pub mod dolos;
pub mod flow;
pub mod gate;
pub mod hive;
pub mod http;
pub mod node;
pub mod outside;
pub mod postgres;
