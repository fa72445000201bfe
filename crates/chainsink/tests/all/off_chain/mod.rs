//! Off-chain metadata. Every link in these chains leads to a mock server on loopback.

mod documents;
mod following;
mod limits;
mod retries;
mod support;
