//! `chainsink rebuild`

use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_cardano::Cardano;
use chainsink_cardano::config::NETWORKS;
use chainsink_cardano::profile::{Layout, MetadataKeys, Outputs, Wishes};
use chainsink_cardano::tables::groups::{METADATA, UTXO};
use chainsink_engine::schema::{Group, Ids};
use chainsink_engine::{Chain, Extended, Stop, Syncer, refuse};
use chainsink_postgres::{Claim, Database, Settings, Target};
use tracing::info;

use super::sync::cardano::Source;
use super::sync::job::Job;
use crate::chains::Synced;
use crate::console::Console;
use crate::location::{self, Choice, Files};
use crate::own;
use crate::run::{self, Passing, Run};

const NETWORK: &str = "Which of the private server's databases, if it has several; or a public network, in place of --node-config";

#[derive(clap::Args)]
#[command(mut_arg("network", |arg| arg.value_parser(clap::value_parser!(String)).help(NETWORK)))]
#[group(skip)]
pub struct Options {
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
    run: run::Options,

    #[command(flatten, next_help_heading = "Blocks [default: where the last sync got them]")]
    source: Source,
}

pub fn run(options: &Options, location: &location::Options, console: &Console, stop: &Stop) -> Result<()> {
    let run = Run::start(&options.run, location, console, stop)?;
    let choice = Choice { network: options.source.network.clone(), files: options.files.clone() };
    let mut existing = location.existing(&choice, stop)?;
    let synced = Synced::read(&existing.target()?, stop)?;
    if synced.identity.chain != "cardano" {
        refuse!(
            "rebuild is for Cardano, and this database holds {}", synced.identity.chain;
            "drop a group of your own and sync again, or load everything again: run chainsink reset, or sync with --resync-from-genesis"
        );
    }
    let group = synced.group(&options.group)?;
    if synced.schema.tables.iter().filter(|table| table.group == group).all(|table| table.ids == Ids::Serial)
    {
        refuse!(
            "{} holds downloads, which cannot be computed from blocks, and may not be there to download again", group.name;
            "to give them up, run chainsink drop {0}, and then sync with --with {0}", group.name
        );
    }
    for (is_given, flag, owner) in [
        (options.outputs.is_some(), "outputs", &UTXO),
        (options.metadata_keys.is_some(), "metadata-keys", &METADATA),
    ] {
        if is_given && group != owner {
            refuse!("--{flag} is not for the group {}", group.name; "pass it to chainsink rebuild {}", owner.name);
        }
    }
    let network = choice.network.filter(|name| NETWORKS.iter().any(|public| public.name == name));
    let source = Source { network, ..options.source.clone() }.or_remembered(synced.source.as_deref());
    let wishes = Wishes {
        outputs: options.outputs,
        metadata_keys: options.metadata_keys.clone(),
        ..Wishes::default()
    };
    let job = source.job(wishes, Some(group), false, &run)?;
    if job.chain.identity().genesis != synced.identity.genesis {
        refuse!(
            "this database holds {}, but the config is for {}", synced.identity.network, job.chain.identity().network;
            "pass the --node-config or --network that it was synced with"
        );
    }
    let (began, target) = (Instant::now(), existing.target()?);
    info!("rebuilding {} in {target}", group.name);
    run.keep_trying(false, |has_opened| {
        if *has_opened && existing.server.is_some() {
            existing = location.for_chain(&synced.identity).context(Passing)?;
        }
        rebuild(&job, group, &target, &run, has_opened).context("nothing was changed")
    })?;
    info!(
        "done in {:.1?}: the new rows of {} have replaced the old ones in {target}",
        began.elapsed(),
        group.name
    );
    Ok(())
}

fn rebuild(
    job: &Job<Cardano>,
    group: &'static Group,
    target: &Target,
    Run { budget, progress, stop, .. }: &Run<'_>,
    has_opened: &mut bool,
) -> Result<()> {
    let settings = Settings { target, connections: budget.writers };
    let claim = Claim::take(&settings, job.chain.schema(), job.chain.identity(), *has_opened, stop)?;
    claim.report_waits_to(progress.clone());
    let profile = claim.profile().context("the database has been reset")?;
    // The old rows follow the tip in the layout that they have, until the new ones take their place.
    let old = job.chain.in_layout(Layout::read(&profile.layout)?);
    let new = job.tailored(Some(profile), true)?.0.context("Cardano has layouts")?;
    let old = &Extended::new(&old, own::for_chain(), claim.own_places())?;
    let new = &Extended::new(&new, own::for_chain(), claim.own_places())?;
    let database = Database::open_claimed(claim, old.schema())?;
    *has_opened = true;
    progress.set_trouble(None);
    let syncer = Syncer { chain: old, sink: &database, budget, progress, stop, stop_at_height: None };
    syncer.check_sources(job.sources())?;
    let stop = stop.child_token();
    database.rebuild(group, new.schema(), &stop, |beside| syncer.rebuild(new, beside, &stop, job.sources()))
}
