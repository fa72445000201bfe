//! The SQL that a chain's declarations come to: tables, indexes, and queries for keys.

pub mod ddl;
pub mod drift;
pub mod indexes;
pub mod key_queries;
pub mod late_indexes;
pub mod removal;
pub mod replication;
