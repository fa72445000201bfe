//! A database of the first format, 1.1, goes on.

use chainsink_engine::journal;

use crate::profiles::ALL;
use crate::support::sample::{TIP, up_to};
use crate::support::scene::Scene;

/// The bookkeeping and the view as that format had them. The tables' rows are the same.
const FIRST_FORMAT: &str = "
    UPDATE chainsink.state SET format = 1, schema_version = 1;
    ALTER TABLE chainsink.state DROP layout, DROP source, DROP pruned_to, DROP final_height;
    DROP TABLE chainsink.ledger_log, chainsink.ledger_snapshot, chainsink.ledger_fill, chainsink.ledger_doubt;
    ALTER TABLE gov_action_proposal RESET (fillfactor);
    DELETE FROM chainsink.cursor WHERE table_group = 'tx_in';
    ALTER TABLE chainsink.cursor DROP lane;
    ALTER TABLE chainsink.journal DROP lane, ADD PRIMARY KEY (blocks);
    CREATE INDEX ON chainsink.journal (height, blocks);
    CREATE OR REPLACE VIEW epoch_current AS
        SELECT b.epoch_no::bigint + 1 AS id, coalesce(sum(tx.out_sum), 0) AS out_sum,
            coalesce(sum(tx.fee), 0) AS fees, count(tx.id) AS tx_count, count(DISTINCT b.id) AS blk_count,
            b.epoch_no::bigint AS no, min(b.time) AS start_time, max(b.time) AS end_time
        FROM block b LEFT JOIN tx ON tx.block_id = b.id
        WHERE b.epoch_no = (SELECT max(epoch_no) FROM block) AND (SELECT enabled FROM epoch_sync_enabled)
        GROUP BY b.epoch_no";

const BOOKS: &str = "
    SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default)
    FROM information_schema.columns WHERE table_schema = 'chainsink'
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'chainsink'
    UNION ALL SELECT pg_get_viewdef('epoch_current')
    UNION ALL SELECT table_group FROM chainsink.cursor ORDER BY 1";

/// Each entry ends with the chain's state after its length, and that format's state lacked its last fields.
fn with_shorter_states(page: &[u8], blocks: u64) -> Vec<u8> {
    const ADDED_BYTES: usize = 7;
    let length = |bytes: usize| {
        if bytes < 128 { vec![bytes as u8] } else { vec![bytes as u8 | 128, (bytes >> 7) as u8] }
    };
    let (mut shorter, mut start) = (Vec::new(), 0);
    for step in journal::read(page, blocks).unwrap() {
        let state = &step.position.state;
        shorter.extend(&page[start..step.end - state.len() - length(state.len()).len()]);
        shorter.extend(length(state.len() - ADDED_BYTES).iter().chain(&state[..state.len() - ADDED_BYTES]));
        start = step.end;
    }
    shorter
}

#[test]
fn a_database_of_the_first_format_rolls_back_syncs_and_takes_a_group() {
    let scene = Scene::new();
    scene.load(up_to(TIP - 50), "--without ledger").succeeds();
    let books = scene.database.query(BOOKS);
    for row in scene.database.query("SELECT blocks, encode(page, 'hex') FROM chainsink.journal").lines() {
        let (blocks, page) = row.split_once('|').unwrap();
        let page = hex::encode(with_shorter_states(&hex::decode(page).unwrap(), blocks.parse().unwrap()));
        scene
            .database
            .query(&format!("UPDATE chainsink.journal SET page = '\\x{page}' WHERE blocks = {blocks}"));
    }
    scene.database.query(FIRST_FORMAT);
    scene.database.query("CREATE VIEW my_view AS SELECT * FROM epoch");

    scene.command(&["status"]).is_refused("older release", "chainsink sync");
    scene.load(up_to(TIP - 50), "").succeeds();
    assert_eq!(scene.database.query(BOOKS), books);
    scene.roll_back_to(TIP - 100);
    scene.load(up_to(TIP), "--with cbor").succeeds();
    scene.assert_equals(up_to(TIP), ALL);
    scene.load(up_to(TIP), "--with ledger").succeeds();
    scene.assert_equals(up_to(TIP), "--preset everything");
    assert_eq!(scene.count("my_view"), scene.count("epoch_finalized") + 1);
}
