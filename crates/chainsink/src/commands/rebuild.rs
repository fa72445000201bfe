//! `chainsink rebuild`

use anyhow::Result;
use chainsink_cardano::config::NETWORKS;
use chainsink_cardano::profile::{MetadataKeys, Outputs, Wishes};
use chainsink_cardano::tables::groups::{METADATA, UTXO};
use chainsink_engine::{Chain, Stop, refuse};

use super::sync::Terms;
use super::sync::cardano::Source;
use crate::chains::Synced;
use crate::console::Console;
use crate::location::{self, Choice, Files};
use crate::run::{self, Run};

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
    let existing = location.existing(&choice, stop)?;
    let synced = Synced::read(&existing.target()?, stop)?;
    if synced.identity.chain != "cardano" {
        refuse!(
            "rebuild is for Cardano, and this database holds {}", synced.identity.chain;
            "drop a group of your own and sync again, or load everything again with sync --resync-from-genesis"
        );
    }
    let group = synced.group(&options.group)?;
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
    // The private server would otherwise load the other network into a database of its own.
    if job.chain.identity().genesis != synced.identity.genesis {
        refuse!(
            "this database holds {}, but the config is for {}", synced.identity.network, job.chain.identity().network;
            "pass the --node-config or --network that it was synced with"
        );
    }
    job.sync(&Terms::default(), location, &run)
}
