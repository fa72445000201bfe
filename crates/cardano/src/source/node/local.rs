//! A node's local socket, on which chain-sync brings whole blocks. The node is the user's own, and is believed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use chainsink_engine::{Feed, FeedEvent};

use super::chain_sync::{ChainSync, Reply};
use super::wire::Wire;
use super::{Network, check_patience};

pub struct LocalFeed {
    pub wire: Wire,
    pub sync: ChainSync,
    pub network: Arc<Network>,
    pub block: Vec<u8>,
    /// Time spent waiting since the last block or rollback.
    pub waited: Duration,
}

impl Feed for LocalFeed {
    fn next(&mut self, wait: Duration) -> Result<FeedEvent<'_>> {
        if !self.sync.intersects {
            return Ok(FeedEvent::NoCommonPoint);
        }
        let began = Instant::now();
        loop {
            self.sync.request(&mut self.wire, u64::MAX)?;
            match self.sync.take(&mut self.wire)? {
                Some(Reply::Forward(mut reader)) => {
                    reader.embedded()?.clone_into(&mut self.block);
                    let header = self.network.header_of_block(&self.block)?;
                    (self.sync.last, self.waited) = (Some(header.point), Duration::ZERO);
                    return Ok(FeedEvent::Block(header, &self.block));
                }
                Some(Reply::Idle) => return Ok(FeedEvent::AtTip),
                // The node is no longer idle, and the shorter limit on its next answer starts now.
                Some(Reply::Backward(_)) => self.waited = Duration::ZERO,
                None if began.elapsed() >= wait => return Ok(FeedEvent::Nothing),
                None => {
                    let reading = Instant::now();
                    self.wire.receive()?;
                    self.waited += reading.elapsed();
                    check_patience(self.waited, self.sync.is_idle)?;
                }
            }
        }
    }

    /// Cardano's blocks are small, so their bytes count only once they are whole.
    fn bytes_arriving(&mut self) -> Option<u64> {
        self.wire.has_part_of_message().then_some(0)
    }

    fn node_height(&self) -> u64 {
        self.sync.node_height()
    }
}
