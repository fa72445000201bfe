//! A node's local socket, on which chain-sync brings whole blocks. The node is the user's own, and is believed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use chainsink_engine::{Feed, News};

use super::Network;
use super::chain_sync::{ChainSync, Step};
use super::wire::Wire;

pub struct LocalFeed {
    pub wire: Wire,
    pub sync: ChainSync,
    pub network: Arc<Network>,
    pub block: Vec<u8>,
}

impl Feed for LocalFeed {
    fn next(&mut self, wait: Duration) -> Result<News<'_>> {
        if !self.sync.intersects {
            return Ok(News::NoCommonPoint);
        }
        let began = Instant::now();
        loop {
            self.sync.request(&mut self.wire, u64::MAX)?;
            match self.sync.take(&mut self.wire)? {
                Some(Step::Forward(mut reader)) => {
                    reader.embedded()?.clone_into(&mut self.block);
                    let header = self.network.header_of_block(&self.block)?;
                    self.sync.height = header.point.height;
                    return Ok(News::Block(header, &self.block));
                }
                Some(Step::Idle) => return Ok(News::AtTip),
                _ if began.elapsed() >= wait => return Ok(News::Nothing),
                Some(Step::Backward(_)) => {}
                None => _ = self.wire.receive()?,
            }
        }
    }

    fn node_height(&self) -> u64 {
        self.sync.node_height
    }
}
