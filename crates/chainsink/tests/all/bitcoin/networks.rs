//! Blocks, snapshots and databases of another network are told apart.

use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{Chain, DumpFormat, Flavour, MAINNET_MAGIC, SeedFormat};
use chainsink_testkit::command::{assert_same, digests};

use super::support::scene::Scene;
use super::support::{PAYMENTS, sample};

const FORK: u32 = 110;

/// A network that has this chain's block at the fork, and a chain that has another.
fn split(chain: &Chain) -> (Scene, Chain) {
    let hash = chain.blocks[FORK as usize].block_hash();
    let description = format!("like = \"bsv-regtest\"\nfork_height = {FORK}\nfork_hash = \"{hash}\"");
    (Scene::on_custom(chain.flavour, &description), chain.fork_at(FORK - 1, 0).grown(20, PAYMENTS))
}

#[test]
fn the_other_side_of_the_fork_block_is_refused_from_files_and_from_a_node() {
    let chain = sample(Flavour::Bsv);
    let (scene, other) = split(&chain);
    let cause = format!("block {FORK} is {}", other.blocks[FORK as usize].block_hash());
    scene.load(&other.blocks).is_refused(&cause, "--network");
    scene.once(&MockNode::new(Program::SvNode, &other.blocks)).is_refused(&cause, "--network");
    assert_eq!(scene.height(), None, "it is known before anything is loaded");

    let node = MockNode::new(Program::SvNode, chain.up_to(FORK - 1));
    let running = scene.follow(&node);
    node.switch_to(&other.blocks);
    running.wait().refusal(&cause, "--network");
    assert_eq!(scene.height(), Some(FORK - 1));

    scene.load(&chain.blocks).succeeds();
    scene.assert_holds(&chain.blocks);
}

#[test]
fn a_snapshot_from_the_other_side_of_the_fork_block_is_refused_by_its_nodes_chain() {
    let (scene, other) = split(&sample(Flavour::Bsv));
    let set =
        SeedFormat::default().write(&scene.folder(), &other.blocks, other.ledger().records()).unwrap().set;
    let node = MockNode::new(Program::SvNode, &other.blocks);
    scene.once(&node).arg("--snapshot").arg(set).is_refused(&format!("block {FORK} is"), "--network");
    assert_eq!(scene.height(), None, "a snapshot takes hours, so the node is checked first");
}

#[test]
fn every_public_network_refuses_regtests_files_and_node() {
    let (chain, mut scene) = (Chain::new(1, Flavour::Btc, 3, 0), Scene::new(Flavour::Btc));
    let (folder, node) = (scene.block_files(&chain.blocks), MockNode::new(Program::Core, &chain.blocks));
    for network in [
        "btc",
        "btc-testnet3",
        "btc-testnet4",
        "btc-signet",
        "bsv",
        "bsv-testnet",
        "bsv-stn",
        "bsv-teratestnet",
    ] {
        scene.setup.network = network.to_owned();
        scene.load_folder(&folder).is_refused(&format!("not of {network}"), "--network");
        scene.once(&node).is_refused(&format!("not on the chain of {network}"), "--network btc-regtest");
    }
    scene.setup.network = "btc-regtest".to_owned();
    scene.load_folder(&folder).succeeds();
}

#[test]
fn a_snapshot_of_another_network_is_refused() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let dump = DumpFormat::Core28.encode(MAINNET_MAGIC, chain.tip(), chain.ledger().records());
    scene.load_snapshot(&scene.file("utxo.dat", dump)).is_refused("btc-regtest", "--network");
    assert_eq!(scene.height(), None);
}

#[test]
fn a_database_of_btc_is_not_continued_as_bsv() {
    let chain = sample(Flavour::Btc);
    let scene = Scene::holding(&chain).naming("bsv-regtest");
    let before = digests(&scene.database);
    scene.load(&chain.blocks).is_refused("holds btc-regtest", "chainsink reset");
    assert_same(&digests(&scene.database), &before);
}

#[test]
fn an_unknown_name_or_a_faulty_network_file_is_refused() {
    let scene = Scene::new(Flavour::Btc).naming("dogecoin");
    scene.load_folder(&scene.folder()).is_refused("dogecoin", "bsv-regtest");
    for (line, cause) in
        [("magik = 1", "magik"), ("genesis = \"00\"", "genesis"), ("fork_height = 5", "fork_hash")]
    {
        let scene = Scene::on_custom(Flavour::Btc, &format!("like = \"btc-regtest\"\n{line}"));
        scene.load_folder(&scene.folder()).is_refused(cause, "like = ");
    }
}
