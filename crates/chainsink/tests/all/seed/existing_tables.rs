//! Databases that Teranode, or someone else, has used.

use chainsink_testkit::bitcoin::{Flavour, SeedFormat, random_set};
use chainsink_testkit::postgres::TestDatabase;

use super::support::{Export, TERANODE_TABLES, chain, expected, own_schemas, structure};

/// As Teranode's first start leaves it: its tables, and genesis.
fn started_once() -> TestDatabase {
    let database = TestDatabase::new();
    database.query(TERANODE_TABLES);
    let genesis = Export::new(chain(0).blocks, Vec::new(), SeedFormat::default());
    database.query("CREATE VIEW keeps_the_table AS SELECT id FROM blocks");
    genesis.seed_into(&database).arg("-skipUTXOs").succeeds();
    database.query("DROP VIEW keeps_the_table; CREATE INDEX idx_height ON blocks (height)");
    database
}

#[test]
fn empty_tables_are_replaced_and_keep_their_owner_and_grants() {
    let (export, database) = (Export::small(), TestDatabase::new());
    let (owner, reader) = (format!("{}_owner", database.name()), format!("{}_reader", database.name()));
    database.query(&format!(
        "CREATE ROLE {owner}; CREATE ROLE {reader}; GRANT CREATE ON SCHEMA public TO {owner};
         SET ROLE {owner}; {TERANODE_TABLES}
         GRANT SELECT ON outputs, blocks TO {reader}; GRANT USAGE ON transactions_id_seq TO PUBLIC"
    ));
    let rights = "SELECT relname, relowner, relacl FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1";
    let before = (structure(&database), database.query(rights));
    let said = export.seed_into(&database).succeeds().stderr;
    assert!(!said.contains("added to it"), "{said}");
    assert!(
        said.contains(&format!("replacing these empty tables in database {}", database.name())),
        "{said}"
    );
    export.assert_seeded(&database);
    assert_eq!((structure(&database), database.query(rights)), before);
}

#[test]
fn a_store_with_only_genesis_keeps_its_indexes_and_gets_ids_that_are_heights() {
    let (export, database) = (Export::small(), started_once());
    let before = structure(&database);
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
    assert_eq!(structure(&database), before);
    assert_eq!(database.query("SELECT nextval('blocks_id_seq')"), "121");
}

#[test]
fn empty_tables_under_a_view_are_filled_in_place() {
    let (export, database) =
        (Export::of_records(random_set(2, Flavour::Bsv, 100_000, 20)), TestDatabase::new());
    database.query(&format!("{TERANODE_TABLES} CREATE VIEW coins AS SELECT count(*) FROM outputs"));
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
    assert_eq!(database.query("TABLE coins"), "100000");
}

#[test]
fn a_table_that_inherits_from_an_empty_one_is_left_alone() {
    let (export, database) = (Export::small(), TestDatabase::new());
    database.query(&format!("{TERANODE_TABLES} CREATE TABLE old_outputs () INHERITS (outputs)"));
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
    assert_eq!(
        database.query("SELECT inhrelid::regclass, inhparent::regclass FROM pg_inherits"),
        "old_outputs|outputs"
    );
}

#[test]
fn empty_tables_stay_in_their_publication() {
    let (export, database) = (Export::small(), TestDatabase::new());
    database.query(&format!("{TERANODE_TABLES} CREATE PUBLICATION coins FOR TABLE outputs"));
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
    assert_eq!(database.query("SELECT tablename FROM pg_publication_tables"), "outputs");
}

#[test]
fn force_adds_what_is_missing_and_changes_no_row() {
    let longer = chain(130);
    let [old, new] = [longer.fork_at(110, 1).grown(3, 6), longer]
        .map(|chain| Export::of_chain(&chain, SeedFormat::default()));
    let database = TestDatabase::new();
    old.seed_into(&database).succeeds();
    database.query("UPDATE outputs SET spending_data = 'spent'; UPDATE transactions SET locked = true");
    let old_rows = format!(
        "SELECT t, o FROM transactions t JOIN outputs o ON id = transaction_id WHERE id <= {} ORDER BY id, idx;
         SELECT * FROM blocks WHERE id <= 113 ORDER BY id",
        old.records.len()
    );
    let before = database.query(&old_rows);
    new.seed_into(&database).is_refused("BlockAssembler", "-force");
    new.seed_into(&database).arg("-force").succeeds();
    assert_eq!(database.query(&old_rows), before);

    let added = new.records.iter().filter(|record| old.records.iter().all(|old| old.txid != record.txid));
    let (transactions, outputs) =
        added.fold((0, 0), |sums, record| (sums.0 + 1, sums.1 + record.outputs.len()));
    let counts = "SELECT count(DISTINCT id), count(*) FROM transactions JOIN outputs ON id = transaction_id WHERE NOT locked";
    assert_eq!(database.query(counts), format!("{transactions}|{outputs}"));
    let links =
        "SELECT count(*) FROM blocks b JOIN blocks p ON (p.id, p.hash) = (b.parent_id, b.previous_hash)";
    assert_eq!(database.query(links), (130 + 3).to_string());
    let sequences = "SELECT nextval('transactions_id_seq') > (SELECT max(id) FROM transactions),
                            nextval('blocks_id_seq') > (SELECT max(id) FROM blocks)";
    assert_eq!(database.query(sequences), "t|t");
    expected::assert_state(&new, &database);
    assert_eq!(own_schemas(&database), "");
}

#[test]
fn the_tables_of_an_older_teranode_take_the_columns_they_have() {
    let (export, database) = (Export::small(), started_once());
    database.query(
        "ALTER TABLE blocks DROP persisted_at, DROP median_time_past, DROP coinbase_bump, DROP on_main_chain",
    );
    export.seed_into(&database).succeeds();
    assert_eq!(database.query("SELECT count(*), max(height) FROM blocks"), "121|120");
}

#[test]
fn another_networks_store_and_anothers_table_are_refused() {
    let (export, database) = (Export::small(), started_once());
    database.query("UPDATE blocks SET hash = sha256(hash)");
    export.seed_into(&database).is_refused("another network", "empty database");

    let database = TestDatabase::new();
    database.query("CREATE TABLE outputs (note text)");
    export.seed_into(&database).is_refused("outputs is not Teranode's", "another database");
}

#[test]
fn the_tables_go_where_the_users_search_path_leads() {
    let (export, database) = (Export::small(), TestDatabase::new());
    database.query(&format!(
        "CREATE SCHEMA \"Node\"; ALTER DATABASE {} SET search_path = \"Node\"",
        database.name()
    ));
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
    assert_eq!(structure(&database), "");
}
