//! How the ledger's checks have gone.

use chainsink_engine::schema::Report;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::State;
use crate::ledger::{Checks, Mismatch};
use crate::tables::prelude::*;

table! {
    /// An epoch whose rows in this group may be wrong, because a check failed. Empty while all is well.
    LedgerDoubt = ledger_doubt in LEDGER {
        epoch_no: BigInt,
        reason: Varchar,
    }
}

/// It is stored after every block, so that `status` need not read the ledger.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Health {
    pub checks: Checks,
    /// The height of the block at which the ledger stopped, and why.
    pub stopped: Option<(u64, Mismatch)>,
}

impl Health {
    pub fn stop(&mut self, height: u64, mismatch: Mismatch, rows: &mut Rows) {
        let reason = &mismatch.to_string();
        // The next epoch's stake is written already.
        for epoch_no in mismatch.doubtful_from..=mismatch.epoch + 1 {
            rows.push(LedgerDoubt { epoch_no, reason });
        }
        self.stopped = Some((height, mismatch));
    }

    pub fn alarm(&self) -> Option<String> {
        let (height, mismatch) = self.stopped.as_ref()?;
        Some(format!(
            "the group ledger has stopped at block {height}: {mismatch}; its rows from epoch {} on are in doubt, \
             and the other groups go on\n  hint: check that the config is the node's; if it is, report this as a \
             bug, and run chainsink rebuild ledger with a release that mends it",
            mismatch.doubtful_from
        ))
    }
}

pub fn report(state: &[u8]) -> anyhow::Result<Report> {
    let State { ledger_health: health, .. } = chainsink_engine::decode_state(state)?;
    let Checks { withdrawals, boundaries, treasury_values, .. } = health.checks;
    let passed = format!(
        "checked {withdrawals} withdrawals, the supply at {boundaries} boundaries, and {treasury_values} treasury values"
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
    Ok(Report {
        group: &LEDGER,
        lines: [passed].into_iter().chain(health.alarm()).collect(),
        json: json!({"checks": checks, "stopped": stopped}).to_string(),
    })
}
