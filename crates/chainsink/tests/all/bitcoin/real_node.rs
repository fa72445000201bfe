//! Against a real node, whose own `gettxoutsetinfo` is the judge.

use chainsink_testkit::bitcoin::Flavour;
use chainsink_testkit::command::{assert_same, digests};

use super::support::litecoind::{Litecoind, NETWORK};
use super::support::scene::Scene;

fn scene() -> Scene {
    Scene::on_custom(Flavour::Btc, NETWORK)
}

#[track_caller]
fn assert_has_the_set_of(scene: &Scene, node: &Litecoind) {
    let (ours, theirs) = (scene.figures(), node.json(&["gettxoutsetinfo"]));
    assert_eq!(scene.status()["hash"], theirs["bestblock"]);
    for name in ["txouts", "transactions", "total_amount", "bogosize", "hash_serialized_2"] {
        assert_eq!(ours[name], theirs[name].to_string().trim_matches('"'), "{name}");
    }
}

#[test]
fn payments_and_reorganisations_leave_the_nodes_own_set_and_the_rows_of_its_block_files() {
    let Some(node) = Litecoind::start(&[]) else { return };
    let scene = scene();
    let mut running = scene.sync().args(node.flags()).spawn();
    let mut assert_catches_up = || {
        scene.await_tip(&mut running, node.tip());
        assert_has_the_set_of(&scene, &node);
    };
    assert_catches_up();

    let payments = node.pay();
    assert_catches_up();
    for (address, txid) in payments {
        let fee = node.json(&["gettransaction", &txid])["fee"].to_string().replace(['-', '.'], "");
        let sizes = node.json(&["getrawtransaction", &txid, "true"]);
        let found = scene.database.query(&format!(
            "SELECT o.value, fee, size, weight FROM output o JOIN tx ON tx.id = tx_id
             WHERE address = '{address}' AND txid = '\\x{txid}'"
        ));
        assert_eq!(
            found,
            format!("150000000|{}|{}|{}", fee.parse::<u64>().unwrap(), sizes["size"], sizes["weight"])
        );
    }

    node.pay();
    assert_catches_up();
    let abandoned = node.invalidate(2);
    assert_catches_up();
    assert_eq!(scene.height(), Some(110));
    node.pay();
    assert_catches_up();
    // The first branch is the longer again.
    node.call(&["reconsiderblock", &abandoned]);
    assert_catches_up();
    assert_eq!(scene.height(), Some(112));
    node.pay();
    assert_catches_up();
    running.interrupt().success();
    assert_eq!(scene.rollbacks().last(), Some(&110));

    let from_files = self::scene();
    from_files.load_folder(&node.blocks_dir()).succeeds();
    assert_same(&digests(&from_files.database), &digests(&scene.database));
}

#[test]
fn its_dumptxoutset_and_then_its_blocks_give_its_set_after_a_reorganisation() {
    let Some(node) = Litecoind::start(&["-rest"]) else { return };
    node.pay();
    let (scene, dump) = (scene(), node.json(&["dumptxoutset", "utxo.dat"]));
    let sync =
        || scene.load_snapshot(dump["path"].as_str().unwrap().as_ref()).args(node.flags()).arg("--once");
    sync().succeeds();
    assert_has_the_set_of(&scene, &node);
    assert_eq!(scene.database.query("SELECT count(*) FROM output"), dump["coins_written"].to_string());

    node.pay();
    node.pay();
    sync().succeeds();
    assert_has_the_set_of(&scene, &node);

    node.invalidate(2);
    node.pay();
    node.mine(2);
    sync().succeeds();
    assert_has_the_set_of(&scene, &node);
    assert_eq!(scene.rollbacks(), [111]);
}
