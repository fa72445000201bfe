//! HTTPS, and nodes that do not answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chainsink_bitcoin::network::Network;
use chainsink_bitcoin::source::{Access, RpcNode};
use chainsink_engine::{Budget, Stop, Stopped};
use chainsink_testkit::bitcoin::Flavour;
use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::http::Server;

use super::support::sample;
use super::support::scene::Scene;
use crate::support::tls::TlsProxy;

#[test]
fn https_trusts_the_authority_that_the_system_names_and_no_other() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let node = MockNode::new(Program::Core, chain.up_to(10));
    let [proxy, stranger] = [(); 2].map(|()| TlsProxy::start(node.rpc_address()));
    let sync = || {
        let sync = scene.sync().option("--rpc", format!("https://{}", proxy.address));
        sync.arg("--rpc-cookie").arg(node.cookie_path()).arg("--once")
    };
    sync().env("SSL_CERT_FILE", stranger.authority_file()).is_refused("certificate", "");
    sync().env("SSL_CERT_FILE", proxy.authority_file()).succeeds();
    assert_eq!(scene.height(), Some(10));
    node.switch_to(chain.up_to(12));
    sync().env("SSL_CERT_DIR", proxy.authority_folder()).succeeds();
    assert_eq!(scene.height(), Some(12));
}

#[test]
fn a_stop_ends_the_wait_for_a_node_that_hangs() {
    let (stop, is_hanging) = (Stop::new(), Arc::new(AtomicBool::new(true)));
    let (on_request, hangs) = (stop.clone(), is_hanging.clone());
    let server = Server::start(move |_| {
        on_request.cancel();
        while hangs.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(10));
        }
        None
    })
    .unwrap();
    let (rpc, folder) = (format!("http://me:secret@{}", server.address), tempfile::tempdir().unwrap());
    let access = Access { rpc: &rpc, cookie: None, asset: None, blocks_dir: None };
    let budget = Budget::new(256 << 20, 2, 2, folder.path().to_owned()).unwrap();
    let node = RpcNode::new(&access, &Network::named("btc-regtest").unwrap(), &budget, &stop).unwrap();
    let error = node.best_hash().unwrap_err();
    is_hanging.store(false, Ordering::Relaxed);
    assert!(error.is::<Stopped>(), "{error:#}");
}
