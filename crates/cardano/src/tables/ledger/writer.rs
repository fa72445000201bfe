//! The ledger's part in writing a block.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{LedgerFill, epoch, governance, health, stake, store};
use crate::block::{Account, Action, ActionId, Block, Certificate, Credential, ParamUpdate, Tx};
use crate::config::{Genesis, LedgerGenesis};
use crate::hash::Hash28;
use crate::ledger::{AccountId, Applier, CowArc, Interner, Mismatch, NewEpoch, PoolId, Spent};
use crate::state::ledger::{LedgerState, LogEntry, RunningLedger};
use crate::state::{InForce, Moment, State, TrackedParams};
use crate::tables::prelude::*;
use crate::tables::{self, committee, names};

/// The ledger numbers accounts and pools by their rows, which the other tables have written by then.
impl Interner for Rows<'_> {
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

/// Applies one block to the ledger, and writes the rows that result. It does nothing without the group `ledger`,
/// in a dry run, or after a mismatch.
pub struct LedgerWriter<'a> {
    genesis: &'a LedgerGenesis,
    running: Option<CowArc<RunningLedger>>,
    entry: LogEntry,
    begun: Vec<NewEpoch>,
    mismatch: Option<Mismatch>,
}

pub fn write_genesis(genesis: &Genesis, state: &mut State, rows: &mut Rows) -> Result<()> {
    if !rows.scope().has(&LEDGER) {
        return Ok(());
    }
    state.ledger = Some(CowArc::new(RunningLedger::new(&genesis.ledger)));
    let mut writer = LedgerWriter::begin(state, &genesis.ledger, rows);
    writer.apply(rows, |applier| {
        genesis
            .byron_txs()
            .iter()
            .chain(&genesis.shelley_txs())
            .try_for_each(|tx| applier.genesis_balance(tx))?;
        applier.genesis_staking(&genesis.shelley)?;
        applier.genesis_governance()
    });
    for (key, _) in &genesis.shelley.stake {
        writer.note_rank(Credential::Key(*key), rows);
    }
    writer.end(state, 0, rows)
}

impl<'a> LedgerWriter<'a> {
    pub fn begin(state: &mut State, genesis: &'a LedgerGenesis, rows: &Rows) -> Self {
        // A dry run only gathers keys, and the other tables ask for nearly all the keys that the ledger needs.
        let running = if rows.is_dry_run() { None } else { state.ledger.take() };
        Self { genesis, running, entry: LogEntry::default(), begun: Vec::new(), mismatch: None }
    }

    /// Returns the state after `apply`, if the ledger is still running.
    fn apply(
        &mut self,
        rows: &mut Rows,
        apply: impl FnOnce(&mut Applier<'_>) -> Result<(), Mismatch>,
    ) -> Option<&LedgerState> {
        if self.mismatch.is_some() {
            return None;
        }
        let current = &mut self.running.as_mut()?.current;
        let (ledger, events) = (&mut current.ledger, &mut self.entry.events);
        match apply(&mut Applier { ledger, genesis: self.genesis, interner: rows, events }) {
            Ok(()) => Some(current),
            Err(mismatch) => {
                self.mismatch = Some(mismatch);
                None
            }
        }
    }

    /// Returns the parameters for the block's transactions.
    pub fn header(
        &mut self,
        block: &Block<'_>,
        moment: Moment,
        block_id: u64,
        tracked: &TrackedParams,
        rows: &mut Rows,
    ) -> Result<Option<InForce>> {
        let mut begun = Vec::new();
        let time = (moment.epoch, moment.slot_in_epoch);
        let Some(current) = self.apply(rows, |applier| applier.header(block, time, &mut begun)) else {
            return Ok(None);
        };
        for new in &begun {
            epoch::write(new, &current.ledger, (block_id, block.slot), rows);
            if let Some(outcome) = &new.governance {
                let ids: BTreeMap<_, _> =
                    current.ledger.governance.dreps.names().iter().zip(&*current.drep_ids).collect();
                governance::write_power(outcome, new.epoch, |drep| ids.get(drep).map(|id| **id), rows)?;
                governance::write_outcomes(outcome, new.epoch, rows)?;
                governance::write_state(outcome, new.epoch, rows)?;
            }
        }
        if !begun.is_empty() && tracked.prices.in_epoch(moment.epoch).is_none() {
            rows.push(LedgerFill { tx_id: rows.next_id::<tables::tx::Tx>(), cert_index: None });
        }
        let params = &current.ledger.params;
        let in_force = InForce {
            key_deposit: params.key_deposit(),
            pool_deposit: params.pool_deposit(),
            prices: [0, 1].map(|index| params.nth_ratio(ParamUpdate::PRICES, index)),
            action_lifetime: params.number(ParamUpdate::ACTION_LIFETIME),
        };
        self.begun = begun;
        Ok(Some(in_force))
    }

    pub fn tx(&mut self, tx: &Tx<'_>, context: TxContext, spent: &[Spent], rows: &mut Rows) -> Result<()> {
        let applied = if tx.failed { &[] } else { &tx.certificates[..] };
        for certificate in applied {
            if let Certificate::Stake { credential, registers: true, .. } = certificate {
                self.note_rank(*credential, rows);
            }
        }
        let position = (context.slot, context.block_index);
        let Some(current) = self.apply(rows, |applier| applier.tx(tx, position, spent)) else {
            return Ok(());
        };
        if tx.failed {
            return Ok(());
        }
        for (proposal, index) in tx.proposals.iter().zip(0..) {
            let id = ActionId { tx: tx.hash, index };
            if matches!(proposal.action, Action::UpdateCommittee { .. })
                && let Some(committee) = current.ledger.governance.committee_after(id)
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
            let LedgerState { ledger, drep_ids, .. } = &running.current;
            let new_dreps = ledger.governance.dreps.names().iter().skip(drep_ids.len());
            self.entry.drep_ids = new_dreps.map(|drep| committee::drep(*drep, rows)).collect();
            store::write_block(&mut running, &self.entry, self.begun, rows)?;
        }
        state.ledger_health.checks = running.current.ledger.checks;
        match self.mismatch {
            Some(mismatch) => health::stop(&mut state.ledger_health, height, mismatch, rows),
            None => state.ledger = Some(running),
        }
        Ok(())
    }
}
