//! The calls of `AccessAPI` that give one answer.

use prost::Message;
use tonic::Status;

use super::server::unknown;
use super::view::{Answer, View, checked, encoding, not_found, read};
use crate::flow::Fork;
use crate::flow::wire::*;

const LONGEST_RANGE: u64 = 250;

impl View<'_> {
    pub fn answer(&self, method: &str, request: &[u8]) -> Answer {
        let has_receipts = !self.behaviour.lacks_receipt_calls;
        match method {
            "Ping" => Ok(Vec::new()),
            "GetNetworkParameters" => {
                Ok(NetworkResponse { chain_id: self.history.spec.chain_id.to_owned() }.encode_to_vec())
            }
            "GetNodeVersionInfo" => Ok(self.version()),
            "GetLatestBlockHeader" => Ok(self.header(self.head(read::<Latest>(request)?.is_sealed))),
            "GetBlockHeaderByID" => Ok(self.header(self.block_height(&read::<ById>(request)?.id)?)),
            "GetBlockHeaderByHeight" => Ok(self.header(self.known(Some(read::<ByHeight>(request)?.height))?)),
            "GetLatestBlock" => {
                read(request).map(|Latest { is_sealed, full }| self.block(self.head(is_sealed), full))
            }
            "GetBlockByID" => {
                let BlockById { id, full } = read(request)?;
                Ok(self.block(self.block_height(&id)?, full))
            }
            "GetBlockByHeight" => {
                let ByHeight { height, full } = read(request)?;
                Ok(self.block(self.known(Some(height))?, full))
            }
            "GetExecutionResultForBlockID" => {
                let height = self.block_height(&read::<ById>(request)?.id)?;
                if height <= self.sealed { Ok(self.result((height, Fork::Winner))) } else { Err(not_found()) }
            }
            "GetExecutionResultByID" => Ok(self.result(self.find_result(&read::<ById>(request)?.id)?)),
            "GetExecutionReceiptsByBlockID" if has_receipts => {
                let ReceiptsById { id, include_result } = read(request)?;
                self.receipts(self.block_height(&id)?, None, include_result)
            }
            "GetExecutionReceiptsByResultID" if has_receipts => {
                let ReceiptsById { id, include_result } = read(request)?;
                let (height, fork) = self.find_result(&id)?;
                self.receipts(height, Some(fork), include_result)
            }
            "GetEventsForHeightRange" => self.events_in_range(&read(request)?),
            "GetEventsForBlockIDs" => {
                let asked: EventsInBlocks = read(request)?;
                if asked.block_ids.len() as u64 > LONGEST_RANGE {
                    return Err(Status::invalid_argument("requested block range exceeded maximum (250)"));
                }
                let heights =
                    asked.block_ids.iter().map(|id| self.block_height(id)).collect::<Answer<_>>()?;
                self.events(heights, &asked.kind, asked.encoding)
            }
            "GetCollectionByID" => self.collection(&read::<ById>(request)?.id, false),
            "GetFullCollectionByID" => self.collection(&read::<ById>(request)?.id, true),
            "GetTransactionsByBlockID" => self.transactions_by_block(&read(request)?),
            "GetTransactionResultsByBlockID" => self.outcomes_by_block(&read(request)?),
            "GetTransaction" => self.transaction(self.find_transaction(&read(request)?)?),
            "GetTransactionResult" => {
                let asked: TransactionById = read(request)?;
                self.outcome(self.find_transaction(&asked)?, asked.encoding)
            }
            "GetTransactionResultByIndex" => {
                let TransactionByIndex { block_id, index, encoding } = read(request)?;
                self.outcome((self.block_height(&block_id)?, index as usize), encoding)
            }
            "GetSystemTransaction" => {
                let SystemTransaction { block_id, id } = read(request)?;
                self.transaction(self.find_system_transaction(&block_id, &id)?)
            }
            "GetSystemTransactionResult" => {
                let SystemResult { block_id, encoding, id } = read(request)?;
                self.outcome(self.find_system_transaction(&block_id, &id)?, encoding)
            }
            _ => Err(unknown(method)),
        }
    }

    fn version(&self) -> Vec<u8> {
        let info = VersionInfo {
            semver: if self.behaviour.lacks_receipt_calls { "v0.44.0" } else { "v0.48.0" }.to_owned(),
            commit: "0".repeat(40),
            spork_id: self.history.link(self.history.root()).id.to_vec(),
            spork_root_height: self.history.root(),
            node_root_height: self.root,
            protocol_state_version: 2,
        };
        VersionResponse { info: Some(info) }.encode_to_vec()
    }

    fn header(&self, height: u64) -> Vec<u8> {
        let header = Some(self.history.header(height));
        HeaderResponse { header, status: self.status(height), metadata: self.metadata() }.encode_to_vec()
    }

    fn block(&self, height: u64, full: bool) -> Vec<u8> {
        let block = Some(self.history.block(height, full));
        BlockResponse { block, status: self.status(height), metadata: self.metadata() }.encode_to_vec()
    }

    fn find_result(&self, id: &[u8]) -> Answer<(u64, Fork)> {
        let (height, fork) = self.history.find_result(checked(id)?).ok_or_else(not_found)?;
        let is_known =
            self.known(Some(height))? == self.root || self.executions(height).any(|one| one.fork == fork);
        if is_known { Ok((height, fork)) } else { Err(not_found()) }
    }

    fn result(&self, (height, fork): (u64, Fork)) -> Vec<u8> {
        ResultResponse { result: Some(self.history.result(height, fork)), metadata: self.metadata() }
            .encode_to_vec()
    }

    fn receipts(&self, height: u64, only: Option<Fork>, include_result: bool) -> Answer {
        let mut receipts = Vec::new();
        for execution in self.executions(height).filter(|one| only.is_none_or(|fork| fork == one.fork)) {
            let result = include_result.then(|| self.history.result(height, execution.fork));
            for meta in self.history.receipts(execution) {
                let receipt = Receipt { meta: Some(meta), result: result.clone() };
                if !receipts.contains(&receipt) {
                    receipts.push(receipt);
                }
            }
        }
        if receipts.is_empty() {
            return Err(not_found());
        }
        Ok(ReceiptsResponse { receipts, metadata: self.metadata() }.encode_to_vec())
    }

    fn events_in_range(&self, asked: &EventsInRange) -> Answer {
        if asked.end.checked_sub(asked.start).is_none_or(|span| span >= LONGEST_RANGE) {
            return Err(Status::invalid_argument("the range is reversed, or exceeds the maximum (250)"));
        }
        if asked.start > self.sealed {
            return Err(Status::out_of_range("start height is greater than the last sealed block height"));
        }
        let heights = self.known(Some(asked.start))?..=asked.end.min(self.sealed);
        let longest = self.behaviour.longest_range.unwrap_or(LONGEST_RANGE);
        self.events(heights.take(longest as usize).collect(), &asked.kind, asked.encoding)
    }

    fn events(&self, heights: Vec<u64>, kind: &str, asked: i32) -> Answer {
        if !matches!(kind.split('.').collect::<Vec<_>>()[..], ["flow", _] | ["A", _, _, _, ..]) {
            return Err(Status::invalid_argument("invalid event type"));
        }
        let block = |height| {
            let outcomes =
                self.history.outcomes(height, self.executed(height).ok_or_else(not_found)?, encoding(asked)?);
            let events = outcomes.into_iter().flat_map(|outcome| outcome.events);
            Ok(BlockEvents {
                block_id: self.history.link(height).id.to_vec(),
                height,
                events: events.filter(|event| event.kind == kind).collect(),
                timestamp: self.history.timestamp(height),
            })
        };
        let blocks = heights.into_iter().map(block).collect::<Answer<_>>()?;
        Ok(EventsResponse { blocks, metadata: self.metadata() }.encode_to_vec())
    }
}
