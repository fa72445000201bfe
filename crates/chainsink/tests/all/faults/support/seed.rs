//! `seed`, from Teranode's files in any of their forms.

use std::fs;
use std::path::Path;

use chainsink_server::PrivateServer;
use chainsink_testkit::bitcoin::{Chain, Flavour, Framing, Record, SeedFormat, random_set};
use chainsink_testkit::command::{Chainsink, Invocation};
use tempfile::TempDir;

use super::bitcoin::OUTPUTS_IN_A_PIECE;
use super::plan::Phase;
use super::scenario::{Node, Pace, SMALL, Scenario};
use super::server::structure;
use super::session::Session;
use crate::support::chainsink;

const HEIGHT: u32 = 120;
const OLD_OUTPUTS: u64 = 30_000;
/// The last build sees more than these, whichever others run beside it.
const MOST_INDEXES: u64 = 4;
const TABLES: [&str; 6] = ["blocks", "state", "transactions", "inputs", "outputs", "block_ids"];

pub struct Seed {
    hash: String,
    /// What a reader is to see, if it sees anything.
    counts: String,
    folder: TempDir,
    blockstore: TempDir,
}

impl Seed {
    pub fn new(seed: u64) -> Self {
        let [folder, blockstore] = [(); 2].map(|()| TempDir::with_prefix("chainsink-test-").unwrap());
        let chain = Chain::new(seed, Flavour::Bsv, HEIGHT, 10);
        let mut records: Vec<Record> = chain.ledger().records().cloned().collect();
        records.extend(random_set(seed, Flavour::Bsv, OLD_OUTPUTS, HEIGHT));
        let framing = if seed & 2 == 0 { Framing::Current } else { Framing::Old };
        let format = SeedFormat { framing, with_coinbases: seed & 1 == 0, with_genesis: seed & 4 == 0 };
        let hash = format.write(folder.path(), &chain.blocks, &records).unwrap().hash.to_string();
        let outputs: usize = records.iter().map(|record| record.outputs.len()).sum();
        Self { hash, counts: format!("{0}|{0}|{outputs}", records.len()), folder, blockstore }
    }

    fn seed(&self, chainsink: &Chainsink, blockstore: &Path) -> Invocation {
        let seed = chainsink.command(["seed", "-hash", &self.hash]).arg("-inputDir").arg(self.folder.path());
        seed.env("blockstore", format!("file://{}", blockstore.display()))
    }
}

/// Rows without their wall-clock times, and all that is defined beside them.
fn contents(server: &PrivateServer, database: &str) -> String {
    let digests = TABLES.map(|table| {
        format!(
            "SELECT '{table}', count(*), sum(hashtextextended(
                 (to_jsonb(t) - '{{inserted_at,updated_at,persisted_at}}'::text[])::text, 0)) FROM {table} t"
        )
    });
    let others = "SELECT sequencename, last_value FROM pg_sequences ORDER BY 1;
                  SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|gate$)' ORDER BY 1";
    Session::new(server, database).query(&format!("{}; {others}", digests.join(";")))
        + &structure(server, database)
}

impl Scenario for Seed {
    fn database(&self) -> &str {
        "teranode"
    }

    fn phases(&self) -> &'static [Phase] {
        &[Phase::Importing, Phase::Indexing]
    }

    fn pace(&self, phase: Phase) -> Pace {
        match phase {
            Phase::Indexing => Pace { step: 0..=1, most: MOST_INDEXES },
            _ => Pace { step: 3..=8, most: OLD_OUTPUTS / OUTPUTS_IN_A_PIECE },
        }
    }

    fn command(&self, chainsink: &Chainsink) -> Invocation {
        self.seed(chainsink, self.blockstore.path()).args(SMALL)
    }

    fn node(&mut self) -> Option<&mut dyn Node> {
        None
    }

    fn readers_query(&self) -> String {
        "SELECT (SELECT count(*) FROM transactions), (SELECT count(*) FROM block_ids), (SELECT count(*) FROM outputs)"
            .to_owned()
    }

    fn assert_seen_whole(&self, answers: &[String]) {
        assert_eq!(answers.last(), Some(&self.counts));
        let partial = answers.iter().find(|&answer| answer != "0|0|0" && *answer != self.counts);
        assert_eq!(partial, None, "a reader saw part of the set");
    }

    fn assert_ended_well(&self, server: &PrivateServer) {
        let chainsink = chainsink();
        let mut admin = Session::new(server, "postgres");
        admin.query("CREATE DATABASE straight");
        self.seed(&chainsink, chainsink.home()).option("--database", server.url("straight")).succeeds();
        assert_eq!(contents(server, self.database()), contents(server, "straight"));
        admin.query("DROP DATABASE straight WITH (FORCE)");
        let marker = fs::read_to_string(self.blockstore.path().join("lastProcessed.dat")).unwrap();
        assert_eq!(marker, format!("DAT-1.0 {HEIGHT}\n"));
    }
}
