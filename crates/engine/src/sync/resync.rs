//! Proves that sources can load a chain again, before the rows that it has are dropped for that.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::apply::chain::Chain;
use crate::block::Point;
use crate::load::Resources;
use crate::load::bad_block::check_link;
use crate::load::decode::read_in_parallel;
use crate::load::limit::Limit;
use crate::progress::Phase;
use crate::refuse;
use crate::schema::scope::Scope;
use crate::source::failover::Failover;
use crate::source::node::{FeedEvent, Node, NodeSet, Unusable};
use crate::source::{History, Located, Sources};
use crate::support::error::{Hint, Stop, check_stop};

const WAY_OUT: &str = "give files or a node with this network's blocks from the first one on";
const POLL: Duration = Duration::from_millis(200);

/// Fails unless the files, or else a node, give the first block of this chain's network.
pub fn prove_sources(chain: &impl Chain, sources: Sources<'_>, resources: Resources<'_>) -> Result<()> {
    if let Some(history) = sources.history {
        // A history that leans on a node for part of each block would take as long as the load itself.
        let is_read_whole = sources.nodes.is_none() || chain.schema().spends.is_some();
        let limit = Limit { blocks: if is_read_whole { None } else { Some(1) }, height: None };
        if read_history(chain, history, limit, resources)?.is_some() {
            return Ok(());
        }
    }
    let Some(NodeSet { nodes, once, .. }) = sources.nodes else {
        refuse!("the files do not have the chain's first block"; "{WAY_OUT}");
    };
    let ask = |ordinal: usize| await_first_block(chain, &*nodes[ordinal], resources.stop);
    Failover::default().run(nodes, once.then_some(1), resources.progress, resources.stop, ask)
}

/// Checks that each block follows the one before, from genesis on. Returns the last that it has read.
fn read_history(
    chain: &impl Chain,
    history: &dyn History,
    limit: Limit,
    resources: Resources<'_>,
) -> Result<Option<Point>> {
    let Located::Found { mut source, bytes } = history.after(None)? else { return Ok(None) };
    resources.progress.begin(Phase::LookingAhead, bytes);
    // An outline may lack the hashes that link blocks, so they are decoded as for the first group alone.
    let schema = chain.schema();
    let scope = &Scope::of(schema, &[schema.tables[0].group.name.to_owned()]);
    let mut tip: Option<Point> = None;
    read_in_parallel(&mut *source, resources, &mut tip, |run, turn| {
        let is_end = run.blocks.is_end();
        let (blocks, failure) = run.decode(|raw, blocks| chain.decode_for(raw, scope, blocks));
        turn.take(|tip| {
            for (block, bytes) in &blocks {
                let header = chain.header(block);
                check_link(chain, **tip, header)?;
                if chain.ends_block(block) {
                    **tip = Some(header.point);
                }
                resources.progress.advance(*bytes as u64);
            }
            match failure {
                Some(error) => Err(error),
                None if is_end || limit.is_reached(tip.is_some().into(), None) => Ok(ControlFlow::Break(())),
                None => Ok(ControlFlow::Continue(())),
            }
        })
    })?;
    Ok(tip)
}

fn await_first_block(chain: &impl Chain, node: &dyn Node, stop: &Stop) -> Result<()> {
    let mut feed = node.connect(&[None], stop)?;
    loop {
        check_stop(stop)?;
        match feed.next(POLL)? {
            FeedEvent::Block(header, _) => {
                return check_link(chain, None, header).map_err(|error| error.context(Unusable));
            }
            FeedEvent::Nothing | FeedEvent::Back(_) => {}
            FeedEvent::AtTip | FeedEvent::NoCommonPoint => {
                let error = anyhow!("it does not have the chain's first block");
                return Err(error.context(Hint(WAY_OUT.to_owned())));
            }
        }
    }
}
