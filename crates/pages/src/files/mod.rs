//! The files that are written: relations, and spools for what must wait.

pub mod folder;
pub mod relation;
pub mod spool;
