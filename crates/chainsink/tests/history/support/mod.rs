//! What the tests share.

pub mod blockfrost;
pub mod forge;
pub mod gate;
pub mod library;
pub mod node;
pub mod raw;
pub mod sample;
pub mod supplied;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use chainsink_testkit::command::Chainsink;
use chainsink_testkit::postgres::TestDatabase;
use serde_json::Value;

pub fn chainsink() -> Chainsink {
    Chainsink::new(env!("CARGO_BIN_EXE_chainsink"))
}

/// The folder of real data beside the checkout. If it is absent, says that the test is skipped.
pub fn shared() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    if folder.join("data/cardano").is_dir() {
        return Some(folder);
    }
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Not `eprintln!`, whose output the test harness hides.
    _ = writeln!(std::io::stderr(), "skipped {test}: ../shared is absent");
    None
}

pub fn cardano_data() -> Option<PathBuf> {
    shared().map(|shared| shared.join("data/cardano"))
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Runs one of the reference's checking scripts on a database, and returns what it printed.
#[track_caller]
pub fn passes(script: &Path, database: &TestDatabase) -> String {
    let psql = database.server().installation().program("psql");
    let path = format!("{}:{}", psql.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let output = Command::new("python3").arg(script).arg(database.url()).env("PATH", path).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{said}");
    said
}

/// The height of the last block, if there are tables and they hold one.
pub fn height(database: &TestDatabase) -> Option<u64> {
    database.try_query("SELECT max(block_no) FROM block").ok()?.parse().ok()
}

/// Every index, constraint and storage option in `public`.
pub fn structure(database: &TestDatabase) -> String {
    database.query(
        "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
         UNION ALL SELECT conname FROM pg_constraint WHERE connamespace = 'public'::regnamespace
         UNION ALL SELECT relname || reloptions::text FROM pg_class
             WHERE relnamespace = 'public'::regnamespace AND reloptions IS NOT NULL
         ORDER BY 1",
    )
}
