//! A ledger with its names and outputs in memory, to run the rules without a database.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{AccountId, Applier, Event, Interner, Ledger, NewEpoch, PoolId, Spent};
use crate::block::{Account, Block, Input, StakeReference, Tx};
use crate::config::{Genesis, LedgerGenesis};
use crate::hash::Hash28;

pub struct InMemory {
    pub ledger: Ledger,
    pub genesis: LedgerGenesis,
    pub names: Names,
    pub outputs: BTreeMap<Input, Spent>,
    /// Every event that has been applied.
    pub events: Vec<Event>,
}

#[derive(Default)]
pub struct Names {
    pub accounts: BTreeMap<Account, AccountId>,
    pub pools: BTreeMap<Hash28, PoolId>,
}

impl Interner for Names {
    fn account(&mut self, account: &Account) -> AccountId {
        let next = self.accounts.len() as AccountId + 1;
        *self.accounts.entry(*account).or_insert(next)
    }

    fn pool(&mut self, hash: &Hash28) -> PoolId {
        let next = self.pools.len() as PoolId + 1;
        *self.pools.entry(*hash).or_insert(next)
    }

    fn known_pool(&mut self, hash: &Hash28) -> Option<PoolId> {
        self.pools.get(hash).copied()
    }
}

impl InMemory {
    /// A ledger without the genesis balances.
    pub fn new(genesis: LedgerGenesis) -> Self {
        let ledger = Ledger::new(&genesis);
        Self { ledger, genesis, names: Names::default(), outputs: BTreeMap::new(), events: Vec::new() }
    }

    pub fn at_genesis(genesis: &Genesis) -> Result<Self> {
        let mut this = Self::new(genesis.ledger.clone());
        for tx in genesis.byron_txs().iter().chain(&genesis.shelley_txs()) {
            this.applier().genesis_balance(tx)?;
            this.create(tx);
        }
        this.applier().genesis_staking(&genesis.shelley)?;
        this.applier().genesis_governance()?;
        Ok(this)
    }

    pub fn applier(&mut self) -> Applier<'_> {
        let Self { ledger, genesis, names, events, .. } = self;
        Applier { ledger, genesis, interner: names, events }
    }

    /// Returns the epochs that the block begins.
    pub fn apply_block(
        &mut self,
        block: &Block<'_>,
        epoch: u64,
        slot_in_epoch: u64,
    ) -> Result<Vec<NewEpoch>> {
        let mut begun = Vec::new();
        self.applier().header(block, (epoch, slot_in_epoch), &mut begun)?;
        block.txs.iter().zip(0..).try_for_each(|(tx, index)| self.apply_tx(tx, block.slot, index))?;
        Ok(begun)
    }

    pub fn apply_tx(&mut self, tx: &Tx<'_>, slot: u64, index: u64) -> Result<()> {
        let take = |input| self.outputs.remove(input).with_context(|| format!("{input} is not unspent"));
        let spent: Vec<Spent> = tx.spent().iter().map(take).collect::<Result<_>>()?;
        self.applier().tx(tx, (slot, index), &spent)?;
        self.create(tx);
        Ok(())
    }

    fn create(&mut self, tx: &Tx<'_>) {
        for (output, index) in tx.created().iter().zip(tx.created_indexes()) {
            let account = match &output.address.stake {
                StakeReference::Account(account) => Some(self.names.account(account)),
                _ => None,
            };
            self.outputs.insert(Input { tx: tx.hash, index }, Spent { lovelace: output.coin, account });
        }
    }
}
