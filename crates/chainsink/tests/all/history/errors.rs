//! What is wrong gets a message with its cause and a way out, and what was committed stays whole.

use std::fs;
use std::path::Path;

use chainsink_testkit::cardano::{Block, BlockPlan, ChainSpec, Era, Network};
use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::outside::cardano_data;
use chainsink_testkit::postgres::TestDatabase;

use super::support::forge::{Forge, PAYMENTS, PAYMENTS_DIGESTS};
use super::support::node::{Node, edit};
use super::support::sample::{SAMPLE, Sample};
use crate::support::cardano::height;
use crate::support::chainsink;
use crate::support::gate::{Gate, Moment};

fn relations(database: &TestDatabase) -> String {
    database.query(
        "SELECT string_agg(oid::regclass::text, ' ' ORDER BY oid) FROM pg_class WHERE oid >= 16384;
         SELECT nspname FROM pg_namespace WHERE oid >= 16384",
    )
}

/// The damage stops a first load and a later one alike. Once it is mended, both go on.
#[track_caller]
fn assert_stops_at(last_sound: u64, cause: &str, way_out: &str, damage: impl FnOnce(&Node)) {
    let (node, fresh) = (Node::new(&PAYMENTS.network, &PAYMENTS.blocks[..5]), TestDatabase::new());
    let begun = node.load();
    node.hold(&PAYMENTS.blocks);
    damage(&node);
    for database in [&fresh, &begun] {
        node.sync_into(database).is_refused(cause, way_out);
        assert!(height(database) <= Some(last_sound));
    }
    assert_eq!(height(&begun), Some(last_sound));
    node.hold(&PAYMENTS.blocks);
    for database in [&fresh, &begun] {
        node.sync_into(database).succeeds();
        assert_same(&digests(database), &PAYMENTS_DIGESTS);
    }
}

#[test]
fn a_wrong_path_is_named() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    let (nowhere, home) = (&node.chainsink.home().join("nowhere"), node.chainsink.home());
    let sync = |config: &Path, db: &Path| node.chainsink.sync(config, db).database(&database);
    sync(nowhere, &node.db).is_refused("nowhere", "--node-config");
    sync(&node.db, &node.db).is_refused("db", "--node-config");
    sync(&home.join("shelley-genesis.json"), &node.db).is_refused("is not a node's config", "--node-config");
    sync(&node.config, nowhere).is_refused("nowhere", "--node-db");
    sync(&node.config, &node.config).is_refused("config.json", "--node-db");
    sync(&node.config, home).is_refused("no chunk files", "--node-db");
    assert_eq!(relations(&database), "");
}

#[test]
fn a_changed_byte_in_a_chunk_fails_its_checksum() {
    assert_stops_at(19, "00002.chunk is damaged", "restore", |node| {
        edit(&node.file("00002.chunk"), |chunk| chunk[300] ^= 1);
    });
}

#[test]
fn a_missing_chunk_is_named() {
    assert_stops_at(19, "00002.chunk", "restore", |node| {
        for file in ["00002.chunk", "00002.primary", "00002.secondary"] {
            fs::remove_file(node.file(file)).unwrap();
        }
    });
}

#[test]
fn a_block_that_does_not_follow_its_parent_is_refused() {
    assert_stops_at(19, "does not follow", "restore", |node| {
        let stray =
            BlockPlan::new(Era::Conway, Some(PAYMENTS.blocks[7].tip()), 200).forge(&PAYMENTS.network, &[]);
        node.hold(&[&PAYMENTS.blocks[..20], &[stray]].concat());
    });
}

#[test]
fn a_block_missing_from_sound_files_is_reported_as_a_gap() {
    assert_stops_at(19, "does not follow", "restore", |node| {
        node.hold(&[&PAYMENTS.blocks[..20], &PAYMENTS.blocks[21..]].concat());
    });
}

#[test]
fn other_damage_to_the_files_is_named() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    let remove: fn(&Node, &str) = |node, file| fs::remove_file(node.file(file)).unwrap();
    let empty: fn(&Node, &str) = |node, file| edit(&node.file(file), Vec::clear);
    let halve: fn(&Node, &str) = |node, file| edit(&node.file(file), |bytes| bytes.truncate(bytes.len() / 2));
    let change: fn(&Node, &str) = |node, file| edit(&node.file(file), |bytes| bytes[300] ^= 1);
    for (file, damage) in [
        ("00000.chunk", remove),
        ("00003.chunk", remove),
        ("00001.secondary", remove),
        ("00001.chunk", empty),
        ("00001.secondary", empty),
        ("00001.chunk", halve),
        ("00001.secondary", halve),
        ("00003.chunk", change),
    ] {
        node.hold(&PAYMENTS.blocks);
        damage(&node, file);
        node.sync_into(&database).is_refused(&file[..5], "restore");
    }
    node.hold(&PAYMENTS.blocks);
    node.sync_into(&database).succeeds();
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
}

#[test]
fn a_damaged_slot_in_an_index_is_not_blamed_on_the_config() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    edit(&node.file("00002.secondary"), |index| index[2 * 56 - 3] ^= 1);
    node.sync_into(&database).is_refused("00002", "restore");
}

#[test]
fn a_newer_era_is_refused_and_the_blocks_before_it_can_be_loaded() {
    let mut bytes = PAYMENTS.blocks[39].bytes.clone();
    bytes[1] = 8;
    let newer = Block { bytes, slot: 400, ..PAYMENTS.blocks[39].clone() };
    let node = Node::new(&PAYMENTS.network, &[&PAYMENTS.blocks[..], &[newer]].concat());
    let database = TestDatabase::new();
    node.sync_into(&database).is_refused("newer than this build", "upgrade");
    node.sync_into(&database).option("--stop-at-height", 39).succeeds();
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
}

#[test]
fn a_config_for_other_blocks_is_refused_and_the_right_one_then_loads() {
    let other_byron = Sample::new(&ChainSpec::new(8, 100)).network;
    let other_devnet = Network { initial_funds: Vec::new(), ..PAYMENTS.network.clone() };
    let other_chunks = SAMPLE.network.clone();
    for (node, network) in [
        (Node::new(&SAMPLE.network, SAMPLE.up_to(30)), other_byron),
        (PAYMENTS.node(), other_devnet),
        (PAYMENTS.node(), other_chunks),
    ] {
        let (config, database) = (network.write_config(&node.db.join("other")).unwrap(), TestDatabase::new());
        node.chainsink.sync(&config, &node.db).database(&database).is_refused("", "config");
        node.sync_into(&database).succeeds();
    }
}

#[test]
fn previews_blocks_are_refused_under_mainnets_config() {
    let Some(data) = cardano_data() else { return };
    let (chainsink, database) = (chainsink(), TestDatabase::new());
    let sync = chainsink.sync(&data.join("config/mainnet/config.json"), &data.join("preview/db"));
    sync.database(&database).is_refused("", "config");
    assert_eq!(height(&database), None);
}

#[test]
fn a_database_of_another_network_or_chain_of_blocks_is_left_as_it_is() {
    let database = PAYMENTS.node().load();
    Forge::payments(5_000_000_000)
        .node()
        .sync_into(&database)
        .is_refused("this database holds", "--database");
    let mut fork = Forge::new(Era::Conway);
    (0..50).for_each(|number| fork.block(10 * number, &[]));
    fork.node()
        .sync_into(&database)
        .is_refused("the source's chain", "the blocks that this database came from");
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
}

#[test]
fn another_programs_tables_are_named_and_left_untouched() {
    let node = PAYMENTS.node();
    let classic =
        "CREATE TABLE schema_version AS SELECT 1 AS id, 15 AS stage_one, 50 AS stage_two, 6 AS stage_three;
                   CREATE TABLE block AS SELECT 1 AS id";
    for (tables, cause) in
        [(classic, "cardano-db-sync"), ("CREATE TABLE script AS SELECT 'act 1' AS line", "script")]
    {
        let database = TestDatabase::new();
        database.query(tables);
        let before = (relations(&database), digests(&database));
        let said = node.sync_into(&database).is_refused(cause, "--database").stderr;
        assert_eq!(said.contains("cardano-db-sync"), tables == classic, "{said}");
        assert_eq!((relations(&database), digests(&database)), before);
    }
}

#[test]
fn tables_under_other_names_are_no_obstacle() {
    let database = TestDatabase::new();
    database.query("CREATE TABLE notes AS SELECT 'kept' AS note");
    PAYMENTS.node().sync_into(&database).succeeds();
    assert_eq!(database.query("SELECT note FROM notes; DROP TABLE notes"), "kept");
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
}

#[test]
fn a_second_writer_is_refused_and_the_first_goes_on() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    let (gate, first) = Gate::hold(node.sync_into(&database), &database, Moment::Copying(20));
    node.sync_into(&database).is_refused("another chainsink is writing", "stop it");
    gate.open();
    first.wait().success();
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
}

#[test]
fn too_little_memory_is_refused_with_an_amount_that_will_do() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    let sync = |memory| node.sync_into(&database).option("--jobs", 32).option("--memory", memory);
    let said = sync("64MB").is_refused("too little", "--memory").stderr;
    assert_eq!(relations(&database), "");
    let advised = said.split_once("pass --memory ").unwrap().1.split(' ').next().unwrap();
    sync(advised).option("--connections", 1).succeeds();
}
