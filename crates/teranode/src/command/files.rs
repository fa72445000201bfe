//! Finds an export's two files, and checks all that can be checked before the set is read.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chainsink_bitcoin::hash::to_hex;
use chainsink_bitcoin::snapshot::{Checksum, Snapshot};
use chainsink_cli::Run;
use chainsink_engine::refuse;
use tracing::{info, warn};

use super::Seed;
use crate::Headers;

pub struct ExportPaths {
    /// The headers file is read even under `-skipHeaders`, if it is there, since it has the coinbases.
    headers: Option<PathBuf>,
    set: Option<PathBuf>,
    hash: String,
}

pub struct Export {
    pub headers: Option<Headers>,
    pub set: Option<Snapshot>,
}

impl ExportPaths {
    pub fn find(options: &Seed) -> Result<Self> {
        let (Some(folder), Some(hash)) = (&options.input_dir, &options.hash) else {
            refuse!("-inputDir and -hash are both needed"; "run chainsink seed -inputDir DIR -hash HASH");
        };
        let [headers, plain, packed] =
            ["utxo-headers", "utxo-set", "utxo-set.zst"].map(|kind| folder.join(format!("{hash}.{kind}")));
        let headers = match is_there(&headers) {
            false if options.skip_headers => None,
            false => refuse!("{} does not exist", headers.display(); "{}", what_is_in(folder)),
            true => Some(headers),
        };
        let set = match (is_there(&plain), is_there(&packed)) {
            _ if options.skip_utxos => None,
            (true, false) => Some(plain),
            (false, true) => Some(packed),
            (true, true) => refuse!("both {} and its .zst exist", plain.display(); "move one of them away"),
            (false, false) => {
                refuse!("{} does not exist, nor its .zst", plain.display(); "{}", what_is_in(folder))
            }
        };
        Ok(Self { headers, set, hash: hash.clone() })
    }

    pub fn open(&self, checksum: Checksum, network: Option<&str>, run: &Run<'_>) -> Result<Export> {
        let set = self.set.as_ref().map(|path| open_set(path, checksum, run)).transpose()?;
        let check = |path: &PathBuf| Headers::check(path, checksum, network, run.resources());
        let headers = run.show(|| self.headers.as_ref().map(check).transpose())?;
        if let Some(headers) = &headers {
            if let Some(set) = &set {
                headers.check_belongs_with(&set.base)?;
            }
            info!("the headers are of {}, up to block {}", headers.network.name, headers.height);
        }
        let tip = set.as_ref().map(|set| set.base.hash).or(headers.as_ref().map(|headers| headers.tip.hash));
        if let Some(tip) = tip.map(|tip| to_hex(&tip)).filter(|tip| !tip.eq_ignore_ascii_case(&self.hash)) {
            warn!("the files are named {}, but they are at the block {tip}", self.hash);
        }
        Ok(Export { headers, set })
    }
}

/// A path that cannot be looked at counts as there, so that opening it tells why.
fn is_there(path: &Path) -> bool {
    path.try_exists().unwrap_or(true)
}

fn open_set(path: &Path, checksum: Checksum, run: &Run<'_>) -> Result<Snapshot> {
    let set = Snapshot::open(path, checksum, run.budget.item_bytes)?;
    if set.base.height.is_none() {
        refuse!(
            "{} is a dumptxoutset file, not a Teranode set", path.display();
            "load it with chainsink sync bitcoin --snapshot"
        );
    }
    Ok(set)
}

fn what_is_in(folder: &Path) -> String {
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut hashes: Vec<String> =
        names.filter_map(|name| Some(name.to_str()?.split_once(".utxo-headers")?.0.to_owned())).collect();
    hashes.sort();
    hashes.dedup();
    let found = if hashes.is_empty() { "none".to_owned() } else { hashes.join(", ") };
    format!("check -inputDir and -hash; that folder has headers for: {found}")
}
