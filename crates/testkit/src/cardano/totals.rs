//! What a database that holds the chain must add up to.

use std::collections::BTreeMap;

/// Counts and sums that the generator knows without decoding anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Rows in each of cardano-db-sync's tables, those made from the genesis files included.
    pub rows: BTreeMap<&'static str, u64>,
    /// The sum of `tx.fee`, which for a failed transaction is the collateral it lost.
    pub fees: u64,
    pub unspent_lovelace: u64,
    pub unspent_outputs: u64,
    /// The sum of `tx.deposit`: deposits less refunds. What the ledger returns on its own, when a pool
    /// retires or a proposal expires, is not subtracted.
    pub net_deposits: i64,
    /// The sum of `redeemer.fee`, each at the prices of its epoch.
    pub redeemer_fees: u64,
    /// The sum of `tx.treasury_donation`.
    pub donations: u64,
    /// The sum of `withdrawal.amount`.
    pub withdrawn: u64,
}

const COUNTED_TABLES: [&str; 38] = [
    "block",
    "collateral_tx_in",
    "collateral_tx_out",
    "committee_de_registration",
    "committee_registration",
    "datum",
    "delegation",
    "delegation_vote",
    "drep_registration",
    "extra_key_witness",
    "gov_action_proposal",
    "ma_tx_mint",
    "ma_tx_out",
    "multi_asset",
    "param_proposal",
    "pool_hash",
    "pool_metadata_ref",
    "pool_owner",
    "pool_relay",
    "pool_retire",
    "pool_update",
    "pot_transfer",
    "redeemer",
    "redeemer_data",
    "reference_tx_in",
    "reserve",
    "script",
    "stake_address",
    "stake_deregistration",
    "stake_registration",
    "treasury",
    "treasury_withdrawal",
    "tx",
    "tx_in",
    "tx_metadata",
    "tx_out",
    "voting_procedure",
    "withdrawal",
];

/// Keeps the totals while the chain grows.
#[derive(Clone)]
pub struct Tally {
    pub totals: Totals,
    mentioned: BTreeMap<&'static str, NumberSet>,
}

impl Tally {
    pub fn new() -> Self {
        let rows = COUNTED_TABLES.into_iter().map(|table| (table, 0)).collect();
        Tally { totals: Totals { rows, ..Totals::default() }, mentioned: BTreeMap::new() }
    }

    pub fn add(&mut self, table: &'static str, rows: usize) {
        if rows > 0 {
            *self.totals.rows.get_mut(table).expect("a counted table") += rows as u64;
        }
    }

    /// For the tables that get a row only the first time that a thing is mentioned.
    pub fn mention(&mut self, table: &'static str, number: u32) {
        if self.mentioned.entry(table).or_default().insert(number) {
            self.add(table, 1);
        }
    }

    pub fn create_output(&mut self, lovelace: u64) {
        self.add("tx_out", 1);
        self.totals.unspent_outputs += 1;
        self.totals.unspent_lovelace += lovelace;
    }

    pub fn spend_output(&mut self, lovelace: u64) {
        self.add("tx_in", 1);
        self.totals.unspent_outputs -= 1;
        self.totals.unspent_lovelace -= lovelace;
    }
}

/// A bit for each number, since the generator hands numbers out densely.
#[derive(Clone, Default)]
pub struct NumberSet(Vec<u64>);

impl NumberSet {
    /// Whether the number is new.
    pub fn insert(&mut self, number: u32) -> bool {
        let (word, bit) = (number as usize / 64, 1 << (number % 64));
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        let is_new = self.0[word] & bit == 0;
        self.0[word] |= bit;
        is_new
    }

    pub fn remove(&mut self, number: u32) {
        if let Some(word) = self.0.get_mut(number as usize / 64) {
            *word &= !(1 << (number % 64));
        }
    }
}
