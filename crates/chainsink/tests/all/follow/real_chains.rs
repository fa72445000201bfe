//! Real and hand-forged chains over both protocols, and a public network by its name alone.

use std::fs;
use std::path::Path;

use chainsink_testkit::command::{Invocation, assert_same, digests};
use chainsink_testkit::node::MockNode;
use chainsink_testkit::outside::shared;

use crate::support::cardano::{BOTH, Node, Scene, Sources, Via, height};
use crate::support::http::FileServer;

const PREVIEW: &str = "data/cardano/preview";
const PREVIEW_MAGIC: u32 = 2;

fn assert_nodes_give_what_files_do(folder: &Path, magic: u32) {
    let scene = || Scene::configured(folder.join("config.json"));
    let from_files = scene();
    from_files.sync().files(&folder.join("db")).succeeds();
    let expected = digests(&from_files.database);
    let node = Node(MockNode::from_files(magic, &folder.join("db")).unwrap());
    for via in BOTH {
        let scene = scene();
        scene.once(&node, via).succeeds();
        assert_same(&digests(&scene.database), &expected);
        assert_eq!(scene.structure(), from_files.structure());
    }
    from_files.command(&["verify"]).succeeds();
}

#[test]
fn preview_gives_the_same_rows_from_files_a_socket_and_a_peer() {
    let Some(folder) = shared(PREVIEW) else { return };
    assert_nodes_give_what_files_do(&folder, PREVIEW_MAGIC);
}

#[test]
fn the_hard_cases_give_the_same_rows_from_files_a_socket_and_a_peer() {
    let Some(folder) = shared("cardano/hard-cases") else { return };
    assert_nodes_give_what_files_do(&folder, 4_243);
}

/// Both the peer and the mirror are named, so that nothing leaves this machine.
fn sync_preview(scene: &Scene, mirror: &FileServer, node: &Node) -> Invocation {
    let sync = scene.command(&["sync", "cardano", "--network", "preview", "--genesis-url", &mirror.url]);
    sync.node(node, Via::Peer)
}

#[test]
fn a_network_by_name_downloads_its_genesis_once_and_loads_as_with_a_config() {
    let Some(folder) = shared(PREVIEW) else { return };
    let mirror = FileServer::start(folder.parent().unwrap().to_owned());
    let node = Node(MockNode::from_files(PREVIEW_MAGIC, &folder.join("db")).unwrap());
    let scene = Scene::new();
    for height in [100, 200] {
        sync_preview(&scene, &mirror, &node).option("--stop-at-height", height).succeeds();
        assert_eq!(mirror.requests(), 4);
    }
    assert_eq!(scene.status()["network"], "preview");

    let configured = Scene::configured(folder.join("config.json"));
    configured.sync().files(&folder.join("db")).option("--stop-at-height", 200).succeeds();
    assert_same(&digests(&scene.database), &digests(&configured.database));
}

#[test]
fn a_downloaded_genesis_that_differs_from_the_pinned_one_is_refused() {
    let Some(folder) = shared(PREVIEW) else { return };
    let (scene, node) = (Scene::new(), Node::new(&[]));
    let mirrored = scene.chainsink.home().join("preview");
    fs::create_dir(&mirrored).unwrap();
    let mirror = FileServer::start(scene.chainsink.home().to_owned());
    let names = ["byron", "shelley", "alonzo", "conway"].map(|era| format!("{era}-genesis.json"));
    for changed in &names {
        for name in &names {
            let text = fs::read_to_string(folder.join(name)).unwrap();
            let text = if name == changed { text.replacen("00", "01", 1) } else { text };
            fs::write(mirrored.join(name), text).unwrap();
        }
        sync_preview(&scene, &mirror, &node).is_refused("pinned", "");
    }
    assert_eq!((height(&scene.database), node.activity().handshakes), (None, 0));
}

#[test]
fn a_genesis_that_cannot_be_downloaded_is_named() {
    let scene = Scene::new();
    let mirror = FileServer::start(scene.chainsink.home().to_owned());
    sync_preview(&scene, &mirror, &Node::new(&[])).is_refused("byron-genesis.json", "--node-config");
}
