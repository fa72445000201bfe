//! Why a document was not stored. Clients sort errors by cardano-db-sync's phrases, so these keep them.

use crate::off_chain::link::{Link, LinkKind};

/// A stranger's words are cut to this many characters.
const LONGEST_DETAIL: usize = 300;

pub enum Failure {
    Url(String),
    /// The name look-up, or the connection.
    Connection(String),
    Timeout,
    Protocol(String),
    Response(String),
    TooLong,
    Hash(Vec<u8>),
    Decode(String),
    NoGateway,
    /// Each gateway's name and failure.
    Gateways(Vec<(String, Failure)>),
}

impl Failure {
    /// The text of the error row.
    pub fn describe(&self, link: &Link) -> String {
        let table = match link.kind {
            LinkKind::Pool => "Pool",
            LinkKind::Vote => "Voting Anchor",
        };
        format!("Error Offchain {table}: {}", self.cause(link))
    }

    fn cause(&self, link: &Link) -> String {
        let (what, detail) = match self {
            Self::Url(detail) => ("URL parse error", shorten(detail)),
            Self::Connection(detail) => ("Connection failure error", shorten(detail)),
            Self::Timeout => ("Timeout error", "the download took too long".to_owned()),
            Self::Protocol(detail) => ("HTTP Exception error", shorten(detail)),
            Self::Response(detail) => ("HTTP Response error", shorten(detail)),
            Self::TooLong => ("Size error", format!("it exceeded {} bytes", link.kind.size_limit())),
            Self::Hash(found) => {
                let (expected, found) = (const_hex::encode(&link.hash), const_hex::encode(found));
                ("Hash mismatch", format!("expected {expected} but got {found}"))
            }
            Self::Decode(detail) => ("JSON decode error", shorten(detail)),
            Self::NoGateway => ("No ipfs_gateway", "none is set".to_owned()),
            Self::Gateways(failures) => {
                let each = failures.iter().map(|(name, failure)| format!("[{name}] {}", failure.cause(link)));
                return format!(
                    "List of errors for each ipfs gateway: {}",
                    each.collect::<Vec<_>>().join(" ")
                );
            }
        };
        format!("{what} when fetching metadata from {}: {detail}.", link.url)
    }
}

pub fn shorten(text: &str) -> String {
    text.chars().filter(|letter| !letter.is_control()).take(LONGEST_DETAIL).collect()
}
