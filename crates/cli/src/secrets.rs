//! Keeps a password that was typed in the wrong place out of error messages.
//!
//! A flag that takes a URL never quotes it. Any other flag takes its value for a path or a name, which errors and
//! the log do quote, so such a value is refused before anything sees it.

use anyhow::Result;
use chainsink_engine::refuse;
use clap::Arg;
use clap::error::{ContextKind, ContextValue};

const WAY_OUT: &str = "a database's URL goes in --database, CHAINSINK_DATABASE or the setting database";

/// Refuses a login that this argument has no use for. `name` is how the user gave the argument.
pub fn check_place(arg: &Arg, name: &str, value: &str) -> Result<()> {
    let is_expected = match arg.get_long() {
        Some("database") => true,
        Some("parquet") => value.starts_with("s3://"),
        _ => arg.get_value_names().is_some_and(|names| names == ["URL"]) && !value.starts_with("postgres"),
    };
    if has_login(value) && !is_expected {
        refuse!("{name} cannot take this value, which is not shown since it may hold a password"; "{WAY_OUT}");
    }
    Ok(())
}

/// Replaces an error of clap's that would quote one of `values`, or a part of it, if that may hold a secret.
pub fn hide_in(error: clap::Error, values: &[String]) -> clap::Error {
    let text_of = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) if !text.is_empty() => Some(text.as_str()),
        _ => None,
    };
    // A URL without a login may still have a key in its path. Clap cuts a list at its commas.
    let is_secret = |quoted: &str| {
        let mut secrets = values.iter().filter(|value| value.contains("://") || has_login(value));
        secrets.any(|secret| secret == quoted || secret.split(',').any(|part| part == quoted))
    };
    let argument = text_of(ContextKind::InvalidArg).or(text_of(ContextKind::InvalidSubcommand));
    let fault = match (argument, text_of(ContextKind::InvalidValue)) {
        (Some(argument), _) if is_secret(argument) => "unexpected argument".to_owned(),
        (Some(argument), Some(value)) if is_secret(value) => format!("invalid value for '{argument}'"),
        _ => return error,
    };
    let message = format!("{fault}, which is not shown since it may hold a password\n  hint: {WAY_OUT}\n");
    clap::Error::raw(error.kind(), message)
}

/// Whether it is like `postgresql://me:secret@host`, `me:secret@host` or `host=db password=secret`. A path or a
/// query is not, even if it has such a thing inside, since it has a slash or a space before any `:` or `=`.
fn has_login(value: &str) -> bool {
    let is_in_a_word = |letter: char| letter.is_ascii_alphanumeric() || "+-._".contains(letter);
    let rest = value.trim_start().trim_start_matches(is_in_a_word);
    (rest.starts_with(':') && rest.contains('@'))
        || (rest.starts_with([':', '=']) && value.contains("password="))
}
