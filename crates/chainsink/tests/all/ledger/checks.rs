//! When the chain and the ledger disagree, the ledger stops and says why, and the other groups go on.

use chainsink_testkit::cardano::{Block, Cbor};
use serde_json::Value;

use super::forged::extended;
use crate::support::assert_says;
use crate::support::cardano::sample::{TIP, up_to};
use crate::support::cardano::{Node, Scene, Via, height};
use crate::support::http::{await_health, await_trouble};

/// The sample, then a block whose transaction has only this field, then a block in each of two later epochs.
fn with_field(key: u8, value: &[u8]) -> Vec<Block> {
    extended(&[(0, Some((key, value))), (1, None), (2, None)])
}

#[test]
fn a_wrong_withdrawal_stops_only_the_ledger_until_a_fork_takes_it_back() {
    let (scene, node) = (Scene::holding(up_to(TIP)), Node::new(up_to(TIP)));
    let richest = scene.database.query(
        "SELECT encode(hash_raw, 'hex'), view, sum(amount), (SELECT max(epoch_no) FROM block)
         FROM stake_address a JOIN (
             SELECT addr_id, amount FROM reward UNION ALL SELECT addr_id, amount FROM reward_rest
             UNION ALL SELECT addr_id, -amount FROM withdrawal
         ) AS paid ON addr_id = a.id GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 1",
    );
    let [raw, account, balance, epoch] = richest.split('|').collect::<Vec<_>>()[..] else {
        panic!("{richest}")
    };
    let wrong = balance.parse::<u64>().unwrap() - 1;
    let bad = with_field(5, &Cbor::encode(|c| c.map(1).bytes(&hex::decode(raw).unwrap()).uint(wrong)));
    let reason = format!(
        "in epoch {epoch}, {account} withdraws {wrong} lovelace, but the ledger has a balance of {balance}"
    );

    let mut running = scene.follow(&node, Via::Socket);
    await_health(&mut running, 200, |_| true);
    node.switch_to(&bad);
    await_trouble(&mut running, &reason);
    scene.await_tip(&mut running, &node);
    assert_says(&running.interrupt().stderr, &reason);
    assert_eq!(height(&scene.database), Some(TIP + 3));
    assert_eq!(scene.database.query("SELECT max(epoch_no) FROM ada_pots"), epoch);
    let stopped = &scene.status()["ledger"]["stopped"];
    assert_eq!((&stopped["height"], &stopped["account"]), (&Value::from(TIP + 1), &Value::from(account)));
    assert_says(&scene.command(&["status"]).succeeds().stdout, &reason);
    assert_eq!(
        scene.database.query("SELECT min(epoch_no), max(epoch_no) - 1 FROM chainsink.ledger_doubt"),
        format!("{}|{epoch}", stopped["doubtful_from_epoch"])
    );
    scene.assert_has_rows_of(&bad);

    let mut running = scene.follow(&node, Via::Socket);
    await_trouble(&mut running, &reason);
    node.switch_to(up_to(TIP + 10));
    scene.await_tip(&mut running, &node);
    await_health(&mut running, 200, |_| true);
    scene.assert_holds(up_to(TIP + 10));
    assert_eq!(scene.database.query("SELECT count(*) FROM chainsink.ledger_doubt"), "0");
}

#[test]
fn a_stated_treasury_value_is_held_to_ours() {
    let scene = Scene::holding(&with_field(21, &Cbor::encode(|c| c.uint(7u8))));
    let ours = scene.database.query("SELECT treasury FROM ada_pots ORDER BY id DESC LIMIT 1");
    let wrong = scene.status()["ledger"].take();
    assert_says(
        &wrong["stopped"]["reason"].to_string(),
        &format!("holds 7 lovelace, but the ledger has {ours}"),
    );

    let right = Cbor::encode(|c| c.uint(ours.parse::<u64>().unwrap()));
    let right = Scene::holding(&with_field(21, &right)).status()["ledger"].take();
    assert_eq!(right["stopped"], Value::Null);
    assert_eq!(right["checks"]["treasury_values"], wrong["checks"]["treasury_values"].as_u64().unwrap() + 1);
}

#[test]
fn lovelace_from_nowhere_fails_the_supply_at_the_next_boundary() {
    // A donation, which no input pays for.
    let scene = Scene::holding(&with_field(22, &Cbor::encode(|c| c.uint(5u8))));
    let stopped = &scene.status()["ledger"]["stopped"];
    assert_eq!(stopped["height"], TIP + 2);
    assert_says(
        &stopped["reason"].to_string(),
        "the pots hold 45000000000000005 lovelace, but the supply is 45000000000000000",
    );
    assert_eq!(stopped["epoch"].to_string(), scene.database.query("SELECT max(epoch_no) + 1 FROM ada_pots"));
}
