//! How rows are undone and pruned.

use chainsink_engine::schema::{Retention, Row, Scripts, Table, Upkeep};

use super::accounts::{Account, AccountOperation};
use super::blocks::{Block, ExtraSignature, Transaction};
use super::operations::{AppliedHardfork, Operation};
use super::{lengths, tally, views};
use crate::Profile;

const PRUNE: &str = "
    DELETE FROM ONLY account_operations
    WHERE operation_id >= ({first}::bigint << 32) AND operation_id < (({height}::bigint + 1) << 32);
    DELETE FROM ONLY applied_hardforks WHERE block_num <= {height};
    DELETE FROM ONLY operations WHERE id >= ({first}::bigint << 32) AND id < (({height}::bigint + 1) << 32);
    DELETE FROM ONLY transactions_multisig
    WHERE trx_hash = ANY (array(SELECT trx_hash FROM transactions WHERE block_num BETWEEN {first} AND {height}));
    DELETE FROM ONLY transactions WHERE block_num BETWEEN {first} AND {height};
    DELETE FROM ONLY blocks WHERE num BETWEEN {first} AND {height};
    DELETE FROM ONLY account_counts WHERE block_num BETWEEN {first} AND {height}";

/// New rows fill the room of pruned ones, so ranges of pages no longer tell their age.
const INDEX_FOR_PRUNING: &str =
    "CREATE INDEX account_operations_operation ON account_operations (operation_id);";
/// Statistics on it tell the planner nothing, and are slow to gather.
const SPARE_THE_BODY: &str = "ALTER TABLE operations ALTER body SET STATISTICS 0;";

pub(super) fn upkeep() -> Upkeep {
    const LATER: &str = "block_num > {height}";
    let undo = vec![
        (Block::table(), "num > {height}"),
        (
            ExtraSignature::table(),
            "trx_hash IN (SELECT trx_hash FROM transactions WHERE block_num > {height})",
        ),
        (Transaction::table(), LATER),
        (Operation::table(), "id >= (({height}::bigint + 1) << 32)"),
        (AppliedHardfork::table(), LATER),
        (Account::table(), LATER),
        (AccountOperation::table(), "operation_id >= (({height}::bigint + 1) << 32)"),
        (tally::Counted::table(), LATER),
    ];
    Upkeep { undo, internal: tally::tables().into(), ..Upkeep::default() }
}

fn pruned_tables() -> Vec<&'static Table> {
    let undone = upkeep().undo.into_iter().map(|(table, _)| table);
    undone.filter(|table| *table != Account::table()).collect()
}

pub(super) fn scripts(profile: &Profile) -> Scripts {
    let mut scripts = Scripts {
        view_namespace: Some("hive"),
        definitions: [SPARE_THE_BODY, views::DEFINITIONS].concat(),
        removal: views::REMOVAL,
        ..Scripts::default()
    };
    if profile.hides_sequence_numbers() {
        (scripts.after_blocks, scripts.before_undo) = (tally::ADD, tally::SUBTRACT);
        scripts.indexed_early = tally::tables().into();
    } else {
        lengths::add_to(&mut scripts);
    }
    if let Some(blocks) = profile.prune_blocks {
        scripts.definitions.push_str(INDEX_FOR_PRUNING);
        scripts.indexed_early = [pruned_tables(), vec![tally::Tally::table()]].concat();
        scripts.retention = Some(Retention { blocks: blocks.into(), tables: pruned_tables(), delete: PRUNE });
    }
    scripts
}
