//! The ledger needs no other group, and no other group's rows depend on it.

use chainsink_testkit::command::digests;

use super::profiles::{ALL, Flags, SMALL_BATCHES};
use crate::support::cardano::sample::{rival, straight, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};
use crate::support::gate::{Gate, Moment};

/// Late enough for proposals to have been enacted, the last of them 29 blocks earlier.
const END: u64 = 700;
const EVERYTHING: &str = "--preset everything";
const ALONE: &str = "--preset minimal --with ledger";

fn loaded(flags: &str) -> Scene {
    let scene = Scene::new();
    scene.load(up_to(END), flags).succeeds();
    scene
}

#[test]
fn the_ledger_comes_and_goes_without_touching_governance_or_its_downloads() {
    // A row's xmin changes whenever it is written.
    const WRITTEN: &str = "SELECT string_agg(xmin || ' ' || id, ',') FROM (
        SELECT xmin, id FROM voting_anchor UNION ALL SELECT xmin, id FROM committee_hash
        UNION ALL SELECT xmin, id FROM constitution UNION ALL SELECT xmin, id FROM param_proposal
        UNION ALL SELECT xmin, id FROM voting_procedure UNION ALL SELECT xmin, id FROM off_chain_vote_fetch_error
    ) AS t";
    let scene = loaded(ALL);
    scene.database.query(
        "INSERT INTO off_chain_vote_fetch_error (voting_anchor_id, fetch_error, fetch_time, retry_count)
         VALUES (2, 'lost', now(), 0)",
    );
    let (written, without) = (scene.database.query(WRITTEN), digests(&scene.database));
    scene.load(up_to(END), "--with ledger").succeeds();
    let with = digests(&scene.database);
    assert!(scene.count("gov_action_proposal WHERE enacted_epoch > 0") > 0);
    assert!(with["cost_model"].0 > without["cost_model"].0);
    scene.command(&["rebuild", "ledger"]).succeeds();
    assert_eq!(digests(&scene.database), with);
    scene.command(&["drop", "ledger"]).succeeds();
    assert_eq!((scene.database.query(WRITTEN), digests(&scene.database)), (written, without));
}

#[test]
fn a_fork_and_a_rollback_undo_what_a_back_fill_of_the_ledger_did_to_governance() {
    let (scene, winner) = (loaded(ALL), rival(END - 10, END + 5));
    // The back-fill stops where its source does, with outcomes set that the rollback must clear.
    scene.load(up_to(END - 1), "--with ledger").is_refused("does not lead on", "a node");
    let outcomes = || scene.count("gov_action_proposal WHERE enacted_epoch > 0");
    let before = outcomes();
    scene.roll_back_to(END - 60);
    assert!(outcomes() < before);
    scene.verify();
    scene.load(up_to(END - 1), "").succeeds();
    scene.once(&Node::new(&winner), Via::Socket).succeeds();
    scene.assert_equals(&winner, EVERYTHING);
}

#[test]
fn alone_it_has_the_rows_of_a_full_load_through_a_kill_a_fork_and_a_deep_rollback() {
    let (scene, winner) = (Scene::new(), rival(END - 10, END + 5));
    let sync = scene.load(up_to(END - 30), ALONE).flags("--outputs pruned").flags(SMALL_BATCHES);
    let (gate, mut running) = Gate::hold(sync, &scene.database, Moment::Copying(END - 50));
    scene.await_answer(&mut running, "SELECT count(*) > 0 FROM block", "t");
    running.kill();
    gate.remove();
    scene.load(up_to(END - 30), "").succeeds();
    scene.roll_back_to(END / 2);
    scene.load(up_to(END), "").succeeds();
    scene.once(&Node::new(&winner), Via::Socket).succeeds();
    scene.verify();

    let (found, full) = (digests(&scene.database), straight(&winner).0);
    for table in
        "ada_pots epoch_param epoch_stake reward reward_rest pool_stat drep_distr drep_hash".split(' ')
    {
        assert!(found[table].0 > 0 && found[table] == full[table], "{table}");
    }
    for table in ["tx_out", "tx_in", "gov_action_proposal", "param_proposal", "voting_anchor", "epoch_state"]
    {
        assert_eq!(found[table].0, 0, "{table}");
    }
    scene.load(&winner, EVERYTHING).flags("--outputs all").succeeds();
    scene.assert_equals(&winner, EVERYTHING);
    assert_eq!(scene.count("chainsink.ledger_outputs"), 0);
}

#[test]
fn it_goes_on_when_utxo_and_governance_are_rebuilt_or_dropped() {
    const OUTPUTS: &str =
        "SELECT md5(string_agg(id || outputs::text, '' ORDER BY id)) FROM chainsink.ledger_outputs";
    let (scene, alone) = (Scene::new(), loaded(ALONE));
    scene.load(up_to(END - 7), "--preset minimal --with ledger,utxo,governance --addresses table").succeeds();
    let before = digests(&scene.database);
    for command in ["rebuild", "drop"] {
        assert_eq!(digests(&scene.database), before);
        ["utxo", "governance"].iter().for_each(|group| _ = scene.command(&[command, group]).succeeds());
    }
    scene.roll_back_to(END - 60);
    scene.load(up_to(END), "").succeeds();
    scene.verify();
    let mut found = digests(&scene.database);
    found.remove("address");
    assert_eq!(found, digests(&alone.database));
    assert_eq!(scene.database.query(OUTPUTS), alone.database.query(OUTPUTS));
}

#[test]
fn pruned_outputs_are_rebuilt_beside_it_but_not_taken_from_under_it() {
    let scene = loaded("--preset utxo-only --with ledger --outputs pruned");
    let before = digests(&scene.database);
    scene.command(&["drop", "utxo"]).is_refused("pruned", "chainsink drop ledger");
    scene.command(&["rebuild", "utxo"]).succeeds();
    assert_eq!(digests(&scene.database), before);
    scene.load(up_to(END - 50), "--with cbor").is_refused("does not lead on", "a node");
    scene
        .command(&["rebuild", "utxo"])
        .files(&scene.files(up_to(END)))
        .is_refused("unfinished", "let the sync finish");
}

#[test]
fn a_back_fill_of_it_outlives_the_groups_that_it_began_with() {
    let scene = loaded("--preset utxo-only --with governance");
    scene.load(up_to(END - 20), "--with ledger").is_refused("does not lead on", "a node");
    ["utxo", "governance"].iter().for_each(|group| _ = scene.command(&["drop", group]).succeeds());
    scene.load(up_to(END), "").succeeds();
    scene.assert_equals(up_to(END), ALONE);
}
