//! The steps of a seeding: publish the UTXO set, publish the headers, then write the marker file and the state of
//! block assembly.
//!
//! These may go to two databases and a folder, so no transaction covers them. Instead each step can be done again:
//! a run that is killed after the set is published finds a note of that, and goes on with the headers. The set goes
//! first, since it alone can turn out bad while it loads, and then nothing else has been written.

use anyhow::Result;
use chainsink_bitcoin::hash::to_hex;
use chainsink_bitcoin::snapshot::{BadSnapshot, Base, Snapshot};
use chainsink_cli::Run;
use chainsink_engine::{Import, import_file, refuse};
use tracing::{info, warn};

use super::Seed;
use super::files::Export;
use super::stores::{SetStores, SqlStore};
use crate::store::{RepeatedKey, StoredBlock, TeranodeStore};
use crate::{BlocksImport, Headers, UtxosImport};

pub struct Seeding<'a> {
    pub options: &'a Seed,
    pub run: &'a Run<'a>,
    pub export: &'a Export,
    pub blockchain: &'a SqlStore,
    pub set_stores: Option<&'a SetStores>,
    /// Keeps a further try from taking this run's own `BlockAssembler` state for an earlier one's.
    pub is_recorded: bool,
}

impl Seeding<'_> {
    pub fn has_opened_all(&self) -> bool {
        self.blockchain.has_opened() && self.set_stores.is_none_or(|stores| stores.utxos.has_opened())
    }

    pub fn try_once(&mut self) -> Result<()> {
        self.is_recorded = self.is_recorded || self.load()?;
        match self.set_stores {
            Some(stores) if self.is_recorded => stores.utxos.open(self.run)?.forget_published_set(),
            _ => Ok(()),
        }
    }

    /// Says whether a set was recorded.
    fn load(&self) -> Result<bool> {
        let assembler_height = self.inspect_blockchain()?;
        let mut published = None;
        if let Some((set, stores)) = self.export.set.as_ref().zip(self.set_stores)
            && self.publish_set(set, stores, assembler_height)?
        {
            published = Some((&set.base, stores));
        }
        if let Some(headers) = &self.export.headers
            && !self.options.skip_headers
        {
            self.publish_headers(headers)?;
        }
        let Some((base, stores)) = published else { return Ok(false) };
        self.record_set(base, stores)?;
        Ok(true)
    }

    /// Refuses now what would otherwise show only after the set's load. Returns where block assembly stands.
    fn inspect_blockchain(&self) -> Result<Option<u32>> {
        let store = self.blockchain.open(self.run)?;
        if let Some((headers, genesis)) = self.export.headers.as_ref().zip(store.genesis()?)
            && genesis != headers.network.genesis.hash
        {
            refuse!(
                "the headers are of {}, but {} holds another network, whose genesis is {}",
                headers.network.name, self.blockchain.target, to_hex(&genesis);
                "use that network's files, or seed an empty database"
            );
        }
        if let Some(set) = &self.export.set
            && self.options.skip_headers
        {
            self.block_of(&set.base, &store)?;
        }
        store.assembler_height()
    }

    fn block_of(&self, set: &Base, store: &TeranodeStore) -> Result<StoredBlock> {
        let (hash, height) = (to_hex(&set.hash), set.height.unwrap_or_default());
        match store.block(&set.hash)? {
            Some(block) if block.height == height => Ok(block),
            Some(block) => refuse!(
                "the UTXO set and the stored headers do not belong together: they put {hash} \
                 at the heights {height} and {}",
                block.height;
                "use the two files of one export"
            ),
            None => refuse!(
                "the UTXO set is at block {height} ({hash}), which is not among the headers in {}",
                self.blockchain.target;
                "run without -skipHeaders, with the headers file of the same export"
            ),
        }
    }

    /// `false` if the marker file says that there is nothing to do.
    fn publish_set(&self, set: &Snapshot, stores: &SetStores, assembler_height: Option<u32>) -> Result<bool> {
        let store = stores.utxos.open(self.run)?;
        if store.published_set()? == Some(set.base.hash) && !store.is_empty()? {
            info!("the UTXO set is loaded already");
            return Ok(true);
        }
        if !self.options.force && !passes_guards(&store, stores, assembler_height)? {
            return Ok(false);
        }
        let import = UtxosImport::new(set, self.export.headers.as_ref(), stores.retention);
        let staging = store.staging(import.schema(), import.fingerprint())?;
        let loaded = import_file(&import, &staging, self.run.resources()).and_then(|(end, _)| {
            let (transactions, outputs) = (end.cursor.records, end.cursor.outputs);
            info!(
                "read {transactions} transactions with {outputs} outputs, and recovered {} coinbases",
                end.recovered
            );
            store.publish(Some(&set.base.hash), &self.run.progress)
        });
        if loaded.as_ref().is_err_and(|error| error.is::<BadSnapshot>() || error.is::<RepeatedKey>()) {
            store.discard(&staging)?;
        }
        loaded.map(|()| true)
    }

    fn publish_headers(&self, headers: &Headers) -> Result<()> {
        let store = self.blockchain.open(self.run)?;
        if store.block(&headers.tip.hash)?.is_some() {
            info!("the headers are loaded already");
            return Ok(());
        }
        let import = BlocksImport::new(headers);
        import_file(&import, &store.staging(import.schema(), import.fingerprint())?, self.run.resources())?;
        store.publish(None, &self.run.progress)
    }

    /// Tells Teranode where the set stands.
    fn record_set(&self, set: &Base, stores: &SetStores) -> Result<()> {
        let blockchain = self.blockchain.open(self.run)?;
        let block = self.block_of(set, &blockchain)?;
        match &stores.marker {
            Some(marker) => {
                marker.write(block.height)?;
                info!("wrote {}", marker.path().display());
            }
            None => warn!(
                "no marker file was written, as no blockstore is set: without lastProcessed.dat, \
                 Teranode's UTXO persister starts at block 0"
            ),
        }
        blockchain.set_assembler(&block)
    }
}

fn passes_guards(store: &TeranodeStore, stores: &SetStores, assembler_height: Option<u32>) -> Result<bool> {
    if let Some(marker) = &stores.marker
        && marker.exists()?
    {
        let path = marker.path();
        if store.is_empty()? {
            refuse!(
                "{} exists, but the UTXO store in {} is empty", path.display(), stores.utxos.target;
                "delete the file or pass -force, or check that blockstore and utxostore are of one Teranode"
            );
        }
        warn!("{} exists, so the UTXOs are skipped; -force loads them all the same", path.display());
        return Ok(false);
    }
    if let Some(height) = assembler_height {
        refuse!(
            "the blockchain store has a BlockAssembler state, at block {height}: it is seeded already, \
             or a node has used it";
            "seed empty stores, or pass -force to add the set to these"
        );
    }
    Ok(true)
}
