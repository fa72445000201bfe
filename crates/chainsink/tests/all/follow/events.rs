//! Applications follow the database by notifications, and catch up from `chainsink.event`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::cardano::sample::{TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Via};

fn events_after(scene: &Scene, id: u64) -> Vec<Value> {
    let rows = scene.database.query(&format!(
        "SELECT to_json(e) FROM (
             SELECT id, kind, first_height, height, slot, encode(hash, 'hex') AS hash FROM chainsink.event WHERE id > {id}
         ) AS e ORDER BY id"
    ));
    rows.lines().map(|row| serde_json::from_str(row).unwrap()).collect()
}

fn last_id(scene: &Scene) -> u64 {
    scene.database.query("SELECT max(id) FROM chainsink.event").parse().unwrap()
}

/// The payloads that a listener gets while `work` runs.
fn notified_during(scene: &Scene, work: impl FnOnce()) -> Vec<Value> {
    let mut psql = Command::new(scene.database.server().installation().program("psql"));
    psql.args(["-XAtq", &scene.database.url()]).env("LC_ALL", "C");
    let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = psql.stdin.take().unwrap();
    let mut lines = BufReader::new(psql.stdout.take().unwrap()).lines().map(Result::unwrap);
    writeln!(input, "LISTEN chainsink; SELECT 'listening';").unwrap();
    assert_eq!(lines.next().unwrap(), "listening");
    work();
    // psql looks for notifications after each statement.
    writeln!(input, "SELECT 1; SELECT 2;").unwrap();
    drop(input);
    let payload = |line: String| serde_json::from_str(&line[line.find('{')?..=line.rfind('}')?]).ok();
    let payloads = lines.filter_map(payload).collect();
    psql.wait().unwrap();
    payloads
}

#[test]
fn every_commit_and_rollback_is_notified_as_the_event_table_has_it() {
    let (scene, node) = (Scene::holding(up_to(TIP - 1)), Node::new(up_to(TIP - 1)));
    let (before, winner) = (last_id(&scene), rival(TIP - 6, TIP + 2));
    let notified = notified_during(&scene, || {
        let mut running = scene.follow(&node, Via::Socket);
        for chain in [up_to(TIP), &winner] {
            node.switch_to(chain);
            scene.await_tip(&mut running, &node);
        }
        running.interrupt().success();
    });
    assert_eq!(notified, events_after(&scene, before));
    let told =
        |event: &Value| format!("{} {} {} {}", event["kind"], event["height"], event["slot"], event["hash"]);
    let chains = [("block", up_to(TIP)), ("rollback", up_to(TIP - 6)), ("block", &winner)];
    for (event, (kind, chain)) in
        [&notified[0], &notified[1], notified.last().unwrap()].into_iter().zip(chains)
    {
        let tip = chain.last().unwrap();
        assert_eq!(told(event), format!("{kind:?} {} {} {:?}", tip.height, tip.slot, hex::encode(tip.hash)));
    }
}

#[test]
fn a_client_that_was_away_catches_up_through_forks_and_a_resync() {
    let scene = Scene::holding(up_to(TIP));
    let hashes = |heights: &str| -> Vec<String> {
        let query = format!("SELECT encode(hash, 'hex') FROM block WHERE block_no {heights} ORDER BY id");
        scene.database.query(&query).lines().map(str::to_owned).collect()
    };
    // The client's copy has the block of height n at n - 1.
    let (mut copy, mut seen) = (hashes("> 0"), last_id(&scene));
    let mut catch_up = || {
        let mut height = copy.len() as u64;
        let mut still_right = height;
        for event in events_after(&scene, seen) {
            seen = event["id"].as_u64().unwrap();
            if event["kind"] == "block" {
                // A boundary block has its parent's height.
                assert!(
                    (height..=height + 1).contains(&event["first_height"].as_u64().unwrap()),
                    "a gap at {event}"
                );
            }
            height = event["height"].as_u64().unwrap_or(0);
            still_right = still_right.min(height);
        }
        copy.truncate(still_right as usize);
        copy.extend(hashes(&format!("> {still_right} AND block_no <= {height}")));
        assert_eq!(copy, hashes("> 0"));
    };

    for chain in [&rival(TIP - 1, TIP + 1), up_to(TIP + 5), &rival(TIP - 6, TIP + 9)] {
        scene.once(&Node::new(chain), Via::Peer).succeeds();
    }
    catch_up();
    scene.command(&["rollback", "--to-height", "100"]).succeeds();
    catch_up();
    scene.once(&Node::new(&rival(50, 120)), Via::Peer).arg("--resync-from-genesis").succeeds();
    catch_up();
}
