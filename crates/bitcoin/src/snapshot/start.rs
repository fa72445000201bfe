//! A snapshot as the first state of Bitcoin's own tables.

use std::path::Path;

use crate::header::Header;
use crate::snapshot::FileParts;
use crate::snapshot::input::FieldReader;
use crate::snapshot::utxo_set::has_magic;
use anyhow::{Context, Result};
use chainsink_cli::SnapshotFile;
use chainsink_engine::journal::Page;
use chainsink_engine::schema::{Row, Schema};
use chainsink_engine::{Budget, Import, Resources, Rows, Sink, Source, import_file, journal, refuse};
use serde::{Deserialize, Serialize};
use tracing::info;

use super::fault::{damaged, fault};
use super::{BadSnapshot, Base, Checksum, Cursor, Piece, Snapshot};
use crate::chain::point;
use crate::hash::{Hash, double_sha256, to_hex};
use crate::network::Network;
use crate::script::Payees;
use crate::source::Whereabouts;
use crate::tables::{self, block, coins, tx};

pub struct SnapshotImport {
    snapshot: Snapshot,
    network: Network,
    schema: Schema,
    /// Core's files do not tell their height.
    height: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Loaded {
    cursor: Cursor,
    /// The id of the last transaction, unless it was left out.
    tx_id: Option<u64>,
    top_height: u64,
}

impl SnapshotImport {
    /// `locate` asks the block files and the node where the snapshot's block is.
    pub fn open(
        path: &Path,
        network: &Network,
        budget: &Budget,
        locate: impl Fn(&Hash) -> Whereabouts,
    ) -> Result<Self> {
        let snapshot = Snapshot::open(path, Checksum::Verify, budget.item_bytes)?;
        check_network(&snapshot, network)
            .with_context(|| format!("{} is not a snapshot of {}", path.display(), network.name))?;
        let (stated, found) = (snapshot.base.height.map(u64::from), locate(&snapshot.base.hash));
        if let Some(stated) = stated
            && found.height.map_or(found.reach >= Some(stated), |found| found != stated)
        {
            refuse!(
                "{} is at {}, which is not on the chain of the node or its files",
                path.display(), point(stated, &snapshot.base.hash);
                "use a snapshot of that chain, and check --network"
            );
        }
        let height = stated.or(found.height);
        Ok(Self { snapshot, network: network.clone(), schema: tables::schema(), height })
    }

    /// If no source knows the height, it is that of the newest coin: the last block's coinbase is too young to have
    /// been spent.
    fn height_of(&self, loaded: &Loaded) -> u64 {
        self.height.unwrap_or(loaded.top_height)
    }
}

impl SnapshotFile for SnapshotImport {
    fn fingerprint(&self) -> Hash {
        double_sha256(&[&self.snapshot.fingerprint(), &self.network.identity().genesis])
    }

    fn load(&self, sink: &dyn Sink, resources: Resources<'_>) -> Result<Page> {
        info!("starting from the snapshot at block {}", to_hex(&self.snapshot.base.hash));
        let (loaded, next_ids) = import_file(self, sink, resources)?;
        let base = point(self.height_of(&loaded), &self.snapshot.base.hash);
        info!(
            "loaded {} outputs, which are unspent at {base}",
            next_ids[self.schema.ordinal_of(coins::Output::table())] - 1
        );
        journal::first_page(base, &next_ids, &block::Totals::default())
    }

    fn is_at_fault(&self, error: &anyhow::Error) -> bool {
        error.is::<BadSnapshot>()
    }
}

fn check_network(snapshot: &Snapshot, network: &Network) -> Result<()> {
    let Base { magic, height, .. } = snapshot.base;
    if let Some(magic) = magic.filter(|magic| *magic != network.magic) {
        let theirs = Network::known().into_iter().find(|known| known.magic == magic);
        let theirs = theirs.map_or("a file with that magic".to_owned(), |known| known.name);
        refuse!("its magic is {}", const_hex::encode(magic); "pass --network {theirs}");
    }
    let is_teranodes = height.is_some();
    let is_before_fork =
        height.zip(network.fork).is_some_and(|(height, fork)| u64::from(height) < fork.height);
    if network.fork.is_some() && is_teranodes != network.is_bsv() && !is_before_fork {
        refuse!("Teranode's sets are of BSV, and dumptxoutset's files of BTC"; "pass the other --network");
    }
    let headers = snapshot.files.plain_path().with_extension("utxo-headers");
    // Only the headers beside a set can tell its network, and they are not needed otherwise.
    match genesis_in(&headers) {
        Ok(Some(genesis)) => network.check_block(0, &genesis),
        // The headers are not loaded, so a file that is absent or damaged only leaves the network unconfirmed.
        Ok(None) | Err(_) => Ok(()),
    }
}

/// The genesis that a `.utxo-headers` file starts from, if its first record is that of block 0 or 1.
fn genesis_in(path: &Path) -> Result<Option<Hash>> {
    let mut input = FieldReader::open(&FileParts::at(path)?, 0)?;
    let magic = input.array::<8>()?;
    if !has_magic(&magic, "U-H-1.0") && !has_magic(&magic, "U-H-2.0") {
        return Ok(None);
    }
    let (_tip_hash, _tip_height) = (input.array::<32>()?, input.u32()?);
    let (_hash, height, _tx_count) = (input.array::<32>()?, input.u32()?, input.u64()?);
    let header = Header::new(&input.array()?);
    Ok(match height {
        0 => Some(header.hash),
        1 => Some(header.parent()),
        _ => None,
    })
}

impl Import for SnapshotImport {
    type Piece<'a> = (Piece<'a>, Payees);
    type State = Loaded;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn start(&self, _: &mut Rows) -> Result<Loaded> {
        Ok(Loaded::default())
    }

    fn open(&self, loaded: &Loaded) -> Result<Box<dyn Source>> {
        self.snapshot.source(&loaded.cursor)
    }

    fn extent(&self, loaded: &Loaded) -> (u64, u64) {
        self.snapshot.extent(&loaded.cursor)
    }

    fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Self::Piece<'a>> {
        let piece = Piece::decode(bytes)?;
        let scripts = piece.records().flat_map(|record| record.outputs()).map(|(_, output)| output.script);
        let payees = Payees::of(scripts, &self.network);
        Ok((piece, payees))
    }

    fn apply(&self, (piece, payees): &Self::Piece<'_>, loaded: &mut Loaded, rows: &mut Rows) -> Result<()> {
        let mut payees = payees.iter();
        for record in piece.records() {
            let height = u64::from(record.height);
            if self.height.is_some_and(|base| height > base) {
                return Err(damaged(format!(
                    "{} is of block {height}, after the snapshot's own",
                    to_hex(record.txid)
                )));
            }
            loaded.top_height = loaded.top_height.max(height);
            if !record.continues {
                let is_lost = record.coinbase && self.network.is_replaced(height, self.height.unwrap_or(0));
                loaded.tx_id = (!is_lost).then(|| tx::write_stub(record.txid, height, record.coinbase, rows));
            }
            for ((index, output), payee) in record.outputs().zip(&mut payees) {
                let Some(tx_id) = loaded.tx_id else { continue };
                // Teranode keeps some outputs that nothing can spend.
                let spendable = self.network.is_spendable(output.script, height);
                let id = coins::write_output(&output, payee, (tx_id, index), spendable, rows);
                if spendable {
                    rows.put(&coins::UNSPENT, &coins::key(record.txid, index), [id, output.value, 0, 0]);
                }
            }
        }
        loaded.cursor = piece.cursor.clone();
        if piece.cursor.is_last {
            if self.height.is_none() && piece.cursor.outputs == 0 {
                return Err(fault(
                    "it has no coins to tell its height by",
                    "add --rpc or --blocks-dir, or leave out --snapshot",
                ));
            }
            block::write_base(self.height_of(loaded), &self.snapshot.base.hash, rows);
        }
        Ok(())
    }
}
