//! What the tests share.

pub mod links;
pub mod web;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use chainsink_cardano::off_chain::{LinkKind, Settings, Surroundings, Worker};
use chainsink_engine::Stop;
use chainsink_postgres::Target;
use chainsink_testkit::cardano::Block;
use chainsink_testkit::command::Invocation;
use links::{Link, NETWORK};
use web::{NAME, Web};

use crate::support::cardano::write_db;
use crate::support::scene::{self, Setup};

/// 2030-01-01, in seconds since 1970.
pub const NEW_YEAR: u64 = 1_893_456_000;

pub type Scene = scene::Scene<OffChain>;

pub struct OffChain {
    pub web: Web,
    config: PathBuf,
}

impl Setup for OffChain {
    type Height = u64;
}

impl Scene {
    pub fn new() -> Self {
        // As the program does, for the worker that runs in this process.
        #[allow(deprecated, reason = "the program uses this provider")]
        rustls::crypto::ring::default_provider().install_default().ok();
        Self::with(|chainsink| {
            let config = NETWORK.write_config(chainsink.home()).unwrap();
            // The Conway genesis would add its constitution to the links of each test, and only the ledger needs it.
            let text = std::fs::read_to_string(&config).unwrap().replace("ConwayGenesisFile", "Unused");
            std::fs::write(&config, text).unwrap();
            OffChain { web: Web::start(), config }
        })
    }

    /// Still without a source. Its IPFS gateway is the mock.
    pub fn sync(&self) -> Invocation {
        let sync = self.chainsink.command(["sync", "cardano"]).arg("--node-config").arg(&self.config);
        let sync = sync.args(["--without", "ledger"]);
        sync.database(&self.database).env("CHAINSINK_IPFS_GATEWAY", self.web.url("/ipfs"))
    }

    pub fn sync_files(&self, blocks: &[Block]) -> Invocation {
        self.sync().arg("--node-db").arg(self.files(blocks))
    }

    /// Writes an ImmutableDB, and returns its folder.
    pub fn files(&self, blocks: &[Block]) -> PathBuf {
        let db = self.folder();
        write_db(&db, NETWORK.security_parameter, blocks);
        db
    }

    /// Loads a block for each link, and downloads nothing.
    pub fn load(&self, links: &[Link]) {
        self.sync_files(&links::chain(links)).succeeds();
    }

    /// A clock that stands still, and a resolver that knows only the mock's name.
    pub fn surroundings(&self, seconds: u64) -> Surroundings {
        let address = self.web.address;
        Surroundings {
            clock: Arc::new(move || UNIX_EPOCH + Duration::from_secs(seconds)),
            resolver: Arc::new(move |name, _| {
                if name == NAME { Ok(vec![address]) } else { Err(ErrorKind::NotFound.into()) }
            }),
            ..Surroundings::default()
        }
    }

    /// Tries what is due, once.
    pub fn download_with(&self, settings: &Settings, surroundings: Surroundings) {
        let target = &Target::from_url(&self.database.url()).unwrap();
        let worker =
            Worker { kinds: LinkKind::ALL.to_vec(), settings, surroundings, target, namespace: "public" };
        worker.beside(&Stop::new(), || Ok(())).unwrap();
    }

    pub fn download_at(&self, seconds: u64) {
        self.download_with(&private_allowed(), self.surroundings(seconds));
    }

    /// Asserts that the pools' links, and then the anchors, have errors with these words, in the chain's order.
    #[track_caller]
    pub fn assert_errors(&self, expected: &[&str]) {
        let errors = self.query(
            "SELECT fetch_error FROM off_chain_pool_fetch_error ORDER BY pmr_id, id;
             SELECT fetch_error FROM off_chain_vote_fetch_error ORDER BY voting_anchor_id, id",
        );
        assert_eq!(errors.lines().count(), expected.len(), "{errors}");
        for (error, words) in errors.lines().zip(expected) {
            assert!(error.contains(words), "{words:?} is not in: {error}");
        }
    }
}

pub fn private_allowed() -> Settings {
    Settings { allow_private_urls: true, ..Settings::default() }
}

pub fn pool_document(ticker: &str) -> Vec<u8> {
    let document = serde_json::json!({"name": "N", "description": "D", "ticker": ticker, "homepage": "H"});
    document.to_string().into_bytes()
}

pub const BALLOT: &[u8] = br#"{"hashAlgorithm": "blake2b-256", "authors": [], "body": {"comment": "Aye"}}"#;
