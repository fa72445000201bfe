//! What the tests share.

pub mod links;
pub mod web;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use chainsink_engine::Stop;
use chainsink_off_chain::{Kind, Settings, Surroundings, Worker};
use chainsink_postgres::Target;
use chainsink_testkit::cardano::{Block, ImmutableWriter};
use chainsink_testkit::command::{Chainsink, Invocation, Running};
use chainsink_testkit::postgres::TestDatabase;
use links::{Link, NETWORK};
use web::{NAME, Web};

/// 2030-01-01, in seconds since 1970.
pub const NEW_YEAR: u64 = 1_893_456_000;

pub struct Scene {
    pub chainsink: Chainsink,
    pub database: TestDatabase,
    pub web: Web,
    config: PathBuf,
}

impl Scene {
    pub fn new() -> Self {
        // As the program does, for the worker that runs in this process.
        #[allow(deprecated, reason = "the program uses this provider")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let chainsink = Chainsink::new(env!("CARGO_BIN_EXE_chainsink"));
        let config = NETWORK.write_config(chainsink.home()).unwrap();
        // The Conway genesis would add its constitution to the links of each test, and only the ledger needs it.
        std::fs::write(
            &config,
            std::fs::read_to_string(&config).unwrap().replace("ConwayGenesisFile", "Unused"),
        )
        .unwrap();
        Self { chainsink, database: TestDatabase::new(), web: Web::start(), config }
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
        let db = tempfile::tempdir_in(self.chainsink.home()).unwrap().keep();
        let mut writer = ImmutableWriter::create(&db, NETWORK.security_parameter).unwrap();
        blocks.iter().for_each(|block| writer.append(block).unwrap());
        writer.finish().unwrap();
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
            Worker { kinds: Kind::ALL.to_vec(), settings, surroundings, target, namespace: "public" };
        worker.beside(&Stop::new(), || Ok(())).unwrap();
    }

    pub fn download_at(&self, seconds: u64) {
        self.download_with(&private_allowed(), self.surroundings(seconds));
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.database.query(sql)
    }

    #[track_caller]
    pub fn await_answer(&self, running: &mut Running, query: &str, answer: &str) {
        running.wait_until(&format!("`{query}` gives {answer}"), |_| {
            // Each look starts a psql, which would otherwise take a core.
            std::thread::sleep(Duration::from_millis(40));
            self.database.try_query(query).is_ok_and(|given| given == answer)
        });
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
