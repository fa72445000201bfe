//! Where Teranode's stores are.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Context, Result};
use chainsink_cli::Run;
use chainsink_engine::{Stop, describe};
use chainsink_postgres::{Attempt, Target};
use tracing::{info, warn};

use super::address::target_of;
use crate::store::{BLOCKS, StoreLayout, TeranodeStore, UTXOS};
use crate::{Marker, TeranodeSettings};

pub struct SqlStore {
    setting: &'static str,
    layout: &'static StoreLayout,
    pub target: Target,
    /// Shared by two stores in one database.
    has_opened: Rc<Cell<bool>>,
}

/// All that only the loading of a set needs.
pub struct SetStores {
    pub utxos: SqlStore,
    pub marker: Option<Marker>,
    pub retention: u32,
}

impl SqlStore {
    pub fn blockchain(database: Option<&str>, settings: &TeranodeSettings) -> Result<Self> {
        Self::named("blockchain_store", &BLOCKS, database, settings)
    }

    fn named(
        setting: &'static str,
        layout: &'static StoreLayout,
        database: Option<&str>,
        settings: &TeranodeSettings,
    ) -> Result<Self> {
        let target = target_of(setting, database, settings)?;
        info!("{setting} is {target}");
        Ok(Self { setting, layout, target, has_opened: Rc::default() })
    }

    pub fn open(&self, run: &Run<'_>) -> Result<TeranodeStore> {
        let opened = TeranodeStore::open(
            &self.target,
            self.layout,
            run.budget.writers,
            if self.has_opened.get() { Attempt::Reconnect } else { Attempt::First },
            run.stop,
        );
        let store = opened.with_context(|| format!("cannot open {}", self.setting))?;
        store.report_waits_to(run.progress.clone());
        self.has_opened.set(true);
        run.progress.set_trouble(None);
        Ok(store)
    }

    /// A refused first run leaves no empty database behind.
    pub fn drop_if_new_and_empty(&self, stop: &Stop) {
        if self.target.is_new()
            && let Err(error) = self.target.drop_if_empty(stop)
        {
            warn!("{} was created for this run, and is left behind: {}", self.target, describe(&error));
        }
    }

    pub fn has_opened(&self) -> bool {
        self.has_opened.get()
    }
}

impl SetStores {
    pub fn new(database: Option<&str>, settings: &TeranodeSettings, blockchain: &SqlStore) -> Result<Self> {
        let mut utxos = SqlStore::named("utxostore", &UTXOS, database, settings)?;
        if utxos.target.to_string() == blockchain.target.to_string() {
            utxos.has_opened = Rc::clone(&blockchain.has_opened);
        }
        Ok(Self {
            utxos,
            marker: settings.get("blockstore")?.map_or(Ok(None), |url| Marker::in_store(&url))?,
            retention: settings.retention()?,
        })
    }
}
