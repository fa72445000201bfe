//! Faults that lie in a snapshot's files, not in the machine.

use std::fmt::Display;

use anyhow::{Error, anyhow};
use chainsink_engine::Hint;

/// Context for an error that no further run on the same file can get past. Whatever was loaded from the file
/// is then to be discarded.
#[derive(Debug, thiserror::Error)]
#[error("bad snapshot")]
pub struct BadSnapshot;

pub fn fault(cause: impl Display, way_out: &str) -> Error {
    anyhow!("{cause}").context(BadSnapshot).context(Hint(way_out.to_owned()))
}

pub fn damaged(cause: impl Display) -> Error {
    fault(cause, "download, copy or export the file again")
}
