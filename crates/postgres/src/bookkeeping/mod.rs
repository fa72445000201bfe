//! Our own tables in the SQL schema `chainsink`: which chain this is, how far each group is, and the journal.

pub mod finality;
pub mod journal_pages;
pub mod lanes;
pub mod metadata;
pub mod migrate;
pub mod once;
pub mod own_tables;
