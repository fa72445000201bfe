//! A pool's metadata.

use serde::{Deserialize, Serialize};

use super::Text;

/// Other fields are kept only in the bytes.
#[derive(Deserialize, Serialize)]
struct Metadata {
    name: Text<50>,
    description: Text<255>,
    ticker: Text<5>,
    homepage: Text,
}

pub struct Pool {
    pub ticker: String,
    pub json: String,
}

pub fn read(bytes: &[u8]) -> Result<Pool, String> {
    let metadata: Metadata = super::read(&super::parse(bytes)?)?;
    if metadata.ticker.0.chars().count() < 3 {
        return Err("ticker: must have at least 3 characters".to_owned());
    }
    Ok(Pool { json: serde_json::json!(metadata).to_string(), ticker: metadata.ticker.0 })
}
