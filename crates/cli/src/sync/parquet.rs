//! `chainsink sync --parquet`: the same job, into files.

use std::cmp::Reverse;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::schema::StoredProfile;
use chainsink_engine::{Archiver, Chain, Remedy, WithHint, name_of, refuse};
use chainsink_parquet::{Claim, FileOptions, Manifest, Target};
use chainsink_postgres::TableSize;
use itertools::Itertools;
use tracing::info;

use super::job::Job;
use crate::run::Run;
use crate::sync::SyncArgs;

const OPTIONS_ARE_KEPT: &str =
    "Parquet files keep the options of their first run: use those, or write to a new folder";
const FILE_SIZE: ByteSize = ByteSize::mb(256);
const PUBLISH_MINUTES: u32 = 360;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Parquet")]
#[group(skip)]
pub struct Options {
    /// Write final blocks as Parquet files to this folder or s3://BUCKET/PREFIX, in place of PostgreSQL
    #[arg(long, global = true, value_name = "DIR", env = "CHAINSINK_PARQUET", hide_env_values = true)]
    pub parquet: Option<PathBuf>,

    /// How many heights go in one folder of a table [default: 100000]
    #[arg(long, global = true, value_name = "N")]
    partition_blocks: Option<NonZeroU64>,

    /// Start new files when one is this large [default: 256MB]
    #[arg(long, global = true, value_name = "SIZE")]
    file_size: Option<ByteSize>,

    /// How long a node's blocks are gathered for one set of files [default: 360]
    #[arg(long, global = true, value_name = "N")]
    publish_minutes: Option<u32>,

    /// Take a block as final once so many have arrived on top of it, from a node or in block files whose newest blocks can still change [default: the chain's own rule]
    #[arg(long, global = true, value_name = "N")]
    finality: Option<u64>,
}

impl SyncArgs {
    /// Where Parquet files go, if they are asked for.
    pub(super) fn parquet_target(&self, run: &Run<'_>) -> Result<Option<Target>> {
        let Options { parquet, partition_blocks, file_size, publish_minutes, finality } = &self.files;
        let is_tuned = partition_blocks.is_some()
            || file_size.is_some()
            || publish_minutes.is_some()
            || finality.is_some();
        match parquet {
            None if is_tuned => refuse!(
                "--partition-blocks, --file-size, --publish-minutes and --finality are for Parquet files";
                "add --parquet, or leave them out"
            ),
            None => Ok(None),
            Some(_) if run.environment.location.database().is_some() => {
                refuse!("both --parquet and --database are set"; "run one chainsink for each")
            }
            Some(_) if self.resync_from_genesis || self.rollback_to_slot.is_some() => {
                refuse!("Parquet files are never rolled back or written again"; "write to a new folder")
            }
            Some(name) => Target::new(name, &run.budget.spill_folder, run.budget.mark_bytes).map(Some),
        }
    }
}

impl<C: Chain + 'static> Job<C> {
    pub(super) fn sync_files(self, target: &Target, args: &SyncArgs, run: &Run<'_>) -> Result<()> {
        let (began, identity, options) = (Instant::now(), self.chain.identity(), &args.files);
        info!("syncing {} {} into {target}", identity.chain, identity.network);
        let claim = Claim::take(target, identity.clone())?;
        let profile = claim.profile();
        let stored = profile.as_ref().map_or(StoredProfile::None, StoredProfile::Binding);
        let start = self.snapshot_for(stored)?;
        let (in_layout, groups) = self
            .profile_for(stored)
            .replace_hint(Remedy::DropGroup, OPTIONS_ARE_KEPT)
            .replace_hint(Remedy::Resync, OPTIONS_ARE_KEPT)?;
        let chain = &run.environment.program.extend(in_layout.as_ref().unwrap_or(&self.chain), &[])?;
        let wanted = FileOptions {
            schema: chain.schema(),
            groups: chain.groups(groups)?,
            partition_blocks: options.partition_blocks,
            file_bytes: options.file_size.unwrap_or(FILE_SIZE).as_u64(),
        };
        let files = claim.open(wanted, &run.budget)?;
        let shown = target.clone();
        run.monitor.show(&identity, move || {
            let manifest = Manifest::read(&shown)?;
            Ok(manifest
                .totals()
                .into_iter()
                .map(|(table, [_, rows, bytes])| TableSize { name: table.to_owned(), rows, bytes })
                .sorted_by_key(|size| Reverse(size.bytes))
                .collect())
        });
        let archiver = Archiver {
            chain,
            sink: &files,
            budget: &run.budget,
            progress: &run.progress,
            stop: run.stop,
            stop_at_height: args.stop_at_height,
            finality: options.finality,
            period: Duration::from_mins(options.publish_minutes.unwrap_or(PUBLISH_MINUTES).into()),
        };
        run.show(|| {
            if let Some(start) = &start {
                files.import(|sink| start.load(sink, run.resources()))?;
            } else if self.snapshot.is_some() {
                info!("the files are under way, so the snapshot is not loaded");
            }
            archiver.sync(self.history.as_deref(), self.nodes).replace_hint(Remedy::Resync, OPTIONS_ARE_KEPT)
        })?;
        info!("done in {:.1?}: the files are at {}", began.elapsed(), name_of(run.progress.report().tip));
        Ok(())
    }
}
