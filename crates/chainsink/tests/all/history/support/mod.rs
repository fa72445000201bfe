//! What the tests share.

pub mod blockfrost;
pub mod forge;
pub mod library;
pub mod node;
pub mod raw;
pub mod sample;
pub mod supplied;

use std::path::Path;
use std::process::Command;

use chainsink_testkit::postgres::TestDatabase;
use serde_json::Value;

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
