//! The tables are cardano-db-sync's.

use std::collections::BTreeSet;
use std::path::Path;

use chainsink_testkit::outside::shared;
use chainsink_testkit::postgres::TestDatabase;

use super::support::forge::PAYMENTS;
use super::support::sample::SAMPLE;

const COLUMNS: &str = "
    SELECT relname, CASE relkind WHEN 'r' THEN 'table' ELSE 'view' END, attnum, attname,
        format_type(atttypid, atttypmod),
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,
        NOT attnotnull, attgenerated <> ''
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0";

const TYPES: &str = "
    SELECT typname, CASE typtype WHEN 'd' THEN 'domain' ELSE 'enum' END,
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) END,
        (SELECT string_agg(enumlabel, ' ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid)
    FROM pg_type t WHERE typnamespace = 'public'::regnamespace AND typtype IN ('d', 'e')";

/// A partial index counts only if all that it leaves out is NULL.
const INDEXES: &str = "
    SELECT indrelid::regclass, relname, amname, indisprimary, indisunique, columns
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam,
        LATERAL (SELECT string_agg(pg_get_indexdef(indexrelid, n, true), ' ' ORDER BY n) AS columns
                 FROM generate_series(1, indnatts) n) names
    WHERE relnamespace = 'public'::regnamespace AND indisvalid
        AND (indpred IS NULL OR pg_get_expr(indpred, indrelid) = format('(%s IS NOT NULL)', columns))";

/// The columns that cardano-db-sync lacks, each as a line of CSV from [`COLUMNS`].
const ADDED_COLUMNS: &[&str] = &[];

/// The lines that only the file has, and those that only the database has.
fn differences(file: &Path, database: &TestDatabase, query: &str) -> [Vec<String>; 2] {
    let theirs: BTreeSet<_> =
        std::fs::read_to_string(file).unwrap().lines().skip(1).map(str::to_owned).collect();
    let ours = database.query(&format!("COPY ({query}) TO STDOUT CSV")).lines().map(str::to_owned).collect();
    [theirs.difference(&ours).cloned().collect(), ours.difference(&theirs).cloned().collect()]
}

#[test]
fn columns_types_and_indexes_are_classics_but_for_the_documented_indexes() {
    let Some(schema) = shared("cardano/schema") else { return };
    let database = PAYMENTS.node().load();
    assert_eq!(differences(&schema.join("columns.csv"), &database, COLUMNS), [&[], ADDED_COLUMNS]);
    assert_eq!(differences(&schema.join("types.csv"), &database, TYPES), [[""; 0]; 2]);
    let [left_out, added] = differences(&schema.join("indexes.csv"), &database, INDEXES);
    assert_eq!(
        left_out,
        ["stake_address,idx_stake_address_view,hash,f,f,view", "tx_out,idx_tx_out_tx_id,btree,f,f,tx_id"]
    );
    assert_eq!(
        added,
        [
            "delegation_vote,idx_delegation_vote_addr_id,btree,f,f,addr_id",
            "drep_registration,idx_drep_registration_drep_hash_id,btree,f,f,drep_hash_id",
            "ma_tx_mint,idx_ma_tx_mint_ident,btree,f,f,ident",
            "ma_tx_out,ma_tx_out_ident_idx,btree,f,f,ident",
            r#"multi_asset,idx_multi_asset_policy_hex,btree,f,f,"encode(policy::bytea, 'hex'::text)""#,
            r#"multi_asset,idx_multi_asset_unit_hex,btree,f,f,"(encode(policy::bytea, 'hex'::text) || encode(name::bytea, 'hex'::text))""#,
            "stake_address,idx_stake_address_view,spgist,f,f,view",
            "tx_out,idx_tx_out_address,spgist,f,f,address",
        ]
    );
}

#[test]
fn a_finished_database_is_logged_analysed_and_finds_an_address_and_an_asset_by_index() {
    let database = SAMPLE.node().load();
    let unready = database.query(
        "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
             AND (relpersistence <> 'p' OR reltuples < 0 OR reloptions::text LIKE '%autovacuum%')",
    );
    assert_eq!(unready, "");
    let address = database.query("SELECT address FROM tx_out GROUP BY 1 ORDER BY count(*), 1 LIMIT 1");
    let plan = database.query(&format!("EXPLAIN SELECT * FROM tx_out WHERE address = '{address}'"));
    assert!(plan.contains("idx_tx_out_address"), "{plan}");
    let plan = database.query(
        "EXPLAIN SELECT tx_out_id FROM ma_tx_out JOIN multi_asset a ON a.id = ident
         WHERE encode(policy, 'hex') || encode(name, 'hex') = '00'",
    );
    assert!(plan.contains("idx_multi_asset_unit_hex") && plan.contains("ma_tx_out_ident_idx"), "{plan}");
}

#[test]
fn the_address_index_takes_very_busy_and_very_long_addresses() {
    const METHOD: &str =
        "SELECT amname FROM pg_class JOIN pg_am am ON am.oid = relam WHERE relname = 'idx_tx_out_address'";
    const LONG: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 700) n)";
    let node = PAYMENTS.node();
    let database = node.load();
    assert_eq!(database.query(METHOD), "spgist");
    database.query(&format!(
        "DROP INDEX idx_tx_out_address;
         INSERT INTO tx_out (id, tx_id, index, address, address_has_script, value)
         SELECT n, n, 0, CASE n WHEN 1000 THEN {LONG} ELSE repeat('busy', 25) END, false, 1
         FROM generate_series(1000, 60000) n"
    ));
    node.sync_into(&database).succeeds();
    assert_eq!(database.query(METHOD), "spgist");
    let by_index = format!("SET enable_seqscan = off; SELECT id FROM tx_out WHERE address = {LONG}");
    assert_eq!(database.query(&by_index), "1000");
    assert!(
        database
            .query("EXPLAIN SELECT id FROM tx_out WHERE address = 'other'")
            .contains("idx_tx_out_address")
    );
}
