//! Cardano's blocks, addresses, chunks and configs.

use std::fs;
use std::sync::LazyLock;

use anyhow::Context;
use chainsink_cardano::Cardano;
use chainsink_cardano::block::{self, Address, AddressForm, body_matches_header};
use chainsink_cardano::config::Genesis;
use chainsink_cardano::source::ImmutableDb;
use chainsink_engine::{Chain as _, Detail, History, Located, RawBlocks, Stop};
use chainsink_testkit::cardano::{Block, Chain, ChainSpec, Era, ImmutableWriter, Network, Start};

use crate::support::nowhere::{Nowhere, Only};
use crate::support::{fuzz, overwrite};

/// All eras, and every kind of transaction.
pub static SAMPLE: LazyLock<(Network, Vec<Block>)> = LazyLock::new(|| {
    let chain = Chain::new(&ChainSpec::new(7, 1_500));
    (chain.network().clone(), chain.collect())
});

pub fn genesis_of(network: &Network) -> Genesis {
    Genesis::read(&network.write_config(tempfile::tempdir().unwrap().path()).unwrap()).unwrap()
}

fn decode(bytes: &[u8]) -> anyhow::Result<Vec<block::Block<'_>>> {
    let mut blocks = Vec::new();
    block::Block::decode_all([bytes].into_iter(), 100, Detail::Full.into(), &mut blocks).map(|()| blocks)
}

#[test]
fn blocks() {
    fuzz("cardano-blocks", 1000, SAMPLE.1.iter().map(|block| block.bytes.clone()).collect(), |bytes, _| {
        body_matches_header(bytes);
        decode(bytes).map(drop)
    });
}

/// Each block is made the first of a chain, which works without the groups that need earlier outputs.
#[test]
fn blocks_as_rows() {
    let genesis = genesis_of(&Network { first_epochs: Era::ALL.map(|_| 0), ..Network::devnet(Vec::new()) });
    let as_first = |pair: &[Block]| {
        let (mut bytes, txs) = (pair[1].bytes.clone(), decode(&pair[1].bytes).unwrap().remove(0).txs);
        let at = bytes.windows(32).position(|hash| hash == pair[0].hash)?;
        bytes[at..at + 32].copy_from_slice(&genesis.byron.hash);
        let needs_earlier = |tx: &block::Tx<'_>| {
            !tx.votes.is_empty() || tx.proposals.iter().any(|proposal| proposal.previous.is_some())
        };
        (!txs.is_empty() && !txs.iter().any(needs_earlier)).then_some(bytes)
    };
    let sound = SAMPLE.1.windows(2).filter_map(as_first).step_by(5).collect();
    let chain = Cardano::new(genesis);
    let store = Nowhere::without(chain.schema(), &["utxo", "ledger"]);
    fuzz("cardano-rows", 100, sound, move |bytes, _| store.load(&chain, &Only(Some(bytes.to_vec()))));
}

#[test]
fn addresses() {
    let shelley = (0..8).map(|kind| [&[kind << 4 | 1][..], &[7; 28], &[0x81, 2, 3, 4], &[9; 24]].concat());
    let byron = genesis_of(&SAMPLE.0).byron.balances.into_iter().map(|(address, _)| address);
    fuzz("cardano-addresses", 1000, shelley.chain(byron.step_by(8)).collect(), |bytes, _| {
        Address::parse(bytes, AddressForm::Both).map(drop).context("it is no address")
    });
}

#[test]
fn chunks_and_their_indexes() {
    for name in ["00000.chunk", "00000.secondary", "00001.chunk", "00001.secondary"] {
        let ((network, blocks), folder) = (&*SAMPLE, tempfile::tempdir().unwrap());
        let mut writer = ImmutableWriter::create(folder.path(), network.security_parameter).unwrap();
        let first_two = blocks.iter().take_while(|block| block.slot < network.first_slot(2));
        first_two.for_each(|block| writer.append(block).unwrap());
        writer.finish().unwrap();
        let (genesis, path) = (genesis_of(network), folder.path().join("immutable").join(name));
        fuzz(&format!("cardano-{name}"), 100, vec![fs::read(&path).unwrap()], move |bytes, _| {
            overwrite(&path, bytes)?;
            if let Located::Found { mut source, .. } =
                ImmutableDb::open(folder.path(), &genesis)?.after(None)?
            {
                source.read(&mut RawBlocks::default(), 1 << 20, &Stop::new())?;
            }
            Ok(())
        });
    }
}

#[test]
fn configs_and_genesis_files() {
    let devnet = Chain::new(&ChainSpec { start: Start::Devnet, ..ChainSpec::new(7, 10) });
    let (devnet, first) = (devnet.network().clone(), { devnet }.next().map(|block| block.bytes));
    for name in ["config", "byron-genesis", "shelley-genesis", "alonzo-genesis", "conway-genesis"] {
        let folder = tempfile::tempdir().unwrap();
        let (network, first) =
            if name == "byron-genesis" { (&SAMPLE.0, None) } else { (&devnet, first.clone()) };
        let (config, path) =
            (network.write_config(folder.path()).unwrap(), folder.path().join(format!("{name}.json")));
        fs::write(&config, fs::read_to_string(&config).unwrap().replace("GenesisHash", "Unchecked")).unwrap();
        fuzz(&format!("cardano-{name}"), 20, vec![fs::read(&path).unwrap()], move |bytes, _| {
            let _kept = &folder;
            overwrite(&path, bytes)?;
            let chain = Cardano::new(Genesis::read(&config)?);
            Nowhere::without(chain.schema(), &[]).load(&chain, &Only(first.clone()))
        });
    }
}
