//! What the tests share.

pub mod expected;
pub mod gate;

use std::fs;
use std::path::{Path, PathBuf};

use bitcoin::hashes::Hash;
use bitcoin::{Block, TxOut, Txid};
use chainsink_testkit::bitcoin::{Chain, Flavour, Record, SeedFiles, SeedFormat, write_sidecar};
use chainsink_testkit::command::{Chainsink, Invocation};
use chainsink_testkit::postgres::TestDatabase;

use crate::support::chainsink;

pub const TERANODE_TABLES: &str = include_str!("teranode.sql");

/// An export, in the folder in which the binary runs.
pub struct Export {
    pub chainsink: Chainsink,
    pub blocks: Vec<Block>,
    pub records: Vec<Record>,
    pub format: SeedFormat,
    pub files: SeedFiles,
}

impl Export {
    /// A chain with payments, so that some of its coinbases are spent.
    pub fn small() -> Self {
        Self::of_chain(&chain(120), SeedFormat::default())
    }

    pub fn of_chain(chain: &Chain, format: SeedFormat) -> Self {
        Self::new(chain.blocks.clone(), chain.ledger().records().cloned().collect(), format)
    }

    pub fn of_records(records: impl IntoIterator<Item = Record>) -> Self {
        Self::new(chain(20).blocks, records.into_iter().collect(), SeedFormat::default())
    }

    pub fn new(blocks: Vec<Block>, records: Vec<Record>, format: SeedFormat) -> Self {
        let chainsink = chainsink();
        let files = format.write(chainsink.home(), &blocks, &records).unwrap();
        Self { chainsink, blocks, records, format, files }
    }

    /// With no store named.
    pub fn seed(&self) -> Invocation {
        self.chainsink.command(["seed", "-inputDir", ".", "-hash", &self.files.hash.to_string()])
    }

    /// With both stores in one database, and a blockstore.
    pub fn seed_into(&self, database: &TestDatabase) -> Invocation {
        self.seed().database(database).env("blockstore", "file://./blockstore")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.chainsink.home().join(name)
    }

    pub fn marker(&self) -> PathBuf {
        self.path("blockstore/lastProcessed.dat")
    }

    #[track_caller]
    pub fn assert_seeded(&self, database: &TestDatabase) {
        expected::assert_blocks(self, database);
        expected::assert_utxos(self, database);
        expected::assert_state(self, database);
        assert_eq!(own_schemas(database), "");
    }

    #[track_caller]
    pub fn assert_left_nothing(&self, database: &TestDatabase) {
        assert_eq!((own_schemas(database), structure(database)), Default::default());
        assert!(!self.path("blockstore").exists());
    }
}

pub fn chain(height: u32) -> Chain {
    Chain::new(4, Flavour::Bsv, height, 6)
}

/// Its txid is `number` throughout.
pub fn record(number: u8, outputs: impl IntoIterator<Item = (u32, TxOut)>) -> Record {
    let txid = Txid::from_byte_array([number; 32]);
    Record { txid, height: 7, coinbase: false, outputs: outputs.into_iter().collect() }
}

/// Changes a file, and leaves its sidecar as it was.
pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Changes a file as if it had been exported so.
pub fn edit_and_sign(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    edit(path, change);
    write_sidecar(path).unwrap();
}

/// Puts a zstd file in the plain one's place, and returns its path.
pub fn compress(path: &Path) -> PathBuf {
    let packed = path.with_added_extension("zst");
    fs::write(&packed, zstd::encode_all(fs::File::open(path).unwrap(), 1).unwrap()).unwrap();
    fs::remove_file(path).unwrap();
    packed
}

pub fn own_schemas(database: &TestDatabase) -> String {
    database.query("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'chainsink%'")
}

/// All that defines the tables in `public`, apart from the order of their columns.
pub fn structure(database: &TestDatabase) -> String {
    database.query(
        "SELECT concat_ws(' ', relname, relkind, relpersistence, reloptions) FROM pg_class
             WHERE relnamespace = 'public'::regnamespace
         UNION ALL SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attnotnull,
                 nullif(attstattarget, -1), pg_get_expr(adbin, adrelid), pg_get_serial_sequence(relname::text, attname::text))
             FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
             LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
             WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0
         UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
         UNION ALL SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint
             WHERE connamespace = 'public'::regnamespace
         ORDER BY 1",
    )
}
