//! Cookies and passwords.

use base64::prelude::{BASE64_STANDARD, Engine};
use chainsink_testkit::bitcoin::Flavour;
use chainsink_testkit::bitcoin::node::{MockNode, PASSWORD, Program, USER};
use chainsink_testkit::command::Outcome;

use super::support::scene::Scene;
use super::support::{TIP, sample};
use crate::support::assert_says;

#[track_caller]
fn assert_keeps_secrets(Outcome { stdout, stderr, .. }: &Outcome) {
    let (plain_start, encoded) = (&PASSWORD[..8], BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
    for secret in [plain_start, &encoded, "c00c1e"] {
        assert!(!stdout.contains(secret) && !stderr.contains(secret), "{secret} is in:\n{stdout}{stderr}");
    }
}

#[test]
fn a_node_that_restarts_with_a_new_cookie_and_warms_up_is_waited_for() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let node = MockNode::new(Program::Core, chain.up_to(TIP - 5));
    let mut running = scene.sync().args(node.cookie_flags()).spawn();
    scene.await_tip(&mut running, node.tip());

    node.stop();
    running.wait_until("it misses the node", |running| running.stderr().contains("cookie"));
    node.switch_to(&chain.blocks);
    node.start(2);
    scene.await_tip(&mut running, chain.tip());
    let outcome = running.interrupt().success();
    assert_says(&outcome.stderr, "Loading block index");
    assert_keeps_secrets(&outcome);
    scene.assert_holds(&chain.blocks);
}

#[test]
fn the_cookie_beside_the_blocks_folder_is_found() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let (node, data_dir) = (MockNode::new(Program::Core, &chain.blocks), scene.folder());
    std::fs::rename(scene.block_files(chain.up_to(110)), data_dir.join("blocks")).unwrap();
    std::fs::copy(node.cookie_path(), data_dir.join(".cookie")).unwrap();
    let rpc = format!("http://{}", node.rpc_address());
    scene.load_folder(&data_dir.join("blocks")).args(["--rpc", &rpc, "--once"]).succeeds();
    assert_eq!(scene.height(), Some(TIP));
}

#[test]
fn a_cookie_that_appears_late_is_found_whether_or_not_it_is_named() {
    let chain = sample(Flavour::Btc);
    for is_named in [true, false] {
        let scene = Scene::new(Flavour::Btc);
        let (node, data_dir) = (MockNode::new(Program::Core, &chain.blocks), scene.folder());
        std::fs::rename(scene.block_files(chain.up_to(110)), data_dir.join("blocks")).unwrap();
        std::os::unix::fs::symlink(node.cookie_path(), data_dir.join(".cookie")).unwrap();
        node.stop();
        let flags = node.cookie_flags().into_iter().filter(|flag| is_named || !flag.contains("cookie"));
        let mut running = scene.load_folder(&data_dir.join("blocks")).args(flags).spawn();
        let address = node.rpc_address().to_string();
        running.wait_until("it misses the node", |running| running.stderr().contains(&address));
        node.start(0);
        scene.await_tip(&mut running, chain.tip());
        assert_keeps_secrets(&running.interrupt().success());
    }
}

#[test]
fn a_password_is_in_no_message_and_not_in_the_database() {
    let (chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    let node = MockNode::new(Program::Teranode, &chain.blocks);
    assert_keeps_secrets(&scene.once(&node).succeeds());
    assert_keeps_secrets(&scene.command(&["status"]).succeeds());
    let stored = scene.database.query("TABLE chainsink.state; TABLE chainsink.event");
    assert!(!stored.contains(&PASSWORD[..8]));

    node.stop();
    let outcome = scene.once(&node).is_refused(&node.rpc_address().to_string(), "");
    assert_keeps_secrets(&outcome);
    let help = scene.sync().env("CHAINSINK_RPC", &node.password_flags()[0]["--rpc=".len()..]).arg("--help");
    assert_keeps_secrets(&help.succeeds());
}

#[test]
fn a_wrong_missing_or_unescaped_password_is_refused_without_quoting_it() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let node = MockNode::new(Program::Core, chain.up_to(1));
    for (login, cause, way_out) in [
        (format!("{USER}:{}@", &PASSWORD[..9]), "refuses the login", "--rpc-cookie"),
        (String::new(), "refuses the login", "--rpc-cookie"),
        (format!("{USER}:{PASSWORD}@"), "--rpc", "percent-encoded"),
    ] {
        let sync = scene.sync().option("--rpc", format!("http://{login}{}", node.rpc_address()));
        assert_keeps_secrets(&sync.is_refused(cause, way_out));
    }
}

#[test]
fn both_urls_can_come_from_variables_or_a_file_and_help_shows_neither() {
    let (chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    let node = MockNode::new(Program::Teranode, chain.up_to(5));
    let urls = node.password_flags();
    let [rpc, asset] = [0, 1].map(|place| urls[place].split_once('=').unwrap().1);
    let asset = asset.replace("//", &format!("//{USER}:{}@", &PASSWORD[..8]));
    let by_variables = || scene.sync().env("CHAINSINK_RPC", rpc).env("CHAINSINK_ASSET_URL", &asset);
    let help = by_variables().arg("--help").succeeds();
    assert_says(&help.stdout, "CHAINSINK_ASSET_URL");
    assert_keeps_secrets(&help);
    assert_keeps_secrets(&by_variables().arg("--once").succeeds());
    assert_eq!(scene.height(), Some(5));

    node.switch_to(chain.up_to(8));
    let settings = scene.file("settings.toml", format!("rpc = '{rpc}'\nasset_url = '{asset}'"));
    assert_keeps_secrets(&scene.sync().arg("--once").arg("--settings").arg(settings).succeeds());
    assert_eq!(scene.height(), Some(8));
}
