//! For tests that need data or a program from outside the project.

use std::io::Write;
use std::path::PathBuf;

/// The path in an environment variable. If it is not set, says that the test is skipped.
pub fn named_by(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable).map(PathBuf::from);
    if path.is_none() {
        say(&format!("skipped, since {variable} is not set"));
    }
    path
}

/// Unlike `eprintln!`, this is shown when the test passes too.
pub fn say(message: &str) {
    let thread = std::thread::current();
    _ = writeln!(std::io::stderr(), "{}: {message}", thread.name().unwrap_or("a test"));
}
