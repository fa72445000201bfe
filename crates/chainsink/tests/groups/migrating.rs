//! Databases of earlier formats go on.

use chainsink_cardano::profile::{Addresses, Layout};
use chainsink_cardano::tables;
use chainsink_engine::journal;

use crate::profiles::ALL;
use crate::support::sample::{BLOCKS, TIP, up_to};
use crate::support::scene::Scene;

/// The bookkeeping and the view as that format had them. The tables' rows are the same.
const FIRST_FORMAT: &str = "
    UPDATE chainsink.state SET format = 1, schema_version = 1;
    ALTER TABLE chainsink.state DROP layout, DROP source, DROP pruned_to, DROP final_height;
    DROP TABLE chainsink.ledger_log, chainsink.ledger_snapshot, chainsink.ledger_fill, chainsink.ledger_doubt,
        chainsink.ledger_outputs;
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

/// Version 4 counted the ids of `cost_model`.
const VERSION_4: &str = "
    UPDATE chainsink.state SET schema_version = 4;
    DROP TABLE chainsink.ledger_outputs;
    CREATE TEMP TABLE counted AS SELECT id AS was, row_number() OVER (ORDER BY hash DESC) AS id FROM cost_model;
    UPDATE cost_model SET id = counted.id FROM counted WHERE cost_model.id = was;
    UPDATE param_proposal SET cost_model_id = counted.id FROM counted WHERE cost_model_id = was;
    UPDATE epoch_param SET cost_model_id = counted.id FROM counted WHERE cost_model_id = was";

/// Without the ledger it lacked the first constitution, and the members that no certificate or vote names.
fn without_the_ledgers_mentions(scene: &Scene) {
    scene.database.query(
        "DELETE FROM constitution WHERE id = 1; DELETE FROM voting_anchor WHERE id = 1;
         DELETE FROM committee_hash WHERE NOT EXISTS (SELECT FROM committee_registration r WHERE committee_hash.id IN (cold_key_id, hot_key_id))
             AND NOT EXISTS (SELECT FROM committee_de_registration WHERE cold_key_id = committee_hash.id)
             AND NOT EXISTS (SELECT FROM voting_procedure WHERE committee_voter = committee_hash.id)",
    );
    let anchors = "voting_anchor.id constitution.id constitution.voting_anchor_id gov_action_proposal.voting_anchor_id
        voting_procedure.voting_anchor_id drep_registration.voting_anchor_id committee_de_registration.voting_anchor_id";
    // Any other order of the members must do.
    let members = "committee_hash.id committee_registration.cold_key_id committee_registration.hot_key_id
        committee_de_registration.cold_key_id voting_procedure.committee_voter";
    let updates = [(anchors, "-1 -"), (members, "1000 +")].into_iter().flat_map(|(paths, change)| {
        paths.split_whitespace().map(move |path| {
            let (table, column) = path.split_once('.').unwrap();
            format!(
                "UPDATE {table} SET {column} = -{column}; UPDATE {table} SET {column} = {change} {column};"
            )
        })
    });
    scene.database.query(&updates.collect::<String>());
}

/// Leaves the three tables' counters wrong after every block since Conway began.
fn lose_counters(scene: &Scene, layout: &Layout) {
    let schema = tables::schema_in(layout, 0);
    let places = ["constitution", "voting_anchor", "committee_hash"]
        .map(|name| schema.tables.iter().position(|table| table.name == name).unwrap());
    for row in scene.database.query("SELECT blocks, encode(page, 'hex') FROM chainsink.journal").lines() {
        let (blocks, page) = row.split_once('|').unwrap();
        let lose = |_, next_ids: &mut [u64]| places.iter().for_each(|&place| next_ids[place] = 1);
        let page = hex::encode(
            journal::recount(&hex::decode(page).unwrap(), blocks.parse().unwrap(), lose).unwrap(),
        );
        scene
            .database
            .query(&format!("UPDATE chainsink.journal SET page = '\\x{page}' WHERE blocks = {blocks}"));
    }
}

#[test]
fn ids_that_depended_on_the_ledger_become_those_of_a_new_load() {
    let scene = Scene::new();
    scene.load(&BLOCKS, "--preset everything").succeeds();
    scene.database.query(VERSION_4);
    scene
        .database
        .query("CREATE TABLE my_table (id bigint REFERENCES cost_model); INSERT INTO my_table VALUES (1)");
    scene.load(&BLOCKS, "").is_refused("it is as it was", "ON UPDATE CASCADE");
    scene.database.query("DROP TABLE my_table");
    // With the ledger, what the Conway genesis says is stored already.
    let config = std::fs::read_to_string(&scene.config).unwrap();
    std::fs::write(&scene.config, config.replace("ConwayGenesisFile", "Unused")).unwrap();
    scene.load(&BLOCKS, "").succeeds();
    scene.assert_equals(&BLOCKS, "--preset everything");

    let scene = Scene::new();
    scene.load(&BLOCKS, "--preset utxo-only --with governance --addresses table").succeeds();
    scene.database.query(VERSION_4);
    without_the_ledgers_mentions(&scene);
    lose_counters(&scene, &Layout { addresses: Addresses::Table, ..Layout::default() });
    scene.database.query(
        "INSERT INTO off_chain_vote_fetch_error (voting_anchor_id, fetch_error, fetch_time, retry_count)
         SELECT id, url, now(), 0 FROM voting_anchor",
    );
    // As on a public network, only the votes say when Conway began.
    let config = std::fs::read_to_string(&scene.config).unwrap();
    std::fs::write(&scene.config, config.replace("TestConwayHardForkAtEpoch", "Unused")).unwrap();
    scene.load(&BLOCKS, "").succeeds();
    let downloads =
        "off_chain_vote_fetch_error JOIN voting_anchor a ON a.id = voting_anchor_id AND url = fetch_error";
    assert_eq!(scene.count(downloads), scene.count("voting_anchor") - 1);
    scene.database.query("DELETE FROM off_chain_vote_fetch_error");
    scene.roll_back_to(TIP + 20);
    scene.load(&BLOCKS, "--with ledger").succeeds();
    scene.assert_equals(&BLOCKS, "--preset utxo-only --with governance,ledger --addresses table");
    scene.verify();
}

#[test]
fn downloads_outlive_a_migration_in_the_middle_of_a_rebuild() {
    let scene = Scene::new();
    scene.load(&BLOCKS, "--preset minimal --with governance").succeeds();
    let anchors = scene.count("voting_anchor");
    scene.database.query(
        "INSERT INTO off_chain_vote_data (voting_anchor_id, hash, bytes, json, language)
         SELECT id - 1, data_hash, '', '{}', '' FROM voting_anchor WHERE id > 1",
    );
    scene.command(&["drop", "governance"]).succeeds();
    scene.load(up_to(20), "--with governance").is_refused("does not lead on", "a node");
    scene.database.query(VERSION_4);
    scene.load(&BLOCKS, "").succeeds();
    assert_eq!(scene.count("off_chain_vote_data"), anchors - 1);
}
