//! The status page, in a real browser, and CPU profiles.

use std::process::Command;

use chainsink_testkit::command::Running;
use serde_json::Value;

use crate::support::assert_says;
use crate::support::cardano::sample::{TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};
use crate::support::gate::{Gate, Moment};
use crate::support::http::{address, await_health, get, get_bytes};

/// The page at the root, once its script has run.
fn rendered(running: &Running) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut browser = Command::new(std::env::var_os("CHAINSINK_BROWSER").unwrap_or("chromium".into()));
    browser.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    browser.args(["--disable-component-update", "--disable-sync", "--disable-quic", "--no-proxy-server"]);
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    // It refuses to run as root otherwise.
    browser.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    browser.args([
        "--virtual-time-budget=500",
        "--dump-dom",
        &format!("http://{}/", address(running).unwrap()),
    ]);
    let output = browser.output().expect("chromium on PATH, or a browser in CHAINSINK_BROWSER");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn await_figures(running: &mut Running, what: &str, test: impl Fn(&Value) -> bool) {
    running.wait_until(what, |running| {
        get(running, "/status.json").is_some_and(|(_, body)| test(&serde_json::from_str(&body).unwrap()))
    });
}

#[test]
fn a_browser_shows_the_tip_tables_rollbacks_and_errors_as_text() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
    let sync =
        scene.sync().option("--socket-path", "<img src=x>").node(&node, Via::Peer).option("--listen", 0);
    let mut running = sync.spawn();
    await_health(&mut running, 200, |body| body["phase"] == "following" && body["height"] == TIP);
    assert!(address(&running).unwrap().starts_with("127.0.0.1:"));
    node.switch_to(&rival(TIP - 3, TIP + 1));
    await_figures(&mut running, "there is something of each to show", |figures| {
        figures["height"] == TIP + 1 && figures["chart"][2].is_object() && figures["tables"][0].is_object()
    });

    let page = rendered(&running);
    for shown in [
        r#"<dd id="phase">following</dd>"#,
        r#"<dd id="done">at the tip</dd>"#,
        r#"<dd id="height">601</dd>"#,
        "from block 600 to 597",
        ">tx_out</td>",
        "&lt;img src=x&gt;",
    ] {
        assert_says(&page, shown);
    }
    assert_eq!((page.matches("<polyline").count(), page.matches("<img").count()), (3, 0), "{page}");
    assert_says(&get(&running, "/").unwrap().1, "cardano_db_sync_db_block_height 601");
    assert_eq!(get(&running, "/debug/pprof/profile").unwrap().0, 404);
}

#[test]
fn a_database_that_takes_no_rows_is_named_as_the_bottleneck() {
    let scene = Scene::new();
    let sync = scene.sync().files(&scene.files(up_to(TIP))).args(["--listen", "0", "--pprof"]);
    let sync = sync.args(["--memory", "64MB", "--jobs", "2", "--connections", "1"]);
    let (_gate, mut running) = Gate::hold(sync, &scene.database, Moment::Copying(100));
    await_figures(&mut running, "writing is the bottleneck", |figures| {
        figures["phase"] == "loading"
            && figures["bottleneck"] == "write"
            && figures["done"].as_f64() < Some(1.0)
    });

    let (status, profile) = get_bytes(&running, "/debug/pprof/profile?seconds=1").unwrap();
    let profile: pprof::protos::Profile = pprof::protos::Message::parse_from_bytes(&profile).unwrap();
    assert_eq!((status, &*profile.string_table[profile.period_type.unit as usize]), (200, "nanoseconds"));
    assert_eq!(get(&running, "/debug/pprof/profile?seconds=0").unwrap().0, 400);
}
