//! A `.utxo-headers` file that has been checked from end to end.

use std::path::Path;

use crate::header_records::{HeaderRecord, HeaderRecords};
use anyhow::{Context, Result};
use chainsink_bitcoin::hash::to_hex;
use chainsink_bitcoin::header::Header;
use chainsink_bitcoin::snapshot::files::FileParts;
use chainsink_bitcoin::snapshot::{BadSnapshot, Base, Checksum};
use chainsink_engine::{Hash, Phase, Resources, check_stop, refuse};

use super::coinbases::Coinbases;
use super::network::SeedNetwork;

pub struct Headers {
    pub tip: Header,
    pub height: u32,
    pub network: SeedNetwork,
    pub(super) coinbases: Coinbases,
    pub(super) files: FileParts,
    digest: Option<Hash>,
    longest_coinbase: usize,
}

impl Headers {
    /// `network` is Teranode's setting of that name.
    pub fn check(path: &Path, checksum: Checksum, network: Option<&str>, run: Resources<'_>) -> Result<Self> {
        let files = FileParts::at(path)?;
        if files.compressed {
            refuse!("{} is compressed, which only a UTXO set may be", path.display(); "unpack it with zstd -d");
        }
        let digest = checksum.expected_of(path)?;
        Self::scan(files, digest, network, run).with_context(|| format!("cannot load {}", path.display()))
    }

    fn scan(
        files: FileParts,
        digest: Option<Hash>,
        network: Option<&str>,
        run: Resources<'_>,
    ) -> Result<Self> {
        let (longest_coinbase, length) = (run.budget.item_bytes, files.bytes.unwrap_or(0));
        let mut records = HeaderRecords::open(&files, digest, longest_coinbase)?;
        run.progress.begin(Phase::Importing, length);
        let scanned = network_of(&files, longest_coinbase, network)
            .and_then(|network| Ok((walk(&mut records, &files, &network, run)?, network)));
        match scanned {
            Ok(((tip, coinbases), network)) => Ok(Self {
                tip,
                height: records.tip_height,
                network,
                coinbases,
                files,
                digest,
                longest_coinbase,
            }),
            // This tells a bad copy from a bad export.
            Err(error) if records.verify_rest(length, run.stop).is_err_and(|end| end.is::<BadSnapshot>()) => {
                Err(error.context("its checksum is not the one in its sidecar"))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn records(&self) -> Result<HeaderRecords> {
        let records = HeaderRecords::open(&self.files, self.digest, self.longest_coinbase)?;
        if records.tip_hash != self.tip.hash {
            refuse!("{} has been replaced", self.files.path.display(); "run again");
        }
        Ok(records)
    }

    pub fn check_belongs_with(&self, set: &Base) -> Result<()> {
        let (height, parent) = (set.height.unwrap_or_default(), set.parent.unwrap_or_default());
        let difference = if (set.hash, height) != (self.tip.hash, self.height) {
            format!(
                "the set is at block {height} ({}), and the headers end at block {} ({})",
                to_hex(&set.hash),
                self.height,
                to_hex(&self.tip.hash)
            )
        } else if parent != self.tip.parent() {
            format!("they give block {height} different parents")
        } else {
            return Ok(());
        };
        refuse!(
            "the UTXO set and the headers do not belong together: {difference}";
            "use the two files of one export"
        )
    }
}

fn network_of(files: &FileParts, longest_coinbase: usize, setting: Option<&str>) -> Result<SeedNetwork> {
    let mut bytes = Vec::new();
    HeaderRecords::open(files, None, longest_coinbase)?.append(&mut bytes)?;
    let first = HeaderRecord::decode(&bytes)?;
    if first.height > 1 {
        refuse!(
            "its headers begin at block {}, and so do not link to genesis", first.height;
            "export all of them"
        );
    }
    SeedNetwork::tell(&first.header, first.height, first.coinbase, setting)
}

/// Returns the tip, and where the coinbases are.
fn walk(
    records: &mut HeaderRecords,
    files: &FileParts,
    network: &SeedNetwork,
    run: Resources<'_>,
) -> Result<(Header, Coinbases)> {
    let (mut bytes, mut entries) = (Vec::new(), Vec::new());
    loop {
        check_stop(run.stop)?;
        bytes.clear();
        let offset = records.input.offset();
        let record = records.next(network, &mut bytes)?;
        entries.extend(record.coinbase_tx()?.map(|tx| Coinbases::entry(&tx.txid(), offset)));
        run.progress.advance(records.input.offset() - offset);
        if records.is_at_end() {
            return Ok((record.header, Coinbases::new(&files.path, entries)?));
        }
    }
}
