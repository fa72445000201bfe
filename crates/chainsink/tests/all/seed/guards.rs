//! The skip flags, the guards and `-force`.

use std::fs;

use chainsink_testkit::postgres::TestDatabase;

use super::support::{Export, expected, own_schemas};

#[test]
fn headers_and_utxos_can_be_loaded_in_two_runs() {
    let (export, database) = (Export::small(), TestDatabase::new());
    export.seed_into(&database).args(["-skipHeaders", "-skipUTXOs"]).succeeds();
    export.assert_left_nothing(&database);
    export.seed_into(&database).arg("-skipUTXOs").succeeds();
    expected::assert_blocks(&export, &database);
    assert_eq!(database.query("SELECT to_regclass('transactions') IS NULL, count(*) FROM state"), "t|0");
    assert!(!export.marker().exists());
    export.seed_into(&database).arg("-skipHeaders").succeeds();
    export.assert_seeded(&database);
}

#[test]
fn without_the_headers_file_no_coinbase_is_recovered() {
    let (mut export, database) = (Export::small(), TestDatabase::new());
    export.seed_into(&database).arg("-skipUTXOs").succeeds();
    fs::remove_file(&export.files.headers).unwrap();
    export.seed_into(&database).is_refused("utxo-headers does not exist", "-inputDir");
    export.seed_into(&database).arg("-skipHeaders").succeeds();
    export.format.with_coinbases = false;
    expected::assert_utxos(&export, &database);
    expected::assert_state(&export, &database);
}

#[test]
fn with_the_marker_a_second_run_skips_the_utxos_and_succeeds() {
    let (export, database) = (Export::small(), TestDatabase::new());
    export.seed_into(&database).succeeds();
    database.query("DELETE FROM transactions WHERE id = 1");
    assert!(export.seed_into(&database).succeeds().stderr.contains("UTXOs are skipped"));
    assert_eq!(database.query("SELECT count(*) FROM transactions"), (export.records.len() - 1).to_string());
    assert_eq!(own_schemas(&database), "");
    export.seed_into(&database).arg("-force").succeeds();
    export.assert_seeded(&database);
}

#[test]
fn with_no_blockstore_it_says_so_and_the_assembler_state_guards() {
    let (export, database) = (Export::small(), TestDatabase::new());
    let seed = || export.seed().database(&database);
    assert!(seed().succeeds().stderr.contains("no marker file was written"));
    seed().is_refused("BlockAssembler", "-force");
    seed().arg("-force=false").is_refused("BlockAssembler", "-force");
    database.query("UPDATE state SET data = '\\x01'");
    seed().arg("-force").succeeds();
    export.assert_seeded(&database);
    assert_eq!(database.query("SELECT updated_at IS NOT NULL FROM state"), "t");
}

#[test]
fn a_marker_beside_an_empty_store_is_an_error() {
    let (export, database) = (Export::small(), TestDatabase::new());
    fs::create_dir(export.path("blockstore")).unwrap();
    fs::write(export.marker(), "DAT-1.0 5\n").unwrap();
    export.seed_into(&database).is_refused("is empty", "-force");
    assert_eq!(database.query("SELECT to_regclass('blocks') IS NULL"), "t");
    export.seed_into(&database).arg("-force").succeeds();
    export.assert_seeded(&database);
    assert_eq!(fs::read(export.marker()).unwrap(), b"DAT-1.0 120\n");
}

#[test]
fn a_marker_that_cannot_be_written_costs_no_second_load() {
    let (export, database) = (Export::small(), TestDatabase::new());
    let obstacle = export.marker().with_added_extension("sha256");
    fs::create_dir_all(&obstacle).unwrap();
    export.seed_into(&database).is_refused("cannot write", "run again");
    assert_eq!(database.query("SELECT count(*) FROM state"), "0");
    fs::remove_dir(obstacle).unwrap();
    assert!(export.seed_into(&database).succeeds().stderr.contains("UTXO set is loaded already"));
    export.assert_seeded(&database);
    assert!(export.marker().exists());
}
