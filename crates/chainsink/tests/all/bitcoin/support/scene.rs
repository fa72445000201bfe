//! A scene with a Bitcoin network.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bitcoin::{Block, Network};
use chainsink_testkit::bitcoin::node::MockNode;
use chainsink_testkit::bitcoin::{
    BlockFiles, Chain, DumpFormat, Flavour, Ledger, MAINNET_MAGIC, REGTEST_MAGIC, set_hashes,
};
use chainsink_testkit::command::{Invocation, Running};

use super::reference::Reference;
use crate::support::scene::{self, Setup};

pub type Scene = scene::Scene<Bitcoin>;

pub struct Bitcoin {
    pub reference: Reference,
    /// What `--network` is given.
    pub network: String,
}

impl Setup for Bitcoin {
    type Height = u32;
}

impl Scene {
    /// An empty database for a regtest chain.
    pub fn new(flavour: Flavour) -> Self {
        let reference = Reference { flavour, network: Network::Regtest };
        Self::with(|_| Bitcoin { reference, network: flavour.network().to_owned() })
    }

    pub fn on_mainnet(flavour: Flavour) -> Self {
        let network = if flavour == Flavour::Btc { "btc" } else { "bsv" }.to_owned();
        Self::with(|_| Bitcoin { network, reference: Reference { flavour, network: Network::Bitcoin } })
    }

    /// With a network file of this text.
    pub fn on_custom(flavour: Flavour, description: &str) -> Self {
        let scene = Self::new(flavour);
        let file = scene.file("custom.toml", description);
        scene.naming(&file.to_string_lossy())
    }

    /// The same scene, with another value for `--network`.
    pub fn naming(mut self, network: &str) -> Self {
        self.setup.network = network.to_owned();
        self
    }

    /// After a finished load of the chain from files.
    #[track_caller]
    pub fn holding(chain: &Chain) -> Self {
        let scene = Self::new(chain.flavour);
        scene.load(&chain.blocks).succeeds();
        scene
    }

    /// Still without a source.
    pub fn sync(&self) -> Invocation {
        self.command(&["sync", "bitcoin", "--network", &self.network])
    }

    pub fn load(&self, blocks: &[Block]) -> Invocation {
        self.load_folder(&self.block_files(blocks))
    }

    pub fn load_folder(&self, folder: &Path) -> Invocation {
        self.sync().arg("--blocks-dir").arg(folder)
    }

    pub fn load_snapshot(&self, file: &Path) -> Invocation {
        self.sync().arg("--snapshot").arg(file)
    }

    pub fn once(&self, node: &MockNode) -> Invocation {
        self.sync().args(node.password_flags()).arg("--once")
    }

    /// Returns when the database is indexed and at the node's tip.
    #[track_caller]
    pub fn follow(&self, node: &MockNode) -> Running {
        let mut running = self.sync().args(node.password_flags()).spawn();
        self.await_tip(&mut running, node.tip());
        running
    }

    #[track_caller]
    pub fn await_tip(&self, running: &mut Running, hash: impl ToString) {
        let query =
            "SELECT encode(hash, 'hex') FROM block WHERE (SELECT stage FROM chainsink.state) = 'ready'
                     ORDER BY height DESC LIMIT 1";
        self.await_answer(running, query, hash);
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes a tidy blocks folder.
    pub fn block_files(&self, blocks: &[Block]) -> PathBuf {
        self.untidy_files(None, |files| files.append(blocks))
    }

    pub fn untidy_files(
        &self,
        key: Option<[u8; 8]>,
        write: impl FnOnce(&mut BlockFiles) -> std::io::Result<()>,
    ) -> PathBuf {
        let folder = self.folder();
        let mut files = BlockFiles::create(&folder, key).unwrap();
        files.magic = if self.reference.network == Network::Bitcoin { MAINNET_MAGIC } else { REGTEST_MAGIC };
        write(&mut files).unwrap();
        folder
    }

    /// Writes what `dumptxoutset` gives at that height.
    pub fn dump(&self, format: DumpFormat, chain: &Chain, height: u32) -> PathBuf {
        let base = chain.blocks[height as usize].block_hash();
        self.file("utxo.dat", format.encode(REGTEST_MAGIC, base, chain.ledger_at(height).records()))
    }

    /// What `verify` says of the UTXO set. Panics if it finds a fault.
    #[track_caller]
    pub fn figures(&self) -> BTreeMap<String, String> {
        let report = self.command(&["verify", "--connections", "1"]).succeeds().stdout;
        let figure = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, value] => Some((name.to_owned(), value.to_owned())),
            _ => None,
        };
        report.lines().filter_map(figure).collect()
    }

    /// The height of the last block, if there are tables and they hold one.
    pub fn height(&self) -> Option<u32> {
        self.database.try_query("SELECT max(height) FROM block").ok()?.parse().ok()
    }

    /// The rows and the UTXO set of exactly these blocks, which start at genesis.
    #[track_caller]
    pub fn assert_holds(&self, blocks: &[Block]) {
        let flavour = self.reference.flavour;
        self.reference.assert_history(&self.database, &Ledger::of(flavour, &[]), 0, blocks);
        self.assert_unspent(&Ledger::of(flavour, blocks));
    }

    /// In the views, and by `verify`'s totals and hashes.
    #[track_caller]
    pub fn assert_unspent(&self, ledger: &Ledger) {
        self.reference.assert_unspent(&self.database, ledger);
        let found = self.figures();
        for (name, expected) in set_hashes::figures(ledger.records()) {
            assert_eq!(found.get(name), Some(&expected), "{name}");
        }
    }
}
