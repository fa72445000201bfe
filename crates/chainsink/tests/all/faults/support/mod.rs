//! What the tests share.

pub mod bitcoin;
pub mod cardano;
pub mod dice;
pub mod disk;
pub mod flow;
pub mod gate;
pub mod hive;
pub mod machine;
pub mod plan;
pub mod proxy;
pub mod reader;
pub mod round;
pub mod scenario;
pub mod seed;
pub mod server;
pub mod session;
pub mod user;
pub mod user_commands;
pub mod user_sql;
pub mod world;
