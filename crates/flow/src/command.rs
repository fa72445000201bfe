//! `chainsink sync flow`: which nodes, from which height, and when a result is worth showing ahead of its seal.

use anyhow::Result;
use chainsink_cli::{ChainCommand, Job, Run, SyncArgs};
use chainsink_engine::schema::{Schema, StoredProfile};
use chainsink_engine::{Chain, Failover, refuse};
use clap::builder::RangedU64ValueParser;

use crate::source::{AccessNodes, AccessSettings};
use crate::{Agreement, EventFilter, Flow};
use crate::{mirror, tables};

const FOREST_BLOCKS: usize = 1000;
/// The memory that is allowed for each block of the forest. With a small `--memory`, this makes the forest shorter.
const BYTES_FOR_A_BLOCK: usize = 32 << 10;

/// Flow, from the gRPC API of access nodes
#[derive(clap::Parser)]
#[command(name = "flow")]
#[group(skip)]
pub struct SyncFlow {
    /// An access node, as HOST:PORT or https://HOST:PORT. Give one for each spork, and more as back-ups
    #[arg(long, value_name = "URL", required = true, value_delimiter = ',')]
    #[arg(env = "CHAINSINK_ACCESS", hide_env_values = true)]
    access: Vec<String>,

    /// Where execution data is served [default: the access nodes, if they serve it]
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    #[arg(env = "CHAINSINK_EXECUTION_DATA", hide_env_values = true)]
    execution_data: Vec<String>,

    /// Start an empty database at this block [default: the nodes' root]
    #[arg(long, value_name = "N", env = "CHAINSINK_FROM_HEIGHT")]
    #[arg(value_parser = RangedU64ValueParser::<u64>::new().range(..=i64::MAX as u64))]
    from_height: Option<u64>,

    /// Keep only events of this type, contract or account; * is a wildcard [default: what the database keeps, or all]
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', env = "CHAINSINK_EVENTS")]
    events: Vec<String>,

    /// How many distinct executors must agree on a result before its outcomes are shown as provisional
    #[arg(long, value_name = "N", default_value = "2", value_parser = up_to(256))]
    agreeing_executors: usize,

    /// The node id of an executor that must be among them. Of several, any one will do
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = executor_id)]
    required_executor: Vec<[u8; 32]>,

    /// How many blocks after the last persisted one the results forest holds [default: 1000, or what --memory allows]
    #[arg(long, value_name = "N", value_parser = up_to(100_000))]
    forest_blocks: Option<usize>,

    /// The most calls to the nodes that are in flight at once
    #[arg(long, value_name = "N", default_value = "128", value_parser = up_to(4096))]
    requests: usize,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

fn executor_id(text: &str) -> Result<[u8; 32], &'static str> {
    const_hex::FromHex::from_hex(text.strip_prefix("0x").unwrap_or(text))
        .or(Err("a node id is 64 hexadecimal digits"))
}

impl ChainCommand for SyncFlow {
    type Chain = Flow;

    fn schema(layout: &str) -> Result<Schema> {
        Ok(tables::schema(&EventFilter::read(layout)?))
    }

    fn job(&self, sync: &SyncArgs, run: &mut Run<'_>) -> Result<Job<Flow>> {
        let events = (!self.events.is_empty()).then(|| EventFilter::new(&self.events)).transpose()?;
        if let Some((from, stop)) =
            self.from_height.zip(sync.stop_at_height).filter(|(from, stop)| from > stop)
        {
            refuse!("--stop-at-height {stop} is below --from-height {from}"; "give a higher one");
        }
        let forest_blocks =
            self.forest_blocks.unwrap_or(FOREST_BLOCKS.min(run.budget.item_bytes / BYTES_FOR_A_BLOCK));
        let settings = AccessSettings {
            access: self.access.clone(),
            execution_data: self.execution_data.clone(),
            from_height: self.from_height,
            stop_at_height: sync.stop_at_height,
            agreement: Agreement {
                executors: self.agreeing_executors,
                required: self.required_executor.clone(),
            },
            forest_blocks: forest_blocks as u64,
            requests: self.requests,
            once: sync.once,
        };
        let nodes = AccessNodes::new(settings, &run.budget, run.progress.clone())?;
        nodes.metrics().register(&mut run.monitor.registry.lock());
        let chain = await_network(&nodes, sync.once, run)?.keeping(events.clone().unwrap_or_default());
        let board = nodes.board();
        Ok(Job {
            resolve_profile: Some(Box::new(move |chain, stored| {
                let chain = chain.keeping(kept_events(events.as_ref(), stored)?);
                let groups = chain.schema().default_groups();
                Ok((chain, groups))
            })),
            side_task: Some(Box::new(move |task, load| {
                mirror::during(&board, task.chain.events(), task.target, task.stop, load)
            })),
            ..Job::new(chain, None, Some(nodes.node_set()))
        })
    }
}

/// Only a node can say which network this is, and so which database is meant.
fn await_network(nodes: &AccessNodes, once: bool, run: &Run<'_>) -> Result<Flow> {
    let (all, rounds) = (std::slice::from_ref(nodes), once.then_some(1));
    let chain_id =
        Failover::default().run(all, rounds, &run.progress, run.stop, |_| nodes.chain_id(run.stop))?;
    Ok(Flow::new(chain_id, EventFilter::default()))
}

/// Another filter would leave the stored blocks with other events than the new ones.
fn kept_events(given: Option<&EventFilter>, profile: StoredProfile<'_>) -> Result<EventFilter> {
    let stored = profile.any().map(|profile| EventFilter::read(&profile.layout)).transpose()?;
    match (given, stored) {
        (Some(given), Some(stored)) if profile.binding().is_some() && *given != stored => refuse!(
            "this database keeps the events {stored}, and --events asks for {given}";
            Resync => "leave --events out to go on as before, or pass --resync-from-genesis to load it again"
        ),
        (given, stored) => Ok(given.cloned().or(stored).unwrap_or_default()),
    }
}
