//! Talking to PostgreSQL: connections, their locks, and the server's errors.

pub mod blocker;
pub mod connection;
pub mod errors;
pub mod locks;
pub mod pool;
pub mod side;
pub mod target;
pub mod writer_lock;
