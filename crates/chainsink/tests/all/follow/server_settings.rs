//! Settings of a database that get in a load's way.

use crate::support::assert_says;
use crate::support::cardano::sample::{BLOCKS, up_to};
use crate::support::cardano::{Scene, Sources};

#[test]
fn a_limit_that_will_not_pass_ends_the_run_and_is_named() {
    let scene = Scene::new();
    let set = |setting| scene.database.query(&format!("ALTER DATABASE {} {setting}", scene.database.name()));
    set("SET temp_file_limit = 0");
    // The sample's indexes are too small to need a temporary file, so a trigger makes one of them need it.
    scene.database.query(
        "CREATE SCHEMA mine; CREATE FUNCTION mine.spill() RETURNS event_trigger LANGUAGE plpgsql SET work_mem = 64 AS $$
             BEGIN IF current_query() ~ 'tx_pkey' THEN PERFORM count(*) FROM generate_series(1, 100000); END IF; END $$;
         CREATE EVENT TRIGGER spill ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION mine.spill()",
    );
    let files = scene.files(&BLOCKS);
    scene.sync().files(&files).is_refused("temp_file_limit", "ALTER ROLE");
    set("RESET temp_file_limit");
    scene.sync().files(&files).succeeds();
    scene.assert_holds(&BLOCKS);
}

#[test]
fn a_search_path_that_hides_the_tables_is_reported() {
    let scene = Scene::new();
    let files = scene.files(up_to(10));
    let log_with = |path: &str| {
        scene.database.query(&format!("ALTER DATABASE {} SET search_path = {path}", scene.database.name()));
        scene.sync().files(&files).succeeds().stderr
    };
    scene.database.query("CREATE SCHEMA ada");
    assert_says(&log_with("ada"), "search_path");
    assert!(!log_with("ada, public").contains("search_path"));
    scene.database.query("CREATE TABLE ada.block ()");
    assert_says(&log_with("ada, public"), "search_path");
}

#[test]
fn status_lists_every_table_that_has_rows() {
    let scene = Scene::new();
    scene.sync().files(&scene.files(&BLOCKS)).args(["--preset", "minimal", "--with", "ledger"]).succeeds();
    let counts = scene.database.query(
        r"INSERT INTO delisted_pool (hash_raw) VALUES (sha224('pool'));
          SELECT format('SELECT %L, count(*) FROM %I.%I HAVING count(*) > 0', tablename, schemaname, tablename) FROM pg_tables
          WHERE schemaname = 'public' OR tablename ~ '^ledger_' ORDER BY tablename COLLATE ucs_basic \gexec",
    );
    let status = scene.status();
    let mut listed: Vec<_> = status["tables"].as_object().unwrap().iter().collect();
    listed.sort_by_key(|(name, _)| *name);
    let listed: Vec<_> = listed.iter().map(|(name, table)| format!("{name}|{}", table["rows"])).collect();
    assert_eq!(listed.join("\n"), counts);
    ["cost_model", "ledger_outputs", "delisted_pool"].iter().for_each(|table| assert_says(&counts, table));
}
