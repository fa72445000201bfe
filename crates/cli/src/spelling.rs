//! Guesses what a misspelt name was meant to be.

/// As clap's own suggestions.
const LEAST_LIKENESS: f64 = 0.7;

/// The start of a hint, or nothing if no name is near.
pub fn suggest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|name| (strsim::jaro(given, name), name));
    let best = scored.filter(|(likeness, _)| *likeness > LEAST_LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!("did you mean {name}? ")).unwrap_or_default()
}
