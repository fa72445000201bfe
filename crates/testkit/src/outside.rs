//! For tests that need data or a program from outside the project.
//!
//! Such a test passes when what it needs is absent, so every skip goes through [`skip`], which records it for the
//! last lines of `make test`.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// A file or folder of the real data in `../shared`, beside the checkout. If it is absent, the test is skipped,
/// or fails under `CI=true`.
#[track_caller]
pub fn shared(path: &str) -> Option<PathBuf> {
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    if found.exists() {
        return Some(found);
    }
    let reason = format!("../shared/{path} is absent");
    assert!(!env::var("CI").is_ok_and(|value| value == "true"), "{reason}, and CI=true allows no skipping");
    skip(&reason)
}

/// Cardano's part of the real data. See [`shared`].
#[track_caller]
pub fn cardano_data() -> Option<PathBuf> {
    shared("data/cardano")
}

/// The path in an environment variable. If it is not set, the test is skipped.
pub fn named_by(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).or_else(|| skip(&format!("{variable} is not set")))
}

/// Says why this test, or a part of it, does not run, and gives `None`. If `CHAINSINK_SKIPPED` names a file, the
/// reason and the test's name are added to it as a line.
pub fn skip<T>(reason: &str) -> Option<T> {
    say(&format!("skipped, since {reason}"));
    if let Some(list) = env::var_os("CHAINSINK_SKIPPED") {
        let mut list = File::options().create(true).append(true).open(list).expect("the list of skips");
        // One write, so that the lines of two tests do not mix.
        list.write_all(format!("{reason}\t{}\n", test_name()).as_bytes()).expect("the list of skips");
    }
    None
}

/// Unlike `eprintln!`, this is shown when the test passes too.
pub fn say(message: &str) {
    _ = writeln!(std::io::stderr(), "{}: {message}", test_name());
}

fn test_name() -> String {
    std::thread::current().name().unwrap_or("a test").to_owned()
}
