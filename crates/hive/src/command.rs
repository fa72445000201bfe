//! `chainsink sync hive`: where blocks and virtual operations come from, and what is kept of them.

use std::path::PathBuf;

use anyhow::Result;
use chainsink_cli::{ChainCommand, Job, Run, SyncArgs};
use chainsink_engine::schema::{Schema, StoredProfile};
use chainsink_engine::{Chain, History, IndexPolicy, TipRule, refuse};

use crate::source::{Api, BlockLog, Client, LogHistory};
use crate::tables;
use crate::{Genesis, Hive, Network, Profile};

/// Hive, in the tables and views of HAF
#[derive(clap::Parser)]
#[command(name = "hive")]
#[group(skip)]
pub struct SyncHive {
    /// Load history from hived's block_log, or from the folder with it or its parts
    #[arg(long, value_name = "PATH", env = "CHAINSINK_BLOCK_LOG")]
    block_log: Option<PathBuf>,

    /// The folder with the log's compression dictionaries, 000M.dict.zst and so on [default: the log's]
    #[arg(long, value_name = "DIR", requires = "block_log", env = "CHAINSINK_DICTIONARIES")]
    dictionaries: Option<PathBuf>,

    /// Take virtual operations and new blocks from this node. Give several for failover
    #[arg(long, value_name = "URL", value_delimiter = ',', env = "CHAINSINK_API", hide_env_values = true)]
    api: Vec<String>,

    /// Drop indexes while catching up, if more than N irreversible blocks are to come
    #[arg(long, value_name = "N", default_value = "20000000")]
    index_threshold: u64,

    /// Within N blocks of the node's head, commit irreversible blocks one by one too
    #[arg(long, value_name = "N", default_value = "0")]
    livesync_threshold: u64,

    #[command(flatten)]
    profile: Profile,
}

impl ChainCommand for SyncHive {
    type Chain = Hive;

    fn schema(layout: &str) -> Result<Schema> {
        Ok(tables::schema(&Profile::read(layout)?))
    }

    fn job(&self, &SyncArgs { once, .. }: &SyncArgs, run: &mut Run<'_>) -> Result<Job<Hive>> {
        if self.block_log.is_none() && self.api.is_empty() {
            refuse!("no source of blocks is named"; "pass --api, --block-log or both");
        }
        self.profile.check()?;
        let clients: Vec<Client> = self.api.iter().map(|url| Client::new(url)).collect::<Result<_>>()?;
        let log = self.block_log.as_ref().map(|path| BlockLog::open(path, self.dictionaries.as_deref()));
        let log = log.transpose()?;
        let genesis = match log.as_ref().and_then(|log| log.genesis) {
            Some(genesis) => genesis,
            None if self.profile.network == Some(Network::Mainnet) => Genesis::MAINNET,
            None if !clients.is_empty() => Api::find_genesis(&clients, once, &run.progress, run.stop)?,
            None => refuse!(
                "the log lacks block 1, by which a chain is known";
                "restore its first part, or pass --api; to go on with a database of mainnet, pass --network mainnet"
            ),
        };
        let api = (!clients.is_empty())
            .then(|| Api::new(clients, genesis, once, &run.budget, run.progress.clone(), run.stop));
        let nodes =
            api.as_ref().map(|api| api.node_set(TipRule::NotFinal { also_newest: self.livesync_threshold }));
        let history = log.map(|log| {
            let history = LogHistory::new(log, api.clone());
            Box::new(history.reaching(self.profile.first_block)) as Box<dyn History>
        });
        let wanted = self.profile.clone();
        Ok(Job {
            index_policy: IndexPolicy::AboveBlocks(self.index_threshold),
            side_task: Some(Box::new(tables::lengths::note_during)),
            resolve_profile: Some(Box::new(move |_: &Hive, stored| {
                let profile = match stored {
                    StoredProfile::Binding(stored) => wanted.going_on_from(Profile::read(&stored.layout)?)?,
                    StoredProfile::Defaults(stored) => wanted.in_place_of(&Profile::read(&stored.layout)?)?,
                    StoredProfile::None => wanted.clone(),
                };
                choose_virtual_ops(&profile, api.as_ref(), stored)?;
                let hive = Hive::new(genesis, profile)?;
                let groups = hive.schema().default_groups();
                Ok((hive, groups))
            })),
            ..Job::new(Hive::new(genesis, self.profile.clone())?, history, nodes)
        })
    }
}

/// Tells the nodes what to fetch, or refuses to go on without them.
fn choose_virtual_ops(profile: &Profile, api: Option<&Api>, stored: StoredProfile<'_>) -> Result<()> {
    match api {
        Some(api) => api.serve(profile),
        None if profile.no_virtual_ops => {}
        None if stored.binding().is_some() => refuse!(
            "this database has virtual operations, and a block log has none";
            "pass --api with a node that has account history"
        ),
        None => refuse!(
            "a block log has no virtual operations, such as rewards, and HAF's ids and account histories count them";
            "pass --api with a node that has account history; or pass --no-virtual-ops to load the log alone, \
             which cannot be changed later"
        ),
    }
    Ok(())
}
