//! When a failed download is tried again.

use super::support::links::Role;
use super::support::{BALLOT, NEW_YEAR, Scene, pool_document};

#[test]
fn retries_follow_the_schedule_of_cardano_db_sync_until_one_succeeds() {
    let scene = Scene::new();
    let pool = pool_document("TICK");
    scene.load(&[
        Role::Pool(1).link(scene.web.url("/pool"), &pool),
        Role::DRep.link(scene.web.url("/drep"), BALLOT),
    ]);
    let mut now = NEW_YEAR;
    scene.download_at(now);
    for (pause, tries) in [150, 270, 510, 990, 86_400, 86_400].into_iter().zip(1..) {
        now += pause;
        scene.download_at(now - 1);
        assert_eq!(scene.web.asked().len(), 2 * tries);
        scene.download_at(now);
        assert_eq!(scene.web.asked().len(), 2 * tries + 2);
    }
    for table in ["off_chain_pool_fetch_error", "off_chain_vote_fetch_error"] {
        assert_eq!(
            scene.query(&format!(
                "SELECT retry_count, to_char(fetch_time, 'DD HH24:MI:SS') FROM {table} ORDER BY id"
            )),
            "0|01 00:00:00\n1|01 00:02:30\n2|01 00:07:00\n3|01 00:15:30\n4|01 00:32:00\n5|02 00:32:00\n6|03 00:32:00"
        );
    }

    scene.web.serve("/pool", &pool);
    scene.web.serve("/drep", BALLOT);
    scene.download_at(now + 86_400);
    scene.download_at(now + 10 * 86_400);
    assert_eq!(scene.web.asked().len(), 16);
    assert_eq!(scene.query("SELECT count(*) FROM off_chain_pool_data, off_chain_vote_data"), "1");
}

#[test]
fn the_same_hash_at_a_new_url_is_tried_at_once() {
    let scene = Scene::new();
    let (web, pool) = (&scene.web, pool_document("TICK"));
    let links = [
        Role::Pool(1).link(web.url("/pool-lost"), &pool),
        Role::DRep.link(web.url("/drep-lost"), BALLOT),
        Role::Pool(1).link(web.serve("/pool", &pool), &pool),
        Role::DRep.link(web.serve("/drep", BALLOT), BALLOT),
    ];
    scene.load(&links[..2]);
    scene.download_at(NEW_YEAR);
    scene.load(&links);
    scene.download_at(NEW_YEAR);
    assert_eq!(
        scene.query("SELECT pmr_id, voting_anchor_id FROM off_chain_pool_data, off_chain_vote_data"),
        "2|2"
    );

    // An anchor stays wanted, but a pool's earlier link does not.
    scene.download_at(NEW_YEAR + 150);
    assert_eq!(web.asked(), ["/drep", "/drep-lost", "/drep-lost", "/pool", "/pool-lost"]);
}

#[test]
fn a_clock_that_is_set_back_causes_no_extra_tries() {
    let scene = Scene::new();
    let links = ["/first", "/second"].map(|path| Role::Pool(1).link(scene.web.url(path), b""));
    scene.load(&links[..1]);
    scene.download_at(NEW_YEAR);
    scene.load(&links);
    scene.download_at(NEW_YEAR - 1000);
    scene.download_at(NEW_YEAR - 999);
    assert_eq!(
        scene.query("SELECT pmr_id, retry_count FROM off_chain_pool_fetch_error ORDER BY id"),
        "1|0\n2|0"
    );
}
