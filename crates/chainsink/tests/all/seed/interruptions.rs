//! Kills, stops and lost connections.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use chainsink_testkit::bitcoin::{Flavour, SeedFormat, random_set};
use chainsink_testkit::postgres::TestDatabase;

use super::support::gate::{Gate, Moment};
use super::support::{Export, TERANODE_TABLES, chain, compress, edit, own_schemas, structure};

const MID_SET: Moment = Moment::Committing("chainsink_seed_utxos.block_ids", "NEW.transaction_id = 12000");

fn several_batches(seed: u64) -> Export {
    Export::of_records(random_set(seed, Flavour::Bsv, 30_000, 20))
}

#[track_caller]
fn kill_at(moment: Moment, export: &Export, database: &TestDatabase) {
    let (gate, running) = Gate::hold(export.seed_into(database), database, moment);
    running.kill();
    gate.remove();
}

#[test]
fn killed_before_any_step_it_resumes() {
    let (export, declared) = (Export::small(), TestDatabase::new());
    declared.query(TERANODE_TABLES);
    for (query, once_there_is) in [
        ("CREATE SCHEMA .chainsink_seed_utxos", "pg_class"),
        ("ADD fee", "pg_class"),
        ("ux_transactions_hash", "pg_class"),
        ("NOT VALID", "pg_class"),
        ("VALIDATE CONSTRAINT outputs", "pg_class"),
        ("outputs SET SCHEMA", "public.transactions"),
        ("CREATE SCHEMA chainsink_seed_note", "pg_class"),
        ("CREATE SCHEMA .chainsink_seed_blocks", "pg_class"),
        ("blocks_parent_id_fkey", "pg_class"),
        ("blocks SET SCHEMA", "pg_class"),
        // After the marker file, and then after the assembler's state too.
        ("public.state", "public.state"),
        ("DROP SCHEMA IF EXISTS chainsink_seed_note", "public.state"),
    ] {
        let database = TestDatabase::new();
        kill_at(Moment::Defining(query, once_there_is), &export, &database);
        export.seed_into(&database).succeeds();
        export.assert_seeded(&database);
        assert_eq!(structure(&database), structure(&declared), "{query}");
        fs::remove_file(export.marker()).unwrap();
    }
}

#[test]
fn a_resumed_load_reads_no_byte_of_the_set_again() {
    let (export, database) = (several_batches(1), TestDatabase::new());
    kill_at(MID_SET, &export, &database);
    assert_eq!(structure(&database), "", "nothing shows before the digest holds");
    edit(&export.files.set, |set| set[76..50_000].fill(0xff));
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
}

#[test]
fn a_bad_import_is_deleted_by_name_and_a_table_that_inherits_from_it_stays() {
    let (export, database) = (several_batches(1), TestDatabase::new());
    edit(&export.files.set, |set| set[80] ^= 1);
    kill_at(MID_SET, &export, &database);
    database.query("CREATE TABLE mine () INHERITS (chainsink_seed_utxos.block_ids)");
    let said = export.seed_into(&database).is_refused("checksum mismatch", "again").stderr;
    assert!(
        said.contains(&format!("deleting the unfinished import from database {}", database.name())),
        "{said}"
    );
    assert_eq!(database.query("SELECT to_regclass('mine')") + &own_schemas(&database), "mine");
}

#[test]
fn a_resumed_load_still_checks_the_digest() {
    let (export, database) = (several_batches(1), TestDatabase::new());
    edit(&export.files.set, |set| set[80] ^= 1);
    kill_at(MID_SET, &export, &database);
    export.seed_into(&database).is_refused("checksum mismatch", "again");
    export.assert_left_nothing(&database);
}

#[test]
fn a_compressed_set_resumes() {
    let (export, database) = (several_batches(1), TestDatabase::new());
    compress(&export.files.set);
    kill_at(MID_SET, &export, &database);
    assert!(export.seed_into(&database).succeeds().stderr.contains("resuming"));
    export.assert_seeded(&database);
}

#[test]
fn a_header_import_resumes() {
    let mut chain = chain(0);
    (0..3000).for_each(|_| chain.push(|generator| generator.grow(0)));
    let (export, database) =
        (Export::new(chain.blocks, Vec::new(), SeedFormat::default()), TestDatabase::new());
    kill_at(Moment::Committing("chainsink_seed_blocks.blocks", "NEW.height = 2900"), &export, &database);
    assert_eq!(database.query("SELECT count(*) BETWEEN 1 AND 2900 FROM chainsink_seed_blocks.blocks"), "t");
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
}

#[test]
fn the_unfinished_load_of_another_set_is_dropped() {
    let (other, database) = (several_batches(2), TestDatabase::new());
    kill_at(MID_SET, &several_batches(1), &database);
    other.seed_into(&database).succeeds();
    other.assert_seeded(&database);
}

#[test]
fn a_stop_is_clean_but_no_success() {
    let (export, database) = (several_batches(1), TestDatabase::new());
    let (gate, running) = Gate::hold(export.seed_into(&database), &database, MID_SET);
    let stopped = running.interrupt();
    assert_eq!(stopped.status.code(), Some(130));
    assert!(
        stopped.stderr.contains("stopped on request") && !stopped.stderr.contains("error"),
        "{stopped:?}"
    );
    gate.remove();
    assert_eq!(own_schemas(&database), "chainsink_seed_utxos");
    export.seed_into(&database).succeeds();
    export.assert_seeded(&database);
}

#[test]
fn a_lost_connection_is_ridden_out() {
    let (export, database) = (several_batches(1), TestDatabase::new());
    let (gate, mut running) = Gate::hold(export.seed_into(&database), &database, MID_SET);
    gate.cut_connections();
    running.wait_until("it noticed", |running| running.stderr().contains("will try again"));
    gate.open();
    running.wait().success();
    export.assert_seeded(&database);
}

#[test]
fn while_it_runs_it_shows_progress_and_keeps_a_second_one_out() {
    let (export, database) = (several_batches(1), TestDatabase::new());
    let (gate, mut running) =
        Gate::hold(export.seed_into(&database).args(["-listen", "0"]), &database, MID_SET);
    let log = running.stderr();
    let mut monitor =
        TcpStream::connect(log.split("listening on http://").nth(1).unwrap().lines().next().unwrap())
            .unwrap();
    monitor.write_all(b"GET /health HTTP/1.0\r\n\r\n").unwrap();
    let mut health = String::new();
    monitor.read_to_string(&mut health).unwrap();
    assert!(health.contains("loading"), "{health}");
    export.seed_into(&database).is_refused("another chainsink", "wait");
    running.wait_until("it showed progress", |running| running.stderr().contains("loading: "));
    gate.open();
    running.wait().success();
    export.assert_seeded(&database);
}
