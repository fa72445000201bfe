//! Hive's binary and JSON forms, and its block log.

use std::fs;
use std::sync::LazyLock;

use chainsink_engine::{Chain as _, Detail, RawBlocks};
use chainsink_hive::protocol::asset::Form;
use chainsink_hive::protocol::{Document, OPERATION, Packer, Renderer, block};
use chainsink_hive::source::{BlockLog, LogHistory};
use chainsink_hive::{Genesis, Hive, Network, Profile};
use chainsink_testkit::hive::{self, Applied, Chain};

use crate::support::fuzz;
use crate::support::nowhere::Nowhere;

static SAMPLE: LazyLock<Chain> = LazyLock::new(|| Chain::new(1, 40, 10));

fn without_virtual_ops(genesis: Genesis) -> anyhow::Result<Hive> {
    Hive::new(genesis, Profile { no_virtual_ops: true, ..Profile::default() })
}

/// A few of each kind.
fn operations() -> Vec<&'static Applied> {
    let mut all: Vec<_> = SAMPLE.blocks.iter().flat_map(|block| &block.operations).collect();
    all.sort_by_key(|operation| operation.kind);
    all.chunk_by(|a, b| a.kind == b.kind).flat_map(|kind| kind.iter().take(3)).copied().collect()
}

#[test]
fn binary_operations() {
    fuzz(
        "hive-operations",
        2000,
        operations().iter().map(|each| each.binary.clone()).collect(),
        |bytes, _| {
            let mut renderer = Renderer::new(Network::Mainnet);
            renderer.render(&OPERATION, bytes)?;
            serde_json::from_str::<serde_json::Value>(&renderer.json).expect("what is stored is JSON");
            Ok(())
        },
    );
}

#[test]
fn operations_in_json() {
    fuzz(
        "hive-json-operations",
        2000,
        operations().iter().map(|each| each.json().to_vec()).collect(),
        |bytes, _| {
            let document = Document::parse(bytes.to_vec())?;
            Packer { form: Form::Nai, out: &mut Vec::new() }.pack(&OPERATION, document.root())
        },
    );
}

#[test]
fn blocks_in_both_forms() {
    let chain = without_virtual_ops(Genesis::MAINNET).unwrap();
    fuzz(
        "hive-blocks",
        200,
        SAMPLE.blocks.iter().map(|block| block.bytes.clone()).collect(),
        move |bytes, _| {
            let mut raw = RawBlocks::default();
            // As the sources hand a block over: after its length.
            raw.push(&[&(bytes.len() as u32).to_le_bytes(), bytes].concat());
            chain.decode(&raw, Detail::Full, &mut Vec::new())
        },
    );
    fuzz(
        "hive-json-blocks",
        200,
        SAMPLE.blocks.iter().map(|block| block.json.clone()).collect(),
        |bytes, _| block::pack(Document::parse(bytes.to_vec())?.root(), &mut Vec::new()),
    );
}

#[test]
fn block_logs() {
    let folder = tempfile::tempdir().unwrap();
    let sound = [false, true].map(|compressed| {
        let log = hive::BlockLog { compressed, ..Default::default() };
        log.write(folder.path(), SAMPLE.blocks[..4].iter().cloned()).unwrap();
        fs::read(folder.path().join("block_log")).unwrap()
    });
    fuzz("hive-block-log", 100, sound.into(), |_, path| {
        let log = BlockLog::open(path, None)?;
        let chain = without_virtual_ops(log.genesis.unwrap_or(Genesis::MAINNET))?;
        Nowhere::without(chain.schema(), &[]).load(&chain, &LogHistory::new(log, None))
    });
}
