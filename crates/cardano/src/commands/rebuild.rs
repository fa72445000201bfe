//! `chainsink rebuild`: computes one group again from the blocks.
//!
//! Dropping a group and adding it again would leave readers without its rows for the whole back-fill. For example,
//! `chainsink rebuild utxo --outputs all` restores pruned outputs by loading new rows beside the old ones, which go
//! on following the tip.
//!
//! Readers see the old rows until the new ones replace them, and a rebuild that fails changes nothing.

use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_cli::{
    Choice, Command, Environment, Files, FirstConnection, Job, Run, RunArgs, ServerDown, Synced,
};
use chainsink_engine::schema::{Group, StoredProfile};
use chainsink_engine::{Chain, Syncer, refuse};
use chainsink_postgres::{Attempt, Claim, Database, Settings, Target};
use tracing::info;

use super::sync::SourceArgs;
use crate::block::MetadataKeys;
use crate::chain::Cardano;
use crate::config::NETWORKS;
use crate::groups::{METADATA, UTXO};
use crate::profile::{Layout, Outputs, ProfileArgs};

const NETWORK: &str = "Which of the private server's databases, if it has several; \
    or a public network, in place of --node-config";

/// Compute a group of Cardano again from the blocks, beside its old rows. Your views, indexes and grants stay
#[derive(clap::Parser)]
#[command(name = "rebuild")]
#[command(mut_arg("network", |arg| arg.value_parser(clap::value_parser!(String)).help(NETWORK)))]
#[group(skip)]
pub struct Rebuild {
    /// One of the groups that chainsink status lists
    group: String,

    /// For the group utxo: which outputs to keep from now on
    #[arg(long, value_name = "WHICH")]
    outputs: Option<Outputs>,

    /// For the group metadata: which labels to keep from now on, or all
    #[arg(long, value_name = "LABELS")]
    metadata_keys: Option<MetadataKeys>,

    #[command(flatten)]
    files: Files,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten, next_help_heading = "Blocks [default: where the last sync got them]")]
    source: SourceArgs,
}

impl Command for Rebuild {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { program, location, stop, .. } = *environment;
        let run = Run::start(&self.run, environment)?;
        let choice = Choice { network: self.source.network.clone(), files: self.files.clone() };
        let mut existing = location.existing(&choice, stop)?;
        let synced = Synced::read(program, &existing.target()?, stop)?;
        if synced.identity.chain != "cardano" {
            refuse!(
                "rebuild is for Cardano, and this database holds {}", synced.identity.chain;
                "drop a group of your own and sync again, or load everything again: run chainsink reset, or \
                 sync with --resync-from-genesis"
            );
        }
        let group = synced.group(&self.group)?;
        if synced.schema.is_filled_from_outside(group) {
            refuse!(
                "{} holds downloads, which cannot be computed from blocks, and may not be there to download \
                 again",
                group.name;
                "to give them up, run chainsink drop {0}, and then sync with --with {0}", group.name
            );
        }
        let network = choice.network.filter(|name| NETWORKS.iter().any(|public| public.name == name));
        let source = SourceArgs { network, ..self.source.clone() }.or_remembered(synced.source.as_deref());
        let profile_args = ProfileArgs {
            outputs: for_group(self.outputs, "--outputs", &UTXO, group, environment)?,
            metadata_keys: for_group(
                self.metadata_keys.clone(),
                "--metadata-keys",
                &METADATA,
                group,
                environment,
            )?,
            ..ProfileArgs::default()
        };
        let job = source.job(false, &run)?;
        if job.chain.identity().genesis != synced.identity.genesis {
            refuse!(
                "this database holds {}, but the config is for {}",
                synced.identity.network, job.chain.identity().network;
                "pass the --node-config or --network that it was synced with"
            );
        }
        let (began, target) = (Instant::now(), existing.target()?);
        info!("rebuilding {} in {target}", group.name);
        run.retry(FirstConnection::MustSucceed, |attempt| {
            if *attempt == Attempt::Reconnect && existing.server.is_some() {
                existing = location.for_chain(&synced.identity).context(ServerDown)?;
            }
            rebuild(&job, &profile_args, group, &target, &run, attempt).context("nothing was changed")
        })?;
        info!(
            "done in {:.1?}: the new rows of {} have replaced the old ones in {target}",
            began.elapsed(),
            group.name
        );
        Ok(())
    }
}

/// The value of a flag that shapes the group `owner`. A settings file serves every command, so it may have one for
/// another group than is rebuilt.
fn for_group<T>(
    value: Option<T>,
    flag: &str,
    owner: &Group,
    rebuilt: &Group,
    environment: &Environment<'_>,
) -> Result<Option<T>> {
    if value.is_none() || rebuilt == owner {
        Ok(value)
    } else if environment.settings.gave(flag) {
        Ok(None)
    } else {
        refuse!("{flag} is not for the group {}", rebuilt.name; "pass it to chainsink rebuild {}", owner.name)
    }
}

fn rebuild(
    job: &Job<Cardano>,
    profile_args: &ProfileArgs,
    group: &'static Group,
    target: &Target,
    Run { environment, budget, progress, stop, .. }: &Run<'_>,
    attempt: &mut Attempt,
) -> Result<()> {
    let settings = Settings { target, connections: budget.writers };
    let claim = Claim::take(&settings, job.chain.schema(), job.chain.identity(), *attempt, stop)?;
    claim.report_waits_to(progress.clone());
    let profile = claim.profile().context("the database has been reset")?;
    // The old rows follow the tip in the layout that they have, until the new ones take their place.
    let old = job.chain.in_layout(Layout::read(&profile.layout)?);
    let new = job.chain.in_layout(profile_args.resolve(StoredProfile::Binding(profile), Some(group))?.1);
    let old = &environment.program.extend(&old, claim.own_ordinals())?;
    let new = &environment.program.extend(&new, claim.own_ordinals())?;
    let database = Database::open_claimed(claim, old.schema())?;
    *attempt = Attempt::Reconnect;
    progress.set_trouble(None);
    let syncer = Syncer { chain: old, sink: &database, budget, progress, stop, stop_at_height: None };
    syncer.check_sources(job.sources())?;
    let stop = stop.child_token();
    database.rebuild(group, new.schema(), &stop, |beside| syncer.rebuild(new, beside, &stop, job.sources()))
}
