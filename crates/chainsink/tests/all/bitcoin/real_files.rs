//! Files that real nodes wrote give the counts, totals and hashes that are recorded with them.

use std::fs;
use std::path::Path;

use bitcoin::Block;
use bitcoin::consensus::deserialize;
use chainsink_bitcoin::{hash, header::Header, network::Network};
use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{Flavour, read_block_file};

use super::support::scene::Scene;
use super::support::{header_only, litecoind, shared};

/// The tip's height and hash; transactions, inputs and outputs; unspent outputs, their transactions and sum.
fn summary(scene: &Scene) -> String {
    scene.database.query(
        "SELECT concat_ws(' ', height, encode(hash, 'hex'), (SELECT count(*) FROM tx), (SELECT count(*) FROM input),
             (SELECT count(*) FROM output), (SELECT concat_ws(' ', count(*), count(DISTINCT txid), sum(value)) FROM utxo))
         FROM block ORDER BY height DESC LIMIT 1",
    )
}

fn blocks_of(folder: &Path, files: &[&str]) -> Vec<Block> {
    files.iter().flat_map(|file| read_block_file(&folder.join(file)).unwrap()).collect()
}

#[test]
fn mainnets_first_600_blocks_load_plain_and_from_cores_folder_as_btc_and_as_bsv() {
    let Some((plain, of_core)) = shared("mainnet-0-599").zip(shared("core-blocksdir-mainnet")) else {
        return;
    };
    let blocks = blocks_of(&plain, &["blk00000.dat", "blk00001.dat"]);
    for (flavour, folder) in [(Flavour::Bsv, plain), (Flavour::Btc, of_core)] {
        let scene = Scene::on_mainnet(flavour);
        scene.load_folder(&folder).succeeds();
        assert_eq!(
            summary(&scene),
            "599 0000000042844571bc6bce8e1c0fbec99466971eaff89fef8c0d123582181d4d 616 625 627 601 599 2995000000000"
        );
        assert_eq!(
            scene.figures()["hash_serialized_3"],
            "6b1d7ce40dba4aac9c4d4342c1482f516885b50a6c60c814d82eefc73c9ad8a6"
        );
        scene.assert_holds(&blocks);
    }
}

#[test]
fn cores_regtest_folder_loads_with_its_witnesses() {
    let Some(folder) = shared("core-blocksdir-regtest") else { return };
    let scene = Scene::new(Flavour::Btc);
    scene.load_folder(&folder).succeeds();
    assert_eq!(
        summary(&scene),
        "206 3de082158b117acd088306c395d09771bb7cbf0b7355796c1b1e0bd748ef9bed 232 233 463 230 211 887500000000"
    );
    assert_eq!(
        scene.database.query("SELECT count(DISTINCT tx_id) FROM input WHERE witness IS NOT NULL"),
        "231"
    );
    assert_eq!(scene.database.query("SELECT count(*) FROM output WHERE script_type = 'p2tr'"), "2");
}

#[test]
fn three_bsv_regtest_chains_replace_each_other() {
    let Some(folder) = shared("bsv-regtest-reorg") else { return };
    let scene = Scene::new(Flavour::Bsv);
    for (file, expected) in [
        (
            "blockchain_116_7c9cd2.dat",
            "116 7c9cd212920833de9623107c72331c69acacd1964fdd2310f0f608f1e3bee4f4 126 136 154 132 113 580000000000",
        ),
        (
            "blockchain_117_28c2d3.dat",
            "117 28c2d30bf3cbe54d5fe818800e010b0bb2aaedfed881dde82b3543aac7adc605 125 135 151 133 114 585000000000",
        ),
        (
            "blockchain_118_0ebc17.dat",
            "118 0ebc17feeca04b3f37d4f50b0966ffafe012a0d928b47cf9c2f16431815d6351 128 138 156 134 115 590000000000",
        ),
    ] {
        let blocks = blocks_of(&folder, &[file]);
        scene.once(&MockNode::new(Program::SvNode, &blocks)).succeeds();
        assert_eq!(summary(&scene), expected);
        scene.assert_holds(&blocks);
    }
    assert_eq!(scene.rollbacks(), [110]);
}

#[test]
fn btcds_side_branch_wins_only_once_it_is_longer() {
    let Some(source) = shared("reorg-btcd") else { return };
    let scene = Scene::on_mainnet(Flavour::Btc);
    let first_tip = "000000002f264d6504013e73b9c913de9098d4d771c1bb219af475d2a01b128e";
    let last_tip = "00000000195f85184e77c18914bd0febd11278d950f5e4731a38f71ed79f044e";
    let (folder, files) = (scene.folder(), ["blk_0_to_4.dat", "blk_3A.dat", "blk_4A.dat", "blk_5A.dat"]);
    for (number, (file, tip)) in files.iter().zip([first_tip, first_tip, first_tip, last_tip]).enumerate() {
        fs::copy(source.join(file), folder.join(format!("blk{number:05}.dat"))).unwrap();
        scene.load_folder(&folder).succeeds();
        assert_eq!(scene.status()["hash"], tip);
    }
    let mut blocks = blocks_of(&source, &files);
    blocks.drain(3..5);
    scene.assert_holds(&blocks);
}

#[test]
fn cores_signet_snapshots_give_their_set_hash_at_the_height_of_the_real_headers() {
    let Some((dumps, headers)) = shared("dumptxoutset").zip(shared("headers")) else { return };
    let headers = fs::read(headers.join("signet-from-0.headers")).unwrap();
    let headers = headers.chunks(80).take(101).map(|bytes| header_only(deserialize(bytes).unwrap()));
    let node = MockNode::new(Program::Core, &Vec::from_iter(headers));
    for file in ["signet-100-core27.dat", "signet-100-core28.dat"] {
        let scene = Scene::new(Flavour::Btc).naming("btc-signet");
        scene.once(&node).arg("--snapshot").arg(dumps.join(file)).succeeds();
        assert_eq!(
            summary(&scene),
            "100 000002cfbc285703a0d485b4d308476e85da6876e3d6ae229dc969fa9fe02d1d 100 0 100 100 100 500000000000"
        );
        assert_eq!(
            scene.figures()["hash_serialized_3"],
            "158dda4cda7563254df2291fae0dc44b205206d52443114f551decc9a7df5ce6"
        );
    }
}

#[test]
fn the_oldest_kind_of_snapshot_loads_with_no_node_to_tell_its_height() {
    let Some(dumps) = shared("dumptxoutset") else { return };
    let scene = Scene::on_custom(Flavour::Btc, litecoind::NETWORK);
    scene.load_snapshot(&dumps.join("litecoin-0.21-regtest-107.dat")).succeeds();
    let (status, figures) = (scene.status(), scene.figures());
    assert_eq!(status["height"], 107);
    assert_eq!(status["hash"], "a3bc3d9fd4ea9ea0f7d3714abc6bcdcc77748d93dcf9602ac41d049476ea942c");
    assert_eq!([&figures["txouts"], &figures["total_amount"]], ["110", "5350.00000000"]);
}

#[test]
fn teranodes_own_set_loads() {
    let Some(folder) = shared("teranode-seed-regtest") else { return };
    let (scene, hash) =
        (Scene::new(Flavour::Bsv), "6d0e693024653c9dde15b731f09bf31aa3174302890ec751500250c2a4ea0984");
    scene.load_snapshot(&folder.join(format!("{hash}.utxo-set"))).succeeds();
    assert_eq!(summary(&scene), format!("101 {hash} 101 0 101 101 101 505000000000"));
    assert_eq!(scene.database.query("SELECT count(DISTINCT height) FROM utxo WHERE coinbase"), "101");
}

#[test]
fn real_headers_link_and_have_their_networks_work() {
    let Some(folder) = shared("headers") else { return };
    for (file, network, count, last) in [
        ("mainnet-from-0", "btc", 10_237, "000000004f74d42205b9d7ae1cb5c1591e723894a71358fce73b7e0919628161"),
        (
            "signet-from-0",
            "btc-signet",
            2016,
            "000000c0a3841a6ae64c45864ae25314b40fd522bfb299a4b6bd5ef288cae74d",
        ),
        (
            "bsv-mainnet-886001",
            "bsv",
            2000,
            "000000000000000004026d10802cf1132fc67cc7a0c340eb4686869edaf48f38",
        ),
    ] {
        let (bytes, network) = (
            fs::read(folder.join(file).with_extension("headers")).unwrap(),
            Network::named(network).unwrap(),
        );
        let headers: Vec<Header> = bytes.as_chunks().0.iter().map(Header::new).collect();
        assert!(
            headers.windows(2).all(|pair| pair[1].parent() == pair[0].hash && network.has_work(&pair[1]))
        );
        assert_eq!((headers.len(), &*hash::to_hex(&headers[count - 1].hash)), (count, last));
    }
}
