//! Downloads beside a sync that follows a node.

use chainsink_testkit::cardano::MAGIC;
use chainsink_testkit::command::Running;
use chainsink_testkit::node::MockNode;

use super::support::links::{Link, Role, chain};
use super::support::web::Reply;
use super::support::{BALLOT, Scene, pool_document};

const TICKERS: &str = "SELECT string_agg(ticker_name, ' ' ORDER BY pmr_id) FROM off_chain_pool_data";
const SIGNED: &[u8] = br#"{"hashAlgorithm": "", "body": {},
    "authors": [{"witness": {"witnessAlgorithm": "ed25519", "publicKey": "aa", "signature": "bb"}}]}"#;

fn follow(scene: &Scene, node: &MockNode) -> Running {
    let groups = ["--with", "off_chain_pools,off_chain_votes", "--allow-private-offchain-urls"];
    scene.sync().args(groups).arg("--socket-path").arg(node.socket_path()).spawn()
}

fn pool(scene: &Scene, number: u8, ticker: &str) -> Link {
    let document = pool_document(ticker);
    Role::Pool(number).link(scene.web.serve(&format!("/{ticker}"), &document), &document)
}

#[test]
fn rows_go_with_their_link_on_a_rollback() {
    const COUNTS: &str = "SELECT (SELECT count(*) FROM off_chain_pool_data),
        (SELECT count(*) FROM off_chain_pool_fetch_error), (SELECT count(*) FROM off_chain_vote_data),
        (SELECT count(*) FROM off_chain_vote_author), (SELECT count(*) FROM off_chain_vote_fetch_error)";
    let scene = Scene::new();
    let one_of_each = |number: u8| {
        [
            pool(&scene, number, &format!("POOL{number}")),
            Role::Pool(100 + number).link(scene.web.url("/lost"), b""),
            Role::Proposal.link(scene.web.serve(&format!("/{number}"), SIGNED), SIGNED),
            Role::DRep.link(scene.web.url("/lost"), &[number]),
        ]
    };
    let links = [one_of_each(1), one_of_each(2)].concat();
    let node = MockNode::new(MAGIC, &chain(&links));
    let mut running = follow(&scene, &node);
    scene.await_answer(&mut running, COUNTS, "2|2|2|2|2");

    // A known anchor adds no row, and makes the fork the longer chain.
    let fork = [&links[..4], &vec![links[3].clone(); 4], &[pool(&scene, 3, "FORK")]].concat();
    node.switch_to(&chain(&fork));
    scene.await_answer(&mut running, TICKERS, "POOL1 FORK");
    assert_eq!(scene.query(COUNTS), "2|1|1|1|1");
}

#[test]
fn a_rebuild_keeps_the_documents_that_still_fit_their_links() {
    let scene = Scene::new();
    let blocks = chain(&[pool(&scene, 1, "KEPT"), pool(&scene, 2, "STALE")]);
    scene.sync_files(&blocks).args(["--with", "off_chain_pools", "--allow-private-offchain-urls"]).succeeds();
    // As if a fork had given its id to another link.
    scene.query("UPDATE off_chain_pool_data SET hash = sha256('') WHERE ticker_name = 'STALE'");
    scene.chainsink.command(["rebuild", "pool"]).database(&scene.database).succeeds();
    assert_eq!(scene.query(TICKERS), "KEPT");
    let rebuild = scene.chainsink.command(["rebuild", "off_chain_pools"]).database(&scene.database);
    rebuild.is_refused("holds downloads", "chainsink drop off_chain_pools");
    assert_eq!(scene.query(TICKERS), "KEPT");
}

#[test]
fn a_download_in_flight_holds_nothing_up_and_never_lands_on_a_link_that_took_its_id() {
    let scene = Scene::new();
    let (web, stale) = (&scene.web, pool_document("STALE"));
    let first = pool(&scene, 1, "FIRST");
    let abandoned = [
        first.clone(),
        Role::Pool(2).link(web.set("/slow-pool", Reply::Held), &stale),
        Role::Resignation.link(web.set("/slow-anchor", Reply::Held), SIGNED),
        Role::Resignation.link(web.set("/slow-error", Reply::Held), SIGNED),
    ];
    let node = MockNode::new(MAGIC, &chain(&abandoned));
    let mut running = follow(&scene, &node);
    running.wait_until("all are asked for", |_| web.asked().len() == 4);

    let winners = [
        first,
        Role::Pool(2).link(web.set("/new-pool", Reply::Held), &pool_document("FRESH")),
        Role::Resignation.link(web.set("/new-1", Reply::Held), BALLOT),
        Role::Resignation.link(web.set("/new-2", Reply::Held), BALLOT),
        pool(&scene, 3, "LAST"),
    ];
    node.switch_to(&chain(&winners));
    scene.await_answer(&mut running, TICKERS, "FIRST LAST");
    web.serve("/slow-pool", &stale);
    web.serve("/slow-anchor", SIGNED);
    web.serve("/slow-error", b"");
    running.wait_until("the three are answered", |_| web.answered() == 5);
    web.serve("/new-pool", &pool_document("FRESH"));
    web.serve("/new-1", BALLOT);
    web.serve("/new-2", BALLOT);
    running.wait_until("all have come", |running| tally(&running.stderr()) == 8);

    assert_eq!(scene.query(TICKERS), "FIRST FRESH LAST");
    assert_eq!(scene.query("SELECT comment FROM off_chain_vote_data"), "Aye\nAye");
    scene.assert_errors(&[]);
}

/// How many downloads the log says have ended.
fn tally(log: &str) -> u64 {
    let counts = log.lines().filter_map(|line| Some(line.split_once("off-chain metadata: ")?.1));
    counts.flat_map(|counts| counts.split(' ')).filter_map(|word| word.parse::<u64>().ok()).sum()
}

#[test]
fn downloads_go_on_after_their_connection_is_lost_and_a_stop_waits_for_none() {
    let scene = Scene::new();
    let never = Role::Pool(9).link(scene.web.set("/never", Reply::Held), b"");
    let links = [pool(&scene, 1, "ONE"), pool(&scene, 2, "TWO"), pool(&scene, 3, "THREE"), never];
    let blocks = chain(&links);
    let node = MockNode::new(MAGIC, &blocks[..1]);
    let mut running = follow(&scene, &node);
    scene.await_answer(&mut running, TICKERS, "ONE");

    for (sessions, next, tickers) in [("% downloads", 1, "ONE TWO"), ("chainsink%", 2, "ONE TWO THREE")] {
        let ended = scene.query(&format!(
            "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
             WHERE datname = current_database() AND application_name LIKE '{sessions}'"
        ));
        assert_ne!(ended, "0");
        node.append(&blocks[next..=next]);
        scene.await_answer(&mut running, TICKERS, tickers);
    }

    node.append(&blocks[3..]);
    running.wait_until("it is asked for", |_| scene.web.asked().contains(&"/never".to_owned()));
    assert!(running.interrupt().success().stderr.contains("stopped on request"));
    scene.assert_errors(&[]);
}
