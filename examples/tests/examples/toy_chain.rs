//! A chain that is added from outside gets all that the built-in ones have.

use std::process::Command;

use chainsink_testkit::command::{Running, assert_same, digests};
use chainsink_testkit::postgres::TestDatabase;

use crate::support::{ToyProgram, lines};

fn await_height(running: &mut Running, database: &TestDatabase, height: u64) {
    running.wait_until(&format!("block {height} is stored"), |_| {
        database.try_query("SELECT max(height) FROM block").is_ok_and(|found| found == height.to_string())
    });
}

#[test]
fn each_whole_line_becomes_a_block() {
    let (toy, database) = (ToyProgram::example(), TestDatabase::new());
    toy.sync("alice>bob:5 bob>carol:2\n\ncarol>alice:1\nbob>da", &database).succeeds();
    assert_eq!(database.query("SELECT id, height FROM block ORDER BY id"), "1|1\n2|2\n3|3");
    assert_eq!(database.query("SELECT * FROM account ORDER BY id"), "1|alice\n2|bob\n3|carol");
    assert_eq!(database.query("SELECT * FROM payment ORDER BY id"), "1|1|1|2|5\n2|1|2|3|2\n3|3|3|1|1");
}

#[test]
fn a_line_that_is_not_a_block_is_refused() {
    let (toy, database) = (ToyProgram::example(), TestDatabase::new());
    let blocks = lines("a", 1..=3) + "alice>bob\n" + &lines("a", 5..=30);
    toy.sync(&blocks, &database).is_refused("\"alice>bob\" is not a payment", "");
}

#[test]
fn a_fork_leaves_no_trace_and_a_rollback_gives_the_shorter_chain() {
    let (toy, database) = (ToyProgram::example(), TestDatabase::new());
    let mut running = toy.follow(&lines("a", 1..=50)).database(&database).spawn();
    await_height(&mut running, &database, 50);
    let winner = lines("a", 1..=44) + &lines("b", 45..=52);
    toy.write(&winner);
    await_height(&mut running, &database, 52);
    let log = running.interrupt().success().stderr;
    assert!(log.contains("rolled back 6 blocks"), "{log}");
    assert_same(&digests(&database), &toy.straight_load(&winner, &[]));
    toy.command(&["verify"], &database).succeeds();

    toy.command(&["rollback", "--to-height", "20"], &database).succeeds();
    assert_same(&digests(&database), &toy.straight_load(&lines("a", 1..=20), &[]));
    toy.command(&["verify"], &database).succeeds();
    assert!(toy.command(&["status"], &database).succeeds().stdout.contains("block 20"));

    toy.sync(&winner, &database).succeeds();
    assert_same(&digests(&database), &toy.straight_load(&winner, &[]));
}

#[test]
fn verify_knows_the_declared_references() {
    let (toy, database) = (ToyProgram::example(), TestDatabase::new());
    toy.sync(&lines("a", 1..=20), &database).succeeds();
    database.query("UPDATE payment SET payee_id = 999 WHERE id = 1");
    let outcome = toy.command(&["verify"], &database).run();
    assert!(!outcome.status.success());
    assert!(format!("{}{}", outcome.stdout, outcome.stderr).contains("payee_id"), "{outcome:?}");
}

#[test]
fn parquet_files_have_the_rows_of_the_final_blocks() {
    const PRINT_ROWS: &str = "
import duckdb, sys
for row in duckdb.sql(sys.argv[1]).fetchall():
    print(*row, sep='|')";
    let (toy, database) = (ToyProgram::example(), TestDatabase::new());
    // The second run must remember the accounts of the first.
    for height in [30, 50] {
        toy.follow(&lines("a", 1..=height)).args(["--once", "--parquet", "files"]).succeeds();
    }
    toy.sync(&lines("a", 1..=40), &database).succeeds();
    for (table, columns) in [
        ("block", "id, height"),
        ("account", "id, name"),
        ("payment", "id, block_id, payer_id, payee_id, amount"),
    ] {
        let sql = format!("SELECT {columns} FROM read_parquet('files/{table}/*/*.parquet') ORDER BY id");
        let output = Command::new("python3")
            .args(["-B", "-c", PRINT_ROWS, &sql])
            .env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../target/python"))
            .current_dir(toy.0.home())
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{errors}\n(scripts/setup --tests installs DuckDB)");
        let expected = database.query(&format!("SELECT {columns} FROM {table} ORDER BY id"));
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected);
    }
}
