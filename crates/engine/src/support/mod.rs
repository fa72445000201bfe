//! What the rest of the engine is built with. Nothing here knows of blocks or rows.

pub mod budget;
pub mod error;
pub mod http;
pub mod request;
pub mod retry;
pub mod threads;
pub mod turnstile;
