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

/// The kind of way out that a [`Hint`] offers, if it is one that is not open to every caller. Parquet files cannot be
/// rolled back, for example, so their command [replaces](WithHint::replace_hint) the hints that say to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("remedy: {self:?}")]
pub enum Remedy {
    /// Load the chain again, with `--resync-from-genesis`.
    Resync,
    /// Empty a group, with `chainsink drop`.
    DropGroup,
    /// Go back to an earlier block, with `chainsink rollback`.
    RollBack,
}

pub trait WithHint<T> {
    /// Adds a way out, unless the error has a more specific one already.
    fn hint(self, hint: impl Display) -> Result<T>;

    /// Adds a way out that is not open to every caller.
    fn remedy(self, remedy: Remedy, hint: impl Display) -> Result<T>;

    /// Replaces a way out of this kind, because it is not open to this caller.
    fn replace_hint(self, closed: Remedy, hint: &str) -> Result<T>;
}

impl<T, E: Into<Error>> WithHint<T> for Result<T, E> {
    fn hint(self, hint: impl Display) -> Result<T> {
        self.map_err(|error| match error.into() {
            error if error.is::<Hint>() => error,
            error => error.context(Hint(hint.to_string())),
        })
    }

    fn remedy(self, remedy: Remedy, hint: impl Display) -> Result<T> {
        self.map_err(|error| error.into().context(remedy).context(Hint(hint.to_string())))
    }

    fn replace_hint(self, closed: Remedy, hint: &str) -> Result<T> {
        self.map_err(|error| {
            let mut error: Error = error.into();
            if error.downcast_ref() == Some(&closed)
                && let Some(Hint(given)) = error.downcast_mut()
            {
                hint.clone_into(given);
            }
            error
        })
    }
}

/// Returns an error with a hint: `refuse!("cause {x}"; "way out")`, or `refuse!("cause"; Resync => "way out")` if the
/// way out is a [`Remedy`].
#[macro_export]
macro_rules! refuse {
    ($cause:literal $(, $a:expr)*; $($remedy:ident =>)? $hint:literal $(, $b:expr)* $(,)?) => {
        return Err($crate::anyhow::anyhow!($cause $(, $a)*)
            $(.context($crate::Remedy::$remedy))?
            .context($crate::Hint(format!($hint $(, $b)*))))
    };
}

/// The causes on one line, outermost first, then the hint on its own.
pub fn describe(error: &Error) -> String {
    let hint = error.downcast_ref::<Hint>().map(Hint::to_string);
    let remedy = error.downcast_ref::<Remedy>().map(Remedy::to_string);
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().map(ToString::to_string) {
        let is_way_out = [&hint, &remedy].into_iter().flatten().any(|way_out| *way_out == cause);
        // Some libraries repeat their source's text in their own.
        if !is_way_out && !causes.last().is_some_and(|outer| outer.ends_with(&cause)) {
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

    #[test]
    fn only_a_hint_of_the_closed_kind_is_replaced() {
        fn change() -> Result<()> {
            refuse!("the filter differs"; Resync => "load it again");
        }
        let said = |closed| describe(&change().replace_hint(closed, "use a new folder").unwrap_err());
        assert_eq!(said(Remedy::Resync), "the filter differs\n  hint: use a new folder");
        assert_eq!(said(Remedy::RollBack), "the filter differs\n  hint: load it again");
    }
}
