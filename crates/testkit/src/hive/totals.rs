//! How many rows blocks must become.

use std::collections::HashSet;
use std::sync::Arc;

use super::Block;

/// The relations of the schema `hive` that [`Totals`] counts, in the order of its fields.
const VIEWS: [&str; 7] = [
    "blocks",
    "transactions",
    "transactions_multisig",
    "operations",
    "accounts",
    "account_operations",
    "applied_hardforks",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub blocks: usize,
    pub transactions: usize,
    pub extra_signatures: usize,
    pub operations: usize,
    pub accounts: usize,
    pub account_operations: usize,
    pub hardforks: usize,
}

impl Totals {
    /// The blocks start at 1.
    pub fn of(blocks: &[Arc<Block>]) -> Self {
        let (mut totals, mut accounts) = (Self { blocks: blocks.len(), ..Self::default() }, HashSet::new());
        for block in blocks {
            accounts.extend(&block.new_accounts);
            let impacted = block.operations.iter().flat_map(|operation| &operation.impacted);
            let extra = block.transactions.iter().flat_map(|(_, signatures)| signatures.iter().skip(1));
            totals.transactions += block.transactions.len();
            totals.extra_signatures += extra.count();
            totals.operations += block.operations.len();
            totals.account_operations += impacted.filter(|name| accounts.contains(name)).count();
            totals.hardforks += block.hardforks.len();
        }
        Self { accounts: accounts.len(), ..totals }
    }

    /// Counts the rows of HAF's views: those with `irreversible_` for a prefix, or with none.
    pub fn query(prefix: &str) -> String {
        let counts = VIEWS.map(|view| format!("(SELECT count(*) FROM hive.{prefix}{view}_view)"));
        format!("SELECT concat_ws('|', {})", counts.join(", "))
    }

    /// What [`Totals::query`] must give.
    pub fn row(&self) -> String {
        self.counts().map(|count| count.to_string()).join("|")
    }

    pub fn counts(&self) -> [usize; VIEWS.len()] {
        [
            self.blocks,
            self.transactions,
            self.extra_signatures,
            self.operations,
            self.accounts,
            self.account_operations,
            self.hardforks,
        ]
    }
}
