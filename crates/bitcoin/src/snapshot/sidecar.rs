//! The `.sha256` file beside a Teranode file.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result};
use chainsink_engine::{Hash, WithHint};
use tracing::warn;

use super::fault::fault;

const MOST_BYTES: u64 = 4096;
const WAY_OUT: &str = "fetch the file and its .sha256 sidecar again, from the same export";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    Verify,
    Skip,
}

impl Checksum {
    /// The digest that the file must have, if it has a sidecar and that is to be heeded.
    pub fn expected_of(self, file: &Path) -> Result<Option<Hash>> {
        if self == Self::Skip {
            return Ok(None);
        }
        let sidecar = file.with_added_extension("sha256");
        let mut text = Vec::new();
        match File::open(&sidecar).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut text)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                warn!("there is no checksum sidecar {}, so the file is not verified", sidecar.display());
                return Ok(None);
            }
            read => read.with_context(|| format!("cannot read {}", sidecar.display())).hint(WAY_OUT)?,
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        parse(&String::from_utf8_lossy(&text), &name)
            .map(Some)
            .map_err(|cause| fault(format!("the checksum sidecar {} {cause}", sidecar.display()), WAY_OUT))
    }
}

fn parse(text: &str, name: &str) -> Result<Hash, String> {
    let mut fields = text.split_whitespace();
    let mut digest = Hash::default();
    const_hex::decode_to_slice(fields.next().ok_or("is empty")?, &mut digest)
        .map_err(|_| "does not start with 64 hex digits")?;
    match fields.next() {
        Some(other) if other != name => Err(format!("is for another file, {other}")),
        _ => Ok(digest),
    }
}

pub fn compare(expected: Hash, found: Hash) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let (expected, found) = (const_hex::encode(expected), const_hex::encode(found));
    Err(fault(format!("checksum mismatch: its SHA-256 is {found}, and its sidecar says {expected}"), WAY_OUT))
}
