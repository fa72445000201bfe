//! On a generated chain through all eras, the ledger's tables agree with what the other tables imply.

use chainsink_testkit::cardano::Network;
use serde_json::Value;

use crate::support::cardano::sample::{NETWORK, lengthened};
use crate::support::cardano::{Scene, Sources};

/// Each selects one true or false for every row that it covers.
const RULES: [(&str, &str); 11] = [
    (
        "an epoch's stake is numbered in the order of the credentials, scripts first",
        "SELECT rank() OVER (PARTITION BY epoch_no ORDER BY s.id)
             = rank() OVER (PARTITION BY epoch_no ORDER BY script_hash IS NULL, hash_raw)
         FROM epoch_stake s JOIN stake_address a ON a.id = addr_id",
    ),
    (
        "the pots sum to the supply",
        "SELECT treasury + reserves + rewards + utxo + fees + deposits_stake + deposits_drep + deposits_proposal
             = 45e15 FROM ada_pots",
    ),
    (
        "the balances are what was paid, less what was withdrawn",
        "SELECT rewards = (SELECT coalesce(sum(amount), 0) FROM reward WHERE spendable_epoch <= p.epoch_no)
             + (SELECT coalesce(sum(amount), 0) FROM reward_rest WHERE spendable_epoch <= p.epoch_no)
             - (SELECT coalesce(sum(amount), 0) FROM withdrawal JOIN tx ON tx.id = tx_id WHERE tx.block_id < p.block_id)
         FROM ada_pots p",
    ),
    (
        "the deposits of DReps and proposals are those that are not yet refunded",
        "SELECT deposits_drep = (SELECT coalesce(sum(r.deposit), 0) FROM drep_registration r
             JOIN tx ON tx.id = tx_id WHERE tx.block_id < p.block_id) AND deposits_proposal = (
             SELECT coalesce(sum(g.deposit), 0) FROM gov_action_proposal g JOIN tx ON tx.id = tx_id
             WHERE tx.block_id < p.block_id AND coalesce(enacted_epoch, dropped_epoch, p.epoch_no + 1) > p.epoch_no)
         FROM ada_pots p",
    ),
    (
        "from Conway on, stake is at least the account's outputs, and exactly that without rewards or pointers",
        "SELECT s.amount >= held AND (s.amount = held OR addr_id IN (SELECT addr_id FROM reward UNION SELECT addr_id FROM reward_rest))
         FROM epoch_stake s JOIN epoch_state e ON e.epoch_no = s.epoch_no - 1 JOIN epoch_param p ON p.epoch_no = e.epoch_no,
             LATERAL (SELECT min(id) AS first FROM tx WHERE block_id >= p.block_id) AS t,
             LATERAL (SELECT coalesce(sum(value), 0) AS held FROM tx_out WHERE stake_address_id = s.addr_id
                 AND address !~ '^addr_test1[gf2t]' AND tx_id < first AND coalesce(consumed_by_tx_id >= first, true)) AS o
         WHERE first IS NOT NULL",
    ),
    (
        "a pool's figures sum its delegators'",
        "SELECT (stake::numeric, number_of_delegators::bigint) = (SELECT coalesce(sum(amount), 0), count(*) FROM epoch_stake
             WHERE pool_id = pool_hash_id AND epoch_no = s.epoch_no + 1) FROM pool_stat s",
    ),
    (
        "a member was in the pool's stake of the epoch in which it earned",
        "SELECT EXISTS (SELECT FROM epoch_stake s WHERE (s.addr_id, s.pool_id, s.epoch_no) = (r.addr_id, r.pool_id, earned_epoch))
         FROM reward r WHERE type = 'member'",
    ),
    (
        "what is ratified is enacted an epoch later",
        "SELECT enacted_epoch = ratified_epoch + 1 AND dropped_epoch IS NULL FROM gov_action_proposal
         WHERE ratified_epoch < (SELECT max(epoch_no) FROM block)",
    ),
    (
        "what expires does so on time, and is dropped an epoch later",
        "SELECT expired_epoch = expiration AND dropped_epoch = expired_epoch + 1 FROM gov_action_proposal
         WHERE expired_epoch < (SELECT max(epoch_no) FROM block)",
    ),
    (
        "each Conway epoch has a constitution, and a committee or no confidence",
        "SELECT constitution_id IS NOT NULL AND (committee_id IS NULL) <> (no_confidence_id IS NULL)
         FROM epoch_param LEFT JOIN epoch_state USING (epoch_no) WHERE protocol_major >= 9",
    ),
    (
        "deposits and fees are all known",
        "SELECT deposit IS NOT NULL FROM stake_registration UNION ALL SELECT fee IS NOT NULL FROM redeemer
         UNION ALL SELECT expiration IS NOT NULL FROM gov_action_proposal",
    ),
];

#[test]
fn every_check_passes_and_the_tables_agree_with_each_other() {
    // With the chain's own k, pools earn more than their costs. In the empty epochs at the end, proposals expire.
    let scene = Scene::new();
    Network { deepest_fork: None, ..NETWORK.clone() }.write_config(scene.chainsink.home()).unwrap();
    scene.sync().files(&scene.files(&lengthened(100))).succeeds();
    let ledger = &scene.status()["ledger"];
    assert_eq!(ledger["stopped"], Value::Null);
    assert_eq!(
        format!("{}|{}", ledger["checks"]["withdrawals"], ledger["checks"]["boundaries"]),
        scene.database.query("SELECT (SELECT count(*) FROM withdrawal), count(*) FROM ada_pots")
    );
    let broken = RULES.iter().filter(|(_, rule)| {
        scene
            .database
            .query(&format!("SELECT bool_and(coalesce(holds, false)) FROM ({rule}) AS rule (holds)"))
            != "t"
    });
    assert_eq!(broken.map(|(name, _)| *name).collect::<Vec<_>>(), [""; 0]);
    scene.command(&["verify"]).succeeds();
}
