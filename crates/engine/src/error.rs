//! Errors that say what happened and what to do about it.

use std::fmt::Display;

use anyhow::{Error, Result};

/// Asks long-running work to end.
pub type Stop = tokio_util::sync::CancellationToken;

/// The error with which work ends when its [`Stop`] fires.
#[derive(Debug, thiserror::Error)]
#[error("stopped on request")]
pub struct Stopped;

pub fn check_stop(stop: &Stop) -> Result<()> {
    if stop.is_cancelled() { Err(Stopped.into()) } else { Ok(()) }
}

/// The way out of an error. It travels as context, and [`describe`] prints it last.
#[derive(Debug, thiserror::Error)]
#[error("hint: {0}")]
pub struct Hint(pub String);

pub trait WithHint<T> {
    /// Adds a way out, unless the error has a more specific one already.
    fn hint(self, hint: impl Display) -> Result<T>;

    /// Replaces a way out that names any of `closed`, which are not open to this caller.
    fn hint_in_place_of(self, closed: &[&str], hint: &str) -> Result<T>;
}

impl<T, E: Into<Error>> WithHint<T> for Result<T, E> {
    fn hint(self, hint: impl Display) -> Result<T> {
        self.map_err(|error| match error.into() {
            error if error.is::<Hint>() => error,
            error => error.context(Hint(hint.to_string())),
        })
    }

    fn hint_in_place_of(self, closed: &[&str], hint: &str) -> Result<T> {
        self.map_err(|error| {
            let mut error: Error = error.into();
            if let Some(Hint(given)) = error.downcast_mut()
                && closed.iter().any(|way| given.contains(way))
            {
                hint.clone_into(given);
            }
            error
        })
    }
}

/// Returns an error with a hint: `refuse!("cause {x}"; "way out")`.
#[macro_export]
macro_rules! refuse {
    ($cause:literal $(, $a:expr)*; $hint:literal $(, $b:expr)* $(,)?) => {
        return Err(::anyhow::anyhow!($cause $(, $a)*).context($crate::Hint(format!($hint $(, $b)*))))
    };
}

/// The causes on one line, outermost first, then the hint on its own.
pub fn describe(error: &Error) -> String {
    let hint = error.downcast_ref::<Hint>().map(Hint::to_string);
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().map(ToString::to_string) {
        // Some libraries repeat their source's text in their own.
        if Some(&cause) != hint.as_ref() && !causes.last().is_some_and(|outer| outer.ends_with(&cause)) {
            causes.push(cause);
        }
    }
    causes.join(": ") + &hint.map(|hint| format!("\n  {hint}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[test]
    fn the_most_specific_hint_comes_last() {
        fn read() -> Result<()> {
            refuse!("chunk {} is damaged", 7; "restore it");
        }
        let error = read().context("cannot load").hint("try again").unwrap_err();
        assert_eq!(describe(&error), "cannot load: chunk 7 is damaged\n  hint: restore it");
    }
}
