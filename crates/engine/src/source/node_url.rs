//! The address of a node that speaks HTTP. No message quotes one as it was given, since it may hold a password.

use std::fmt;

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

use crate::refuse;
use crate::support::error::WithHint;
use crate::support::http::basic_auth;

pub struct NodeUrl(pub Url);

impl NodeUrl {
    /// With no scheme it is plain HTTP. Errors name the `flag` that gave it.
    pub fn parse(text: &str, flag: &str) -> Result<Self> {
        let form = format!(
            "write {flag} as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded"
        );
        let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let url = Url::parse(&text).with_context(|| format!("{flag} is not an HTTP URL")).hint(&form)?;
        if !matches!(url.scheme(), "http" | "https") || url[Position::BeforePath..].contains('@') {
            refuse!("{flag} is not an HTTP URL, or has a bare /, ? or # in its password"; "{form}");
        }
        Ok(Self(url))
    }

    /// The value of an `Authorization` header, if the address has a login.
    pub fn basic_auth(&self) -> Option<String> {
        let login = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
        (login != ":").then(|| basic_auth(&percent_decode_str(&login).collect::<Vec<u8>>()))
    }

    pub fn is_local(&self) -> bool {
        self.0.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
    }
}

/// A hosted node's key is often its path, so that is left out too.
impl fmt::Display for NodeUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::describe;

    #[test]
    fn neither_the_name_nor_an_error_shows_a_secret() {
        let url = NodeUrl::parse("me:secret@127.0.0.2:8090/secret?secret", "--api").unwrap();
        assert_eq!((url.to_string().as_str(), url.is_local()), ("http://127.0.0.2:8090", true));
        for text in ["me:secret/x@node.invalid", "me:1/secret@node.invalid", "ftp://me:secret@node.invalid"] {
            let error = describe(&NodeUrl::parse(text, "--api").err().unwrap());
            assert!(error.starts_with("--api is not an HTTP URL") && !error.contains("secret"), "{error}");
        }
    }
}
