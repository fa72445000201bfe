//! Parquet files give the answers that PostgreSQL gives, however they came to be written.

mod bitcoin;
mod cardano;
mod guards;
mod spark_and_s3;
mod support;
