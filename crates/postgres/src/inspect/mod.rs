//! Reading a database without changing it, for `status`, `verify` and the status page.

pub mod reader;
pub mod sizes;
pub mod verify;
