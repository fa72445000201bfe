//! `--events`: which events are kept.

use anyhow::{Context, Result};
use chainsink_engine::refuse;
use itertools::Itertools;
use serde_json::{Value, json};

/// With no pattern, every event is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventFilter(Vec<String>);

impl EventFilter {
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self> {
        let patterns = patterns.iter().map(AsRef::as_ref);
        for pattern in patterns.clone() {
            let is_plain = pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._*".contains(&byte));
            let is_rooted =
                ["A.", "flow.", "*"].iter().any(|start| pattern.starts_with(start)) || pattern == "flow";
            if !is_plain || !is_rooted || pattern.starts_with("A.0x") || pattern.ends_with('.') {
                refuse!(
                    "the --events pattern {pattern:?} can match no event";
                    "write a type or its start, as in A.1654653399040a61.FlowToken, flow.AccountCreated or '*.Deposit'"
                );
            }
        }
        if patterns.clone().contains(&"*") {
            return Ok(Self::default());
        }
        Ok(Self(patterns.sorted().dedup().map(str::to_owned).collect()))
    }

    /// From what [`layout`](Self::layout) wrote.
    pub fn read(layout: &str) -> Result<Self> {
        let layout: Value = serde_json::from_str(layout).context("the database's layout is damaged")?;
        layout["events"].as_str().map_or(Ok(Self::default()), |all| Self::new(&all.split(',').collect_vec()))
    }

    pub fn layout(&self) -> String {
        if self.0.is_empty() { json!({}) } else { json!({"events": self.to_string()}) }.to_string()
    }

    pub fn keeps(&self, kind: &str) -> bool {
        let whole_names = || kind.match_indices('.').map(|(dot, _)| &kind[..dot]).take(8).chain([kind]);
        self.0.is_empty() || self.0.iter().any(|pattern| whole_names().any(|name| matches(pattern, name)))
    }
}

impl std::fmt::Display for EventFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.is_empty() { f.write_str("*") } else { f.write_str(&self.0.join(",")) }
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = parts.next().and_then(|first| name.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_type_or_its_start_and_may_have_wildcards() {
        let keeps = |pattern| EventFilter::new(&[pattern]).unwrap().keeps("A.01.Token.Deposited");
        for pattern in ["A.01.Token.Deposited", "A.01.Token", "A.01", "*.Deposited", "A.*.Tok*.Dep*", "*"] {
            assert!(keeps(pattern), "{pattern}");
        }
        for pattern in ["A.01.Tok", "A.0", "flow", "*.Deposit", "A.01.Token.Deposited.More", "*Token*Token*"]
        {
            assert!(!keeps(pattern), "{pattern}");
        }
    }
}
