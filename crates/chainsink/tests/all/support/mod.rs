//! What the tests of several areas share.

pub mod cardano;
pub mod gate;
pub mod http;
pub mod scene;
pub mod tls;

use std::process::Command;

use chainsink_testkit::command::Chainsink;

/// The binary under test, with a new home.
pub fn chainsink() -> Chainsink {
    Chainsink::new(env!("CARGO_BIN_EXE_chainsink"))
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

/// Runs another program, which must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
