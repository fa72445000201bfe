//! The group `ledger`: runs the [rules](crate::ledger) beside the other tables, and writes what they give.

mod epoch;
mod governance;
mod health;
pub mod outputs;
mod resume;
mod stake;
mod store;
mod writer;

use chainsink_engine::schema::{DeferredTables, Table};

pub use self::epoch::{AdaPots, EpochParam, PoolStat, RewardRest};
pub use self::governance::{
    COMMITTEES, Committee, CommitteeMember, DrepDistr, EpochState, EventInfo, NewCommittee,
};
pub use self::health::{LedgerDoubt, report};
pub use self::outputs::LedgerOutputs;
pub use self::resume::{restore, resume, save};
pub use self::stake::{EpochStake, EpochStakeProgress, Reward};
pub use self::store::{LedgerLog, LedgerSnapshot, SPARE_SNAPSHOTS};
pub use self::writer::{LedgerWriter, write_genesis};
use super::prelude::*;

table! {
    /// Where the ledger has filled in a value of another group's, so that dropping it can clear them.
    LedgerFill = ledger_fill in LEDGER, role Internal {
        tx_id: BigInt,
        /// The certificate whose deposit it gave. NULL for the fees of all redeemers from here on.
        cert_index: Option<Integer>,
    }
}

/// Gives a deposit that only the ledger knows to the table's next row, and notes that in `ledger_fill`.
pub fn fill_deposit(
    table: &'static Table,
    deposit: u64,
    index: u64,
    context: TxContext,
    rows: &mut Rows,
) -> Option<u64> {
    rows.push(LedgerFill { tx_id: context.tx_id, cert_index: Some(index) });
    rows.dependent(table, &LEDGER, Some(deposit))
}

pub fn deferred_tables() -> DeferredTables {
    let tables =
        vec![EpochStake::table(), EpochStakeProgress::table(), Reward::table(), LedgerSnapshot::table()];
    DeferredTables { tables, missing: stake::MISSING }
}

/// Selects the payments of the epochs that a rollback has undone.
const OF_LATER_EPOCHS: &str = "spendable_epoch > (SELECT coalesce(max(epoch_no), -1) FROM epoch_param)";

/// The epoch that is so many before a payment's `spendable_epoch`.
fn epoch_before<'a>(row: &dyn Fn(&str) -> &'a [u8], epochs: i64) -> i64 {
    (row("spendable_epoch").try_into().map_or(0, i64::from_be_bytes) - epochs).max(0)
}
