//! What a stranger's link cannot make chainsink do.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use chainsink_cardano::off_chain::{Settings, Surroundings};
use flate2::write::GzEncoder;

use super::support::links::{Link, Role, chain};
use super::support::web::{NAME, Reply, Web};
use super::support::{BALLOT, NEW_YEAR, Scene, pool_document, private_allowed};

const REFUSED: &str = "a private or local address is not allowed";

fn ballots(urls: impl IntoIterator<Item = impl Into<String>>) -> Vec<Link> {
    urls.into_iter().map(|url| Role::Resignation.link(url, BALLOT)).collect()
}

fn gzipped(bytes: &[u8]) -> Reply {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    Reply::new("200 OK\r\nContent-Encoding: gzip", &encoder.finish().unwrap())
}

fn padded(mut document: Vec<u8>, length: usize) -> Vec<u8> {
    document.resize(length, b' ');
    document
}

fn stored_anchors(scene: &Scene) -> String {
    scene.query(
        "SELECT string_agg(voting_anchor_id::text, ' ' ORDER BY voting_anchor_id) FROM off_chain_vote_data",
    )
}

#[test]
fn size_is_capped_after_decompression_too() {
    let scene = Scene::new();
    let [fits, too_long] = [512, 513].map(|length| padded(pool_document("TICK"), length));
    let [large, too_large] = [3_000_000, 3_000_001].map(|length| padded(BALLOT.to_vec(), length));
    scene.load(&[
        Role::Pool(1).link(scene.web.serve("/fits", &fits), &fits),
        Role::Pool(2).link(scene.web.serve("/long", &too_long), &too_long),
        Role::Resignation.link(scene.web.set("/large", gzipped(&large)), &large),
        Role::Resignation.link(scene.web.set("/bomb", gzipped(&too_large)), &too_large),
    ]);
    scene.download_at(NEW_YEAR);
    scene.assert_errors(&["it exceeded 512 bytes", "it exceeded 3000000 bytes"]);
    let sizes =
        "SELECT length(bytes) FROM off_chain_pool_data; SELECT length(bytes) FROM off_chain_vote_data";
    assert_eq!(scene.query(sizes), "512\n3000000");
}

#[test]
fn a_silent_server_a_trickle_and_a_silent_resolver_run_out_of_time() {
    let scene = Scene::new();
    let (silent, trickle) =
        (scene.web.set("/silent", Reply::Held), scene.web.set("/trickle", Reply::Trickle));
    scene.load(&ballots([silent, trickle, format!("http://{NAME}/")]));
    let resolver = Arc::new(|_: &str, _| {
        loop {
            std::thread::park();
        }
    });
    let time_limit = Duration::from_millis(300);
    scene.download_with(&private_allowed(), Surroundings { resolver, time_limit, ..Surroundings::default() });
    scene.assert_errors(&["Timeout error"; 3]);
}

#[test]
fn each_failure_is_an_error_row_in_the_words_that_clients_look_for() {
    let scene = Scene::new();
    let web = &scene.web;
    web.set("/mislabelled", Reply::new("200 OK\r\nContent-Type: text/html", BALLOT));
    scene.load(&ballots([
        web.set("/moved", Reply::redirect("mislabelled")),
        web.serve("/other", b"{}"),
        web.url("/missing"),
        web.set("/page", Reply::new("200 OK\r\nContent-Type: text/html", b"<html>")),
        web.set("/loop", Reply::redirect("/loop")),
        web.set("/to-file", Reply::redirect("file:///nothing")),
        web.set("/garbage", Reply::Whole(b"\0\xff\r\n\r\n".to_vec())),
        "not a URL".to_owned(),
        "http://unknown.test/".to_owned(),
        format!("https://{NAME}/"),
        "ipfs://bafkqaaa".to_owned(),
    ]));
    scene.download_at(NEW_YEAR);
    assert_eq!(stored_anchors(&scene), "1");
    scene.assert_errors(&[
        "Hash mismatch",
        "HTTP Response error when fetching metadata from http://127.0.0.1",
        "expected JSON, but got text/html",
        "too many redirects",
        "only http, https and ipfs",
        "HTTP Exception error",
        "URL parse error",
        "Connection failure error",
        "Connection failure error",
        "No ipfs_gateway",
    ]);
    assert_eq!(web.asked().iter().filter(|path| *path == "/loop").count(), 11);
}

#[test]
fn loopback_is_refused_however_it_is_spelt() {
    let scene = Scene::new();
    let hosts = ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", NAME];
    scene.web.serve("/", BALLOT);
    scene.load(&ballots(hosts.map(|host| format!("http://{host}:{}/", scene.web.address.port()))));
    scene.download_with(&Settings::default(), scene.surroundings(NEW_YEAR));
    scene.assert_errors(&[REFUSED; 5]);
    assert_eq!(scene.web.asked(), [""; 0]);
}

#[test]
fn the_connection_goes_to_the_one_answer_that_was_checked() {
    let scene = Scene::new();
    scene.web.serve("/", BALLOT);
    scene.load(&ballots([format!("http://{NAME}/")]));
    let (answers, surroundings) = (Arc::new(AtomicUsize::new(0)), scene.surroundings(NEW_YEAR));
    let (counted, inner) = (answers.clone(), surroundings.resolver.clone());
    let resolver = Arc::new(move |name: &str, port| {
        counted.fetch_add(1, Ordering::Relaxed);
        inner(name, port)
    });
    scene.download_with(&private_allowed(), Surroundings { resolver, ..surroundings });
    assert_eq!((stored_anchors(&scene), answers.load(Ordering::Relaxed)), ("1".to_owned(), 1));
}

#[test]
fn a_private_gateway_is_trusted_but_not_what_leads_out_of_it() {
    let scene = Scene::new();
    let (web, elsewhere, proxy) = (&scene.web, Web::start(), Web::start());
    web.serve("/ipfs/bafyplain/a.json", BALLOT);
    web.serve("/admin", BALLOT);
    web.set("/ipfs/bafywithin", Reply::redirect("/ipfs/bafyplain/a.json"));
    web.set("/ipfs/bafyupward", Reply::redirect("/admin"));
    web.set("/ipfs/bafyoutward", Reply::redirect(&elsewhere.serve("/ipfs/bafyplain", BALLOT)));
    let paths = ["bafyplain/a.json", "bafywithin", "bafyupward", "bafyoutward", "bafyplain/../../admin"];
    let mut links = ballots(paths.map(|path| format!("ipfs://{path}")));
    links.extend(ballots([web.url("/ipfs/bafyplain/a.json")]));
    let gateways = format!("{},http://me:s3cret@{}/ipfs/", web.url("/empty"), web.address);
    let mut sync =
        scene.sync_files(&chain(&links)).args(["--with", "off_chain_votes", "--ipfs-gateway", &gateways]);
    for variable in ["http_proxy", "HTTP_PROXY", "ALL_PROXY"] {
        sync = sync.env(variable, proxy.url(""));
    }
    let log = sync.succeeds().stderr;

    assert_eq!(stored_anchors(&scene), "1 2");
    scene.assert_errors(&[REFUSED, REFUSED, "no CID with a plain path", REFUSED]);
    assert!(!web.asked().contains(&"/admin".to_owned()));
    assert_eq!([elsewhere.asked(), proxy.asked()], [[""; 0]; 2]);
    assert_eq!(web.asked_with_login().len(), 5);
    assert!(!(log + &scene.query("TABLE off_chain_vote_fetch_error")).contains("s3cret"));
}

#[test]
fn a_gateway_that_is_no_url_is_refused_without_quoting_it() {
    let sync = Scene::new();
    let refusal = sync.sync_files(&[]).args(["--ipfs-gateway", "me:s3cret@gateway.test"]);
    assert!(!refusal.is_refused("IPFS gateway", "before a CID").stderr.contains("s3cret"));
}
