//! A block several times the size of `--memory` stays within it, and is stored whole or not at all.

use std::sync::LazyLock;

use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{Chain, Flavour, set_hashes};
use chainsink_testkit::command::{Invocation, Running};

use super::support::scene::Scene;
use super::support::{PAYMENTS, TIP, sample};
use crate::support::gate::{Gate, Moment};

const MEMORY: u64 = 64_000_000;
const LARGE: usize = TIP as usize + 1;
const IN_THE_MIDDLE: Moment = Moment::CopyingRow { table: "tx", condition: "NEW.index = 5000" };

static CHAIN: LazyLock<Chain> = LazyLock::new(|| with_a_block_of(3 * MEMORY));

fn with_a_block_of(bytes: u64) -> Chain {
    const BALLAST: usize = 20_000;
    let mut chain = sample(Flavour::Bsv);
    chain.push(|generator| generator.grow_with_ballast(bytes as usize / BALLAST, BALLAST));
    assert!(chain.blocks[LARGE].total_size() as u64 > bytes);
    chain.grown(1, PAYMENTS)
}

fn with_little_memory(sync: Invocation) -> Invocation {
    sync.option("--memory", format!("{MEMORY}B"))
}

#[track_caller]
fn assert_ends_within_memory(mut running: Running) {
    let mut peak = None;
    running.wait_until("it is done", |running| {
        peak = peak.max(running.peak_rss());
        running.stderr().contains("done in")
    });
    running.wait().success();
    assert!(peak.unwrap() <= MEMORY, "it held {peak:?} bytes");
}

/// By totals and hashes, since the rows as text would be 400 MB.
#[track_caller]
fn assert_holds(scene: &Scene, chain: &Chain) {
    let (block, ledger) = (&chain.blocks[LARGE], chain.ledger());
    let scripts = block.txdata.iter().flat_map(|tx| &tx.output).map(|output| output.script_pubkey.len());
    let found = scene.database.query(&format!(
        "SELECT tx_count, size, (SELECT sum(length(script)) FROM output JOIN tx ON tx.id = tx_id WHERE height = {LARGE})
         FROM block WHERE height = {LARGE}"
    ));
    assert_eq!(found, format!("{}|{}|{}", block.txdata.len(), block.total_size(), scripts.sum::<usize>()));
    assert_eq!(
        scene.figures()["hash_serialized_3"],
        set_hashes::figures(ledger.records())["hash_serialized_3"]
    );
}

#[track_caller]
fn assert_shows_none_of_it(scene: &Scene) {
    let ledger = CHAIN.ledger_at(scene.height().unwrap());
    assert!(ledger.totals.blocks <= LARGE as u64);
    let counts =
        ["tx", "input", "output"].map(|table| scene.database.query(&format!("SELECT count(*) FROM {table}")));
    let totals = ledger.totals;
    assert_eq!(counts, [totals.transactions, totals.inputs, totals.outputs].map(|count| count.to_string()));
}

#[test]
fn from_a_file_no_reader_sees_part_of_it_and_a_kill_in_the_middle_leaves_none() {
    let scene = Scene::new(Flavour::Bsv);
    let folder = scene.block_files(&CHAIN.blocks);
    let sync = || with_little_memory(scene.load_folder(&folder));
    let (gate, running) = Gate::hold(sync(), &scene.database, IN_THE_MIDDLE);
    assert_shows_none_of_it(&scene);
    running.kill();
    gate.remove();
    assert_shows_none_of_it(&scene);

    assert_ends_within_memory(sync().spawn());
    assert_holds(&scene, &CHAIN);
}

#[test]
fn from_a_node_at_the_tip_it_marks_nothing_as_spent_until_it_is_whole() {
    let (scene, node) =
        (Scene::holding(&sample(Flavour::Bsv)), MockNode::new(Program::Teranode, &CHAIN.blocks));
    let (gate, running) = Gate::hold(with_little_memory(scene.once(&node)), &scene.database, IN_THE_MIDDLE);
    scene.assert_holds(CHAIN.up_to(TIP));
    gate.open();
    assert_ends_within_memory(running);
    assert_holds(&scene, &CHAIN);

    scene.command(&["rollback"]).option("--to-height", TIP).succeeds();
    scene.assert_holds(CHAIN.up_to(TIP));
}

#[test]
fn as_hex_in_a_json_reply_it_stays_within_memory_too() {
    let (chain, scene) = (with_a_block_of(MEMORY), Scene::new(Flavour::Bsv));
    let node = MockNode::new(Program::CoreWithoutRest, &chain.blocks);
    assert_ends_within_memory(with_little_memory(scene.once(&node)).spawn());
    assert_holds(&scene, &chain);
}

#[test]
fn one_transaction_that_memory_cannot_hold_is_refused_until_there_is_more() {
    let (mut chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    chain.push(|generator| generator.grow_with_ballast(1, 20_000_000));
    let folder = scene.block_files(&chain.blocks);
    with_little_memory(scene.load_folder(&folder)).is_refused("too large", "--memory");
    scene.load_folder(&folder).succeeds();
    scene.assert_unspent(&chain.ledger());
}
