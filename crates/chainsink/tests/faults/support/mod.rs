//! What the tests share.

pub mod bitcoin;
pub mod cardano;
pub mod dice;
pub mod disk;
pub mod flow;
pub mod gate;
pub mod hive;
pub mod machine;
pub mod plan;
pub mod proxy;
pub mod reader;
pub mod round;
pub mod scenario;
pub mod seed;
pub mod server;
pub mod session;
pub mod user;
pub mod user_commands;
pub mod user_sql;
pub mod world;

use std::io::Write;
use std::process::Command;

/// Not `eprintln!`, whose output the test harness hides.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

#[track_caller]
pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
}
