//! Which rows `--outputs` deletes.
//!
//! Most rows of `tx_out` and `ma_tx_out` are of spent outputs, which many users never read. But a rollback makes an
//! output unspent again, so its row must outlive every fork that could undo the spend. For example, on mainnet a
//! fork undoes at most 2,160 blocks, and `pruned` deletes an output once its spend is that deep.
//!
//! An unspent output is never deleted. `bootstrap` differs only in the first load, which ends with no spent output.

use chainsink_engine::schema::{PrunedRows, Pruning, Row};

use super::multi_asset;
use super::output::OutputTables;
use crate::profile::{Layout, Outputs};

pub fn of(layout: &Layout, finality: u64) -> Option<Pruning> {
    let first_load_depth = match layout.outputs {
        Outputs::All => return None,
        Outputs::Pruned => finality,
        Outputs::Bootstrap => 0,
    };
    let assets = multi_asset::MaTxOut::table();
    Some(Pruning {
        depth: finality,
        rows: PrunedRows::SpentOutputs { contents: (assets, "tx_out_id"), first_load_depth },
        tables: vec![OutputTables::of(layout.addresses).tx_out, assets],
        flag: "--outputs",
    })
}
