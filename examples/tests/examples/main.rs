//! Runs the example programs as a user would, against a real PostgreSQL.

mod new_table;
mod own_tables;
mod support;
mod toy_chain;
