//! What users see of the ledger's checks: the table `ledger_doubt`, and the lines in `chainsink status`.

use chainsink_cli::GroupReport;
use serde_json::json;

use crate::ledger::{Checks, Mismatch};
use crate::state::State;
use crate::state::ledger::Health;
use crate::tables::prelude::*;

table! {
    /// An epoch whose rows in this group may be wrong, because a check failed. Empty while all is well.
    LedgerDoubt = ledger_doubt in LEDGER, role InternalForReaders {
        epoch_no: BigInt,
        reason: Varchar,
    }
}

/// Stops the ledger at this height, and lists the epochs whose rows may be wrong.
pub fn stop(health: &mut Health, height: u64, mismatch: Mismatch, rows: &mut Rows) {
    let reason = &mismatch.to_string();
    // The next epoch's stake is written already.
    for epoch_no in mismatch.doubtful_from..=mismatch.epoch + 1 {
        rows.push(LedgerDoubt { epoch_no, reason });
    }
    health.stopped = Some((height, mismatch));
}

pub fn report(state: &[u8]) -> anyhow::Result<GroupReport> {
    let State { ledger_health: health, .. } = chainsink_engine::decode_state(state)?;
    let Checks { withdrawals, boundaries, treasury_values, .. } = health.checks;
    let passed = format!(
        "checked {withdrawals} withdrawals, the supply at {boundaries} boundaries, and {treasury_values} \
         treasury values"
    );
    let stopped = health.stopped.as_ref().map(|(height, mismatch)| {
        json!({
            "height": height,
            "epoch": mismatch.epoch,
            "account": mismatch.account.map(|account| account.text()),
            "reason": mismatch.to_string(),
            "doubtful_from_epoch": mismatch.doubtful_from,
        })
    });
    let checks =
        json!({"withdrawals": withdrawals, "boundaries": boundaries, "treasury_values": treasury_values});
    Ok(GroupReport {
        group: &LEDGER,
        lines: [passed].into_iter().chain(health.alarm()).collect(),
        json: json!({"checks": checks, "stopped": stopped}),
    })
}
