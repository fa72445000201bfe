//! The operator's IPFS gateways. They may be private, so a chain's path must stay inside them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use chainsink_engine::{WithHint, refuse};
use percent_encoding::percent_decode_str;
use url::Url;

/// As in cardano-db-sync.
pub const DEFAULT_GATEWAY: &str = "https://ipfs.io/ipfs";
/// The length of the identifier of no bytes.
const SHORTEST_CID: usize = 8;

/// Shown by its host alone, since the rest may hold a password or a token.
#[derive(Clone)]
pub struct Gateway(Url);

impl FromStr for Gateway {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "write it as the URL that comes before a CID, such as http://127.0.0.1:8080/ipfs";
        let url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/')));
        let url = url.context("an IPFS gateway is not a URL").hint(FORM)?;
        if !matches!(url.scheme(), "http" | "https") || url.query().is_some() || url.fragment().is_some() {
            refuse!("an IPFS gateway is not an http or https URL without a query"; "{FORM}");
        }
        Ok(Self(url))
    }
}

impl fmt::Display for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.host_str().unwrap_or_default())
    }
}

impl Gateway {
    /// Where the gateway has what follows `ipfs://`.
    pub(crate) fn locate(&self, path: &str) -> Option<Url> {
        let path = path.split(['?', '#']).next()?;
        Url::parse(&format!("{}{path}", self.0)).ok().filter(|url| self.serves(url))
    }

    /// Whether the URL names content on this gateway, and none of its host's other services.
    pub(crate) fn serves(&self, url: &Url) -> bool {
        let Some(path) = url.path().strip_prefix(self.0.path()) else { return false };
        // A server may decode the path, even twice, before it resolves dots.
        let path = percent_decode_str(path).decode_utf8_lossy();
        let cid = path.split('/').next().unwrap_or_default();
        url.origin() == self.0.origin()
            && cid.len() >= SHORTEST_CID
            && cid.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && !path.contains(|letter: char| matches!(letter, '%' | '\\') || letter.is_control())
            && !path.contains("/..")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locate(path: &str) -> Option<String> {
        "http://gateway.test:8080/ipfs".parse::<Gateway>().unwrap().locate(path).map(String::from)
    }

    #[test]
    fn a_path_is_put_under_the_gateway_without_its_query() {
        let found = locate("bafkqaaa/my file.json?format=car#top");
        assert_eq!(found.unwrap(), "http://gateway.test:8080/ipfs/bafkqaaa/my%20file.json");
    }

    #[test]
    fn no_path_leaves_the_gateway() {
        let escapes = [
            "",
            "../api/v0/id",
            "bafkqaaa/../../api",
            "bafkqaaa/%2e%2e/%2E%2E/api",
            "bafkqaaa/..%2f..%2fapi",
            "bafkqaaa/%252e%252e/api",
            "bafkqaaa\\..\\..\\api",
            "bafkqaaa/.\t./.\n./api",
            "bafkqaaa/..;/api",
            "/other.test/bafkqaaa",
            "@other.test/bafkqaaa",
        ];
        for path in escapes {
            assert_eq!(locate(path), None, "{path}");
        }
    }
}
