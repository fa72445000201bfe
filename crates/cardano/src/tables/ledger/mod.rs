//! The group `ledger`: runs the [rules](crate::ledger) beside the other tables, and writes what they give.

mod epoch;
mod governance;
mod health;
pub mod outputs;
mod pass;
mod resume;
mod stake;
mod store;

use chainsink_engine::schema::{Table, Upkeep};

pub use self::epoch::{AdaPots, EpochParam, PoolStat, RewardRest};
pub use self::governance::{
    COMMITTEES, Committee, CommitteeMember, DrepDistr, EpochState, EventInfo, NewCommittee,
};
pub use self::health::{Health, LedgerDoubt};
pub use self::outputs::LedgerOutputs;
pub use self::pass::{Pass, write_genesis};
pub use self::resume::{restore, resume, save};
pub use self::stake::{EpochStake, EpochStakeProgress, Reward};
pub use self::store::{LedgerLog, LedgerSnapshot, Running};
use super::prelude::*;

table! {
    /// Where the ledger has filled in a value of another group's, so that dropping it can clear them.
    LedgerFill = ledger_fill in LEDGER {
        tx_id: BigInt,
        /// The certificate whose deposit it gave. NULL for the fees of all redeemers from here on.
        cert_index: Option<Integer>,
    }
}

/// A deposit for the table's next row that only the ledger knows.
pub fn fill_deposit(
    table: &'static Table,
    deposit: u64,
    index: u64,
    place: Place,
    rows: &mut Rows,
) -> Option<u64> {
    rows.push(LedgerFill { tx_id: place.tx_id, cert_index: Some(index) });
    rows.tied(table, &LEDGER, Some(deposit))
}

pub fn upkeep() -> Upkeep {
    const OF_LATER_EPOCHS: &str = "spendable_epoch > (SELECT coalesce(max(epoch_no), -1) FROM epoch_param)";
    Upkeep {
        internal: vec![
            LedgerLog::table(),
            LedgerSnapshot::table(),
            LedgerFill::table(),
            LedgerDoubt::table(),
            LedgerOutputs::table(),
        ],
        for_readers: vec![LedgerDoubt::table()],
        undo: vec![(Reward::table(), OF_LATER_EPOCHS), (RewardRest::table(), OF_LATER_EPOCHS)],
        spare: vec![(LedgerSnapshot::table(), store::SPARE_SNAPSHOTS)],
        bulk: vec![
            EpochStake::table(),
            EpochStakeProgress::table(),
            Reward::table(),
            LedgerSnapshot::table(),
        ],
        missing_bulk: Some(stake::MISSING),
        report: Some(health::report),
        generated: vec![
            (Reward::table(), |row| epoch_before(row, if row("type") == b"refund" { 0 } else { 2 })),
            (RewardRest::table(), |row| epoch_before(row, 1)),
        ],
        ..Upkeep::default()
    }
}

fn epoch_before<'a>(row: &dyn Fn(&str) -> &'a [u8], epochs: i64) -> i64 {
    (row("spendable_epoch").try_into().map_or(0, i64::from_be_bytes) - epochs).max(0)
}
