//! Parquet files give the answers that PostgreSQL gives, however they came to be written.

mod bitcoin;
mod cardano;
mod flow;
mod guards;
mod hive;
mod spark_and_s3;
pub mod support;
