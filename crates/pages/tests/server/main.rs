//! Writes tables by pages, has a real server load the same rows by `COPY`, and compares the two.

mod indexes;
mod random;
mod refusals;
mod twins;
mod values;
