//! The ledger's part in writing a block.

use std::collections::BTreeMap;

use anyhow::Result;

use super::store::{Books, Entry, Running};
use super::{LedgerFill, epoch, governance, stake};
use crate::State;
use crate::block::{Account, Action, ActionId, Block, Certificate, Credential, ParamUpdate, Tx};
use crate::config::{Genesis, LedgerGenesis};
use crate::hash::Hash28;
use crate::ledger::{AccountId, Context, Mismatch, NewEpoch, PoolId, Reader, Shared, Spent};
use crate::state::{InForce, Moment, Params};
use crate::tables::genesis::{byron_txs, shelley_txs};
use crate::tables::prelude::*;
use crate::tables::{self, committee, names};

/// The ledger numbers accounts and pools by their rows, which the other tables have written by then.
impl Context for Rows<'_> {
    fn account(&mut self, account: &Account) -> AccountId {
        names::account(account, self) as AccountId
    }

    fn pool(&mut self, hash: &Hash28) -> PoolId {
        names::pool(hash, self) as PoolId
    }

    fn known_pool(&mut self, hash: &Hash28) -> Option<PoolId> {
        self.get(&names::POOLS, hash).map(|[id, ..]| id as PoolId)
    }
}

/// Does nothing without the group, in a rehearsal, or after a mismatch.
pub struct Pass<'a> {
    genesis: &'a LedgerGenesis,
    running: Option<Shared<Running>>,
    entry: Entry,
    begun: Vec<NewEpoch>,
    mismatch: Option<Mismatch>,
}

pub fn write_genesis(genesis: &Genesis, state: &mut State, rows: &mut Rows) -> Result<()> {
    if !rows.scope().has(&LEDGER) {
        return Ok(());
    }
    state.ledger = Some(Shared::new(Running::new(&genesis.ledger)));
    let mut pass = Pass::begin(state, &genesis.ledger, rows);
    pass.read(rows, |reader| {
        byron_txs(genesis)
            .iter()
            .chain(&shelley_txs(genesis))
            .try_for_each(|tx| reader.genesis_balance(tx))?;
        reader.genesis_staking(&genesis.shelley)?;
        reader.genesis_governance()
    });
    for (key, _) in &genesis.shelley.stake {
        pass.note_rank(Credential::Key(*key), rows);
    }
    pass.end(state, 0, rows)
}

impl<'a> Pass<'a> {
    pub fn begin(state: &mut State, genesis: &'a LedgerGenesis, rows: &Rows) -> Self {
        // The other tables ask for nearly all the keys that the ledger does.
        let running = state.ledger.take_if(|_| !rows.is_rehearsal());
        Self { genesis, running, entry: Entry::default(), begun: Vec::new(), mismatch: None }
    }

    /// Returns the books afterwards, if the ledger is still running.
    fn read(
        &mut self,
        rows: &mut Rows,
        read: impl FnOnce(&mut Reader<'_>) -> Result<(), Mismatch>,
    ) -> Option<&Books> {
        let books = &mut self.running.as_mut().filter(|_| self.mismatch.is_none())?.books;
        let (ledger, events) = (&mut books.ledger, &mut self.entry.events);
        self.mismatch = read(&mut Reader { ledger, genesis: self.genesis, context: rows, events }).err();
        self.mismatch.is_none().then_some(books)
    }

    /// Returns the parameters for the block's transactions.
    pub fn header(
        &mut self,
        block: &Block<'_>,
        moment: Moment,
        block_id: u64,
        tracked: &Params,
        rows: &mut Rows,
    ) -> Result<Option<InForce>> {
        let mut begun = Vec::new();
        let time = (moment.epoch, moment.slot_in_epoch);
        let Some(books) = self.read(rows, |reader| reader.header(block, time, &mut begun)) else {
            return Ok(None);
        };
        for new in &begun {
            epoch::write(new, &books.ledger, (block_id, block.slot), rows);
            if let Some(outcome) = &new.governance {
                let ids: BTreeMap<_, _> =
                    books.ledger.governance.dreps.names().iter().zip(&*books.drep_ids).collect();
                governance::write_power(outcome, new.epoch, |drep| ids.get(drep).map(|id| **id), rows)?;
                governance::write_outcomes(outcome, new.epoch, rows)?;
                governance::write_state(outcome, new.epoch, rows)?;
            }
        }
        if !begun.is_empty() && tracked.prices.in_epoch(moment.epoch).is_none() {
            rows.push(LedgerFill { tx_id: rows.next_id::<tables::tx::Tx>(), cert_index: None });
        }
        let params = &books.ledger.params;
        let in_force = InForce {
            key_deposit: params.key_deposit(),
            pool_deposit: params.pool_deposit(),
            prices: [0, 1].map(|place| params.nth_ratio(ParamUpdate::PRICES, place)),
            action_lifetime: params.number(ParamUpdate::ACTION_LIFETIME),
        };
        self.begun = begun;
        Ok(Some(in_force))
    }

    pub fn tx(&mut self, tx: &Tx<'_>, place: Place, spent: &[Spent], rows: &mut Rows) -> Result<()> {
        for certificate in tx.certificates.iter().filter(|_| !tx.failed) {
            if let Certificate::Stake { credential, registers: true, .. } = certificate {
                self.note_rank(*credential, rows);
            }
        }
        let books = self.read(rows, |reader| reader.tx(tx, (place.slot, place.block_index), spent));
        let Some(books) = books.filter(|_| !tx.failed) else { return Ok(()) };
        for (proposal, index) in tx.proposals.iter().zip(0..) {
            let id = ActionId { tx: tx.hash, index };
            if matches!(proposal.action, Action::UpdateCommittee { .. })
                && let Some(committee) = books.ledger.governance.committee_after(id)
            {
                governance::write_committee(tables::governance::action(&id, rows)?, &committee, rows);
            }
        }
        Ok(())
    }

    fn note_rank(&mut self, credential: Credential, rows: &mut Rows) {
        if self.running.is_some() {
            let account = rows.account(&Account { mainnet: self.genesis.mainnet, credential });
            self.entry.ranks.push((account, stake::rank(&credential)));
        }
    }

    pub fn end(mut self, state: &mut State, height: u64, rows: &mut Rows) -> Result<()> {
        let Some(mut running) = self.running else { return Ok(()) };
        if !self.entry.events.is_empty() {
            let Books { ledger, drep_ids, .. } = &running.books;
            let new_dreps = ledger.governance.dreps.names().iter().skip(drep_ids.len());
            self.entry.drep_ids = new_dreps.map(|drep| committee::drep(*drep, rows)).collect();
            running.write(&self.entry, self.begun, rows)?;
        }
        state.ledger_health.checks = running.books.ledger.checks;
        match self.mismatch {
            Some(mismatch) => state.ledger_health.stop(height, mismatch, rows),
            None => state.ledger = Some(running),
        }
        Ok(())
    }
}
