//! Proves that sources can load a chain again, before the rows that it has are dropped for that.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::in_order::for_each_run;
use crate::load::check_link;
use crate::{
    Budget, Chain, Failover, Hint, History, Live, Located, News, Node, Phase, Point, Progress, Scope,
    Sources, Stop, Unusable, check_stop, refuse,
};

const WAY_OUT: &str = "give files or a node with this network's blocks from the first one on";
const POLL: Duration = Duration::from_millis(200);

pub struct Proof<'a, C> {
    pub chain: &'a C,
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
}

impl<C: Chain> Proof<'_, C> {
    /// Fails unless the files, or else a node, give the first block of this chain's network.
    pub fn sources_give_the_chain(&self, Sources { history, live }: Sources<'_>) -> Result<()> {
        if let Some(history) = history {
            // A history that leans on a node for part of each block would take as long as the load itself.
            let to_the_end = live.is_none() || self.chain.schema().spends.is_some();
            if self.read_history(history, to_the_end)?.is_some() {
                return Ok(());
            }
        }
        let Some(Live { nodes, once, .. }) = live else {
            refuse!("the files do not have the chain's first block"; "{WAY_OUT}");
        };
        let ask = |place: usize| self.await_first_block(&*nodes[place]);
        Failover::default().run(nodes, once.then_some(1), self.progress, self.stop, ask)
    }

    /// Checks that each block follows the one before, from genesis on. Returns the last that it has read.
    fn read_history(&self, history: &dyn History, to_the_end: bool) -> Result<Option<Point>> {
        let Located::Found { mut source, bytes } = history.after(None)? else { return Ok(None) };
        self.progress.begin(Phase::LookingAhead, bytes);
        // An outline may lack the hashes that link blocks, so they are decoded as for the first group alone.
        let schema = self.chain.schema();
        let scope = &Scope::of(schema, &[schema.tables[0].group.name.to_owned()]);
        let mut tip: Option<Point> = None;
        for_each_run(&mut *source, self.budget, self.progress, self.stop, &mut tip, |run, turn| {
            let is_end = run.blocks.is_end();
            let (blocks, failure) = run.decode(|raw, blocks| self.chain.decode_for(raw, scope, blocks));
            turn.take(|tip| {
                for (block, bytes) in &blocks {
                    let header = self.chain.header(block);
                    check_link(self.chain, **tip, header)?;
                    if self.chain.ends_block(block) {
                        **tip = Some(header.point);
                    }
                    self.progress.advance(*bytes as u64);
                }
                match failure {
                    Some(error) => Err(error),
                    None if is_end || (tip.is_some() && !to_the_end) => Ok(ControlFlow::Break(())),
                    None => Ok(ControlFlow::Continue(())),
                }
            })
        })?;
        Ok(tip)
    }

    fn await_first_block(&self, node: &dyn Node) -> Result<()> {
        let mut feed = node.connect(&[None], self.stop)?;
        loop {
            check_stop(self.stop)?;
            match feed.next(POLL)? {
                News::Block(header, _) => {
                    return check_link(self.chain, None, header).map_err(|error| error.context(Unusable));
                }
                News::Nothing | News::Back(_) => {}
                News::AtTip | News::NoCommonPoint => {
                    let error = anyhow!("it does not have the chain's first block");
                    return Err(error.context(Hint(WAY_OUT.to_owned())));
                }
            }
        }
    }
}
