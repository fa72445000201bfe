//! `chainsink seed`

mod address;
mod files;
mod flags;
mod seeding;
mod stores;

use std::time::Instant;

use anyhow::Result;
use chainsink_bitcoin::snapshot::{Checksum, Cursor, Piece, Snapshot};
use chainsink_cli::{Behaviour, Command, Environment, FirstConnection, LocationArgs, Run};
use chainsink_engine::{Phase, RawBlocks, check_stop};
use chainsink_postgres::Attempt;
use files::ExportPaths;
use seeding::Seeding;
use stores::{SetStores, SqlStore};
use tracing::{info, warn};

use crate::TeranodeSettings;
pub use flags::Seed;

impl Command for Seed {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { location, stop, .. } = *environment;
        let began = Instant::now();
        let paths = ExportPaths::find(self)?;
        if self.skip_headers && self.skip_utxos {
            info!("-skipHeaders and -skipUTXOs leave nothing to do");
            return Ok(());
        }
        let settings = read_settings()?;
        let run = Run::start(&self.run, environment)?;
        if self.skip_checksum {
            warn!("-skipChecksum: the files are not verified against their checksum sidecars");
        }
        let checksum = if self.skip_checksum { Checksum::Skip } else { Checksum::Verify };
        let open_export = || paths.open(checksum, settings.get("network")?.as_deref(), &run);

        if settings.is_on("skipStore")? {
            if let Some(set) = open_export()?.set {
                run.show(|| decode_only(&set, &run))?;
            }
            info!("done in {:.1?}: skipStore is on, so nothing was written", began.elapsed());
            return Ok(());
        }
        let blockchain = &SqlStore::blockchain(location.database(), &settings)?;
        let set_stores = (!self.skip_utxos)
            .then(|| SetStores::new(location.database(), &settings, blockchain))
            .transpose()?;
        let export = &open_export()?;
        let mut seeding = Seeding {
            options: self,
            run: &run,
            export,
            blockchain,
            set_stores: set_stores.as_ref(),
            is_recorded: false,
        };
        let seeded = run.retry(FirstConnection::MustSucceed, |attempt| {
            let tried = seeding.try_once();
            if seeding.has_opened_all() {
                *attempt = Attempt::Reconnect;
            }
            tried
        });
        if seeded.is_err() {
            let stores = set_stores.iter().map(|stores| &stores.utxos).chain([blockchain]);
            stores.for_each(|store| store.drop_if_new_and_empty(stop));
        }
        seeded?;
        info!("done in {:.1?}", began.elapsed());
        Ok(())
    }

    fn behaviour(&self, location: &LocationArgs) -> Behaviour {
        Behaviour { uses_private_server: false, ..Behaviour::of_a_task(location) }
    }

    fn translate(arguments: Vec<std::ffi::OsString>) -> Vec<std::ffi::OsString> {
        flags::with_two_dashes(arguments.into_iter()).collect()
    }
}

fn read_settings() -> Result<TeranodeSettings> {
    let settings = TeranodeSettings::load()?;
    let files: Vec<_> = settings.files.iter().map(|path| path.display().to_string()).collect();
    if !files.is_empty() {
        info!("settings for the context {} come from {}", settings.context(), files.join(", "));
    }
    let meaningless = settings.meaningless();
    if !meaningless.is_empty() {
        info!("these settings mean nothing here, and are ignored: {}", meaningless.join(", "));
    }
    Ok(settings)
}

fn decode_only(set: &Snapshot, run: &Run<'_>) -> Result<()> {
    let mut cursor = Cursor::default();
    let mut source = set.source(&cursor)?;
    run.progress.begin(Phase::Importing, set.extent(&cursor).1);
    loop {
        check_stop(run.stop)?;
        let mut pieces = RawBlocks::default();
        source.read(&mut pieces, run.budget.read_bytes, run.stop)?;
        let Some(last) = pieces.iter().last() else { break };
        let before = std::mem::replace(&mut cursor, Piece::decode(last)?.cursor);
        run.progress.advance(cursor.offset - before.offset);
    }
    info!("read {} transactions with {} outputs", cursor.records, cursor.outputs);
    Ok(())
}
