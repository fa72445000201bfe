//! The parts of cardano-db-sync's command line that clap has no words for.

use std::ffi::OsString;
use std::path::Path;

const CLASSIC_NAME: &str = "cardano-db-sync";
const COMMAND: &str = "db-sync";

/// Under cardano-db-sync's name, the program is the command `db-sync`.
pub fn translate(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let name = arguments.first().and_then(|program| Path::new(program).file_name()?.to_str());
    if name.is_some_and(|name| name.starts_with(CLASSIC_NAME)) {
        arguments.insert(1, COMMAND.into());
    }
    if arguments.get(1).is_none_or(|command| command != COMMAND) {
        return arguments;
    }
    if arguments.get(2).is_some_and(|first| first == "version" || first == "--version") {
        return vec![arguments.remove(0), "--version".into()];
    }
    // Flags for Haskell's runtime run from +RTS to -RTS, or to the end.
    let (given, mut is_for_runtime) = (arguments.len(), false);
    arguments.retain(|argument| {
        let is_dropped = is_for_runtime || argument == "+RTS";
        is_for_runtime = is_dropped && argument != "-RTS";
        !is_dropped
    });
    if arguments.len() < given {
        arguments.push("--haskell-runtime".into());
    }
    arguments
}
