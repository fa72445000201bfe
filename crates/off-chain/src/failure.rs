//! Why a document was not stored. Clients sort errors by cardano-db-sync's phrases, so these keep them.

use crate::wanted::{Kind, Wanted};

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
    /// By gateway.
    Gateways(Vec<(String, Failure)>),
}

impl Failure {
    /// The text of the error row.
    pub fn describe(&self, wanted: &Wanted) -> String {
        let table = match wanted.kind {
            Kind::Pool => "Pool",
            Kind::Vote => "Voting Anchor",
        };
        format!("Error Offchain {table}: {}", self.cause(wanted))
    }

    fn cause(&self, wanted: &Wanted) -> String {
        let (what, detail) = match self {
            Self::Url(detail) => ("URL parse error", shorten(detail)),
            Self::Connection(detail) => ("Connection failure error", shorten(detail)),
            Self::Timeout => ("Timeout error", "the download took too long".to_owned()),
            Self::Protocol(detail) => ("HTTP Exception error", shorten(detail)),
            Self::Response(detail) => ("HTTP Response error", shorten(detail)),
            Self::TooLong => ("Size error", format!("it exceeded {} bytes", wanted.kind.size_limit())),
            Self::Hash(found) => {
                let (expected, found) = (hex::encode(&wanted.hash), hex::encode(found));
                ("Hash mismatch", format!("expected {expected} but got {found}"))
            }
            Self::Decode(detail) => ("JSON decode error", shorten(detail)),
            Self::NoGateway => ("No ipfs_gateway", "none is set".to_owned()),
            Self::Gateways(failures) => {
                let each =
                    failures.iter().map(|(name, failure)| format!("[{name}] {}", failure.cause(wanted)));
                return format!(
                    "List of errors for each ipfs gateway: {}",
                    each.collect::<Vec<_>>().join(" ")
                );
            }
        };
        format!("{what} when fetching metadata from {}: {detail}.", wanted.url)
    }
}

pub fn shorten(text: &str) -> String {
    text.chars().filter(|letter| !letter.is_control()).take(LONGEST_DETAIL).collect()
}
