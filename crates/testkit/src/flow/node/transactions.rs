//! The calls for collections, transactions, their outcomes and execution data.

use std::sync::Arc;

use prost::Message;

use super::view::{Answer, View, checked, encoding, not_found, read};
use crate::flow::transactions::{Body, Collection as Members};
use crate::flow::wire::*;
use crate::flow::{Outcome, ids};

/// A height, and a position in that block.
type Place = (u64, usize);

impl View<'_> {
    fn body(&self, height: u64) -> Answer<Arc<Body>> {
        let body = self.history.body(height);
        let is_missing =
            self.behaviour.missing_collections.contains(&height) && !body.collections().is_empty();
        if is_missing { Err(not_found()) } else { Ok(body) }
    }

    fn transactions_of(&self, height: u64, collection: &Members) -> Vec<Transaction> {
        let mut transactions = collection.transactions();
        if self.behaviour.wrong_collections.contains(&height) && collection.id != [0; 32] {
            transactions[0].gas_limit += 1;
        }
        transactions
    }

    fn all_transactions(&self, height: u64) -> Answer<Vec<Transaction>> {
        Ok(self.body(height)?.chunks.iter().flat_map(|chunk| self.transactions_of(height, chunk)).collect())
    }

    pub fn collection(&self, id: &[u8], full: bool) -> Answer {
        let body = self.body(self.known(self.history.hint(checked(id)?))?)?;
        let collection =
            body.collections().iter().find(|collection| collection.id == id).ok_or_else(not_found)?;
        let (transactions, metadata) = (self.transactions_of(body.height, collection), self.metadata());
        if full {
            return Ok(TransactionsResponse { transactions, metadata }.encode_to_vec());
        }
        let transaction_ids = transactions.iter().map(|one| ids::transaction(one).to_vec()).collect();
        let collection = Some(Collection { id: id.to_vec(), transaction_ids });
        Ok(CollectionResponse { collection, metadata }.encode_to_vec())
    }

    pub fn transactions_by_block(&self, asked: &ByBlock) -> Answer {
        let transactions = self.all_transactions(self.block_height(&asked.block_id)?)?;
        Ok(TransactionsResponse { transactions, metadata: self.metadata() }.encode_to_vec())
    }

    pub fn outcomes_by_block(&self, asked: &ByBlock) -> Answer {
        let outcomes = self.outcomes(self.block_height(&asked.block_id)?, asked.encoding)?;
        Ok(OutcomesResponse { outcomes, metadata: self.metadata() }.encode_to_vec())
    }

    fn outcomes(&self, height: u64, asked: i32) -> Answer<Vec<OutcomeResponse>> {
        self.body(height)?;
        let outcomes =
            self.history.outcomes(height, self.executed(height).ok_or_else(not_found)?, encoding(asked)?);
        let response = |outcome: Outcome| OutcomeResponse {
            status: if height <= self.sealed { TRANSACTION_SEALED } else { TRANSACTION_EXECUTED },
            status_code: u32::from(outcome.error.is_some()),
            error_message: outcome.error.unwrap_or_default(),
            events: outcome.events,
            block_id: self.history.link(height).id.to_vec(),
            transaction_id: outcome.transaction_id.to_vec(),
            collection_id: outcome.collection_id.to_vec(),
            block_height: height,
            metadata: None,
            computation: if self.behaviour.lacks_computation { 0 } else { outcome.computation },
        };
        Ok(outcomes.into_iter().map(response).collect())
    }

    pub fn find_transaction(&self, asked: &TransactionById) -> Answer<Place> {
        let height = match asked.block_id.is_empty() {
            true => self.known(self.history.hint(checked(&asked.id)?))?,
            false => self.block_height(&asked.block_id)?,
        };
        let position = self.body(height)?.entries().position(|(_, entry)| entry.id == *asked.id);
        Ok((height, position.ok_or_else(not_found)?))
    }

    /// Without an id, the system chunk transaction is meant.
    pub fn find_system_transaction(&self, block_id: &[u8], id: &[u8]) -> Answer<Place> {
        let height = self.block_height(block_id)?;
        let body = self.history.body(height);
        let matching = body
            .entries()
            .enumerate()
            .filter(|(_, (chunk, entry))| chunk.id == [0; 32] && (id.is_empty() || entry.id == id));
        Ok((height, matching.last().ok_or_else(not_found)?.0))
    }

    pub fn transaction(&self, (height, position): Place) -> Answer {
        let transaction = self.all_transactions(height)?.into_iter().nth(position);
        Ok(TransactionResponse { transaction, metadata: self.metadata() }.encode_to_vec())
    }

    pub fn outcome(&self, (height, position): Place, encoding: i32) -> Answer {
        let body = self.body(height)?;
        let (collection, entry) = body.entries().nth(position).ok_or_else(not_found)?;
        let outcome = match self.executed(height) {
            Some(_) => self.outcomes(height, encoding)?.swap_remove(position),
            None => OutcomeResponse {
                status: TRANSACTION_FINALIZED,
                block_id: self.history.link(height).id.to_vec(),
                transaction_id: entry.id.to_vec(),
                collection_id: collection.id.to_vec(),
                block_height: height,
                ..OutcomeResponse::default()
            },
        };
        Ok(OutcomeResponse { metadata: self.metadata(), ..outcome }.encode_to_vec())
    }

    pub fn execution_data_by_block(&self, request: &[u8]) -> Answer {
        let asked: ByBlock = read(request)?;
        let height = self.block_height(&asked.block_id)?;
        if height == self.root || height > self.highest_data() {
            return Err(not_found());
        }
        Ok(DataResponse { data: Some(self.execution_data(height, encoding(asked.encoding)?)) }
            .encode_to_vec())
    }

    pub fn execution_data(&self, height: u64, encoding: Encoding) -> ExecutionData {
        let mut data = self.history.execution_data(height, encoding);
        if self.behaviour.wrong_collections.contains(&height) {
            for (chunk, collection) in data.chunks.iter_mut().zip(&self.history.body(height).chunks) {
                chunk.collection =
                    Some(ChunkCollection { transactions: self.transactions_of(height, collection) });
            }
        }
        data
    }
}
