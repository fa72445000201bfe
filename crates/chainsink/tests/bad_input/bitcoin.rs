//! Bitcoin's transactions, scripts, block files and snapshots, Teranode's files, and a network's description.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use bitcoin::consensus::serialize;
use chainsink_bitcoin::network::Network;
use chainsink_bitcoin::snapshot::{Checksum, Snapshot, SnapshotImport};
use chainsink_bitcoin::tx::Tx;
use chainsink_bitcoin::wire::Reader;
use chainsink_bitcoin::{Bitcoin, source};
use chainsink_engine::Chain as _;
use chainsink_teranode::{BlocksImport, Headers, UtxosImport};
use chainsink_testkit::bitcoin::{
    BlockFiles, Chain, DumpFormat, Flavour, Framing, REGTEST_MAGIC, SeedFormat, forge,
};

use crate::support::nowhere::{Nowhere, import, with_resources};
use crate::support::{fuzz, overwrite};

static SAMPLE: LazyLock<Chain> = LazyLock::new(|| Chain::new(1, Flavour::Btc, 108, 8));

fn regtest() -> Network {
    Network::named("btc-regtest").unwrap()
}

fn load(folder: &Path) -> Result<()> {
    let files =
        with_resources(|run| source::BlockFiles::open(folder, &regtest(), None, run.budget, run.stop))?;
    let chain = Bitcoin::new(regtest());
    Nowhere::without(chain.schema(), &[]).load(&chain, &files)
}

fn payments() -> impl Iterator<Item = &'static bitcoin::Transaction> {
    SAMPLE.blocks[100..].iter().flat_map(|block| &block.txdata)
}

#[test]
fn transactions() {
    fuzz("bitcoin-transactions", 1000, payments().map(serialize).collect(), |bytes, _| {
        let tx = Tx::read(&mut Reader(bytes))?;
        assert_eq!(
            (tx.inputs().count() as u64, tx.outputs().count() as u64),
            (tx.input_count, tx.output_count)
        );
        tx.inputs().filter_map(|input| input.witness).for_each(|witness| {
            assert_eq!(witness.items().count() as u64, witness.count);
        });
        Ok(())
    });
}

/// In a block whose merkle root holds, as an output's script and as the miner's tag.
#[test]
fn scripts() {
    let outputs = payments().flat_map(|tx| &tx.output).step_by(4);
    fuzz(
        "bitcoin-scripts",
        100,
        outputs.map(|output| output.script_pubkey.to_bytes()).collect(),
        |bytes, _| {
            let mut coinbase = forge::coinbase(1, b"", vec![forge::output(1, bytes)]);
            coinbase.input[0].script_sig = bytes.to_vec().into();
            let (folder, genesis) = (tempfile::tempdir()?, forge::genesis());
            BlockFiles::create(folder.path(), None)?
                .append([&genesis, &forge::block(&genesis.header, vec![coinbase])])?;
            load(folder.path())
        },
    );
}

#[test]
fn block_files() {
    let folder = tempfile::tempdir().unwrap();
    let blocks = SAMPLE.blocks[..4].iter().chain(&SAMPLE.blocks[107..]);
    BlockFiles::create(folder.path(), None).unwrap().append(blocks).unwrap();
    let path = folder.path().join("blk00000.dat");
    let sound = fs::read(&path).unwrap();
    let first_four = SAMPLE.blocks[..4].iter().map(|block| 8 + block.total_size()).sum();
    fuzz("bitcoin-block-files", 100, vec![sound[..first_four].to_vec(), sound], move |bytes, _| {
        overwrite(&path, bytes)?;
        load(folder.path())
    });
}

#[test]
fn cores_snapshots() {
    let ledger = SAMPLE.ledger();
    let mut sound = Vec::from(
        DumpFormat::ALL.map(|format| format.encode(REGTEST_MAGIC, SAMPLE.tip(), ledger.records().take(25))),
    );
    sound.push(zstd::encode_all(&sound[2][..], 0).unwrap());
    fuzz("bitcoin-dumptxoutset", 100, sound, |_, path| {
        import(&with_resources(|run| {
            SnapshotImport::open(path, &regtest(), run.budget, |_| Default::default())
        })?)
    });
}

#[test]
fn teranodes_files() {
    let (chain, folder) = (Chain::new(1, Flavour::Bsv, 6, 0), tempfile::tempdir().unwrap());
    let old = SeedFormat { framing: Framing::Old, with_coinbases: false, with_genesis: false };
    let (headers, sets) = [SeedFormat::default(), old]
        .map(|format| {
            let files = format.write(folder.path(), &chain.blocks, chain.ledger().records()).unwrap();
            (fs::read(files.headers).unwrap(), fs::read(files.set).unwrap())
        })
        .into_iter()
        .unzip();
    fuzz("teranode-headers", 100, headers, |_, path| {
        import(&BlocksImport::new(&with_resources(|run| {
            Headers::check(path, Checksum::Skip, Some("regtest"), run)
        })?))
    });
    fuzz("teranode-sets", 100, sets, |_, path| {
        import(&UtxosImport::new(&Snapshot::open(path, Checksum::Skip, 8 << 20)?, None, 288))
    });
}

#[test]
fn networks() {
    let sound = format!(
        "like = 'btc-regtest'\nname = 'mine'\nmagic = 'fabfb5da'\ncheck_work = false\np2pkh_prefix = 5\n\
         bech32_prefix = 'my'\ngenesis_upgrade = 7\nfork_height = 9\nfork_hash = '{}'\ngenesis_block = '{}'\n",
        SAMPLE.tip(),
        hex::encode(serialize(&forge::genesis()))
    );
    fuzz("bitcoin-network.toml", 200, vec![sound.into()], |_, path| {
        Network::named(path.to_str().unwrap()).map(drop)
    });
}
