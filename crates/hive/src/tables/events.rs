//! Hive's own SQL for what happens to a database: HAF's functions, pruning, and the lengths of accounts' histories.

use std::ops::RangeInclusive;

use chainsink_engine::schema::{Event, Row};

use super::accounts::AccountOperation;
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
/// Statistics on `body` tell the planner nothing, and are slow to gather.
const NO_BODY_STATISTICS: &str = "ALTER TABLE operations ALTER body SET STATISTICS 0;";

pub(super) fn sql_at(profile: &Profile, event: &Event<'_>) -> Vec<String> {
    let has_tally = profile.hides_sequence_numbers();
    match event {
        Event::Created => {
            let mut statements = vec![NO_BODY_STATISTICS, views::DEFINITIONS];
            statements.extend((!has_tally).then_some(lengths::DEFINITIONS));
            statements.extend(profile.prune_blocks.map(|_| INDEX_FOR_PRUNING));
            vec![statements.concat()]
        }
        Event::Resetting => views::REMOVAL.iter().map(|&statement| statement.to_owned()).collect(),
        Event::BlocksAdded(heights) if has_tally => vec![with_heights(tally::ADD, heights)],
        Event::Undoing(height) if has_tally => vec![with_heights(tally::SUBTRACT, &(0..=*height))],
        Event::Undoing(_) => vec![lengths::FORGET.to_owned()],
        Event::ScanningKeys(rows_of) if !has_tally => {
            vec![lengths::complete(rows_of(AccountOperation::table()))]
        }
        Event::Pruning(heights) => vec![with_heights(PRUNE, heights)],
        _ => Vec::new(),
    }
}

fn with_heights(sql: &str, heights: &RangeInclusive<u64>) -> String {
    sql.replace("{first}", &heights.start().to_string()).replace("{height}", &heights.end().to_string())
}
