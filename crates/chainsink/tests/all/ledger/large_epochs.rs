//! With many delegators, an epoch's stake and rewards commit after its first block, and hold no block up.

use std::sync::LazyLock;

use chainsink_testkit::cardano::{Block, BlockPlan, Crowd, Era, Network};
use chainsink_testkit::command::{Running, assert_same, digests};

use crate::support::cardano::sample::NETWORK;
use crate::support::cardano::{Node, Scene, Sources, Via};

const DELEGATORS: u32 = 6_000;
/// The first with both stake and rewards, which together are many rows.
const EPOCH: usize = 4;

struct Sample {
    network: Network,
    blocks: Vec<Block>,
    /// How many of them are before [`EPOCH`].
    before: usize,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let mut crowd = Crowd::new(1, DELEGATORS);
    let before = EPOCH * crowd.blocks_per_epoch();
    Sample { blocks: crowd.by_ref().take(before + 6).collect(), network: crowd.network, before }
});

/// An epoch's last row waits for as long as `test.hold` has one.
const HOLD: &str = "
    CREATE SCHEMA test; CREATE TABLE test.hold AS SELECT 1 AS one;
    CREATE FUNCTION test.wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        WHILE EXISTS (SELECT FROM test.hold) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NEW;
    END $$;
    CREATE TRIGGER wait BEFORE INSERT ON epoch_stake_progress FOR EACH ROW EXECUTE FUNCTION test.wait()";
const RELEASE: &str = "DELETE FROM test.hold";
const IS_HELD: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
const NEW_ROWS: &str = "SELECT (SELECT count(*) FROM epoch_stake WHERE epoch_no = 5),
    EXISTS (SELECT FROM reward WHERE spendable_epoch = 4), EXISTS (SELECT FROM epoch_stake_progress WHERE epoch_no = 5)";

fn holding(blocks: &[Block]) -> Scene {
    let scene = Scene::new();
    assert_eq!(SAMPLE.network.security_parameter, NETWORK.security_parameter);
    Network { deepest_fork: Some(4), ..SAMPLE.network.clone() }.write_config(scene.chainsink.home()).unwrap();
    scene.sync().files(&scene.files(blocks)).succeeds();
    scene
}

/// Follows past the boundary as far as so many blocks, while the epoch's rows cannot commit.
fn held_after(blocks: usize) -> (Scene, Node, Running) {
    let (before, after) = SAMPLE.blocks.split_at(SAMPLE.before);
    let (scene, node) = (holding(before), Node::new(before));
    scene.database.query(HOLD);
    let mut running = scene.follow(&node, Via::Socket);
    node.append(&after[..1]);
    scene.await_answer(&mut running, IS_HELD, "1");
    node.append(&after[1..blocks]);
    scene.await_tip(&mut running, &node);
    assert_eq!(scene.database.query(NEW_ROWS), "0|f|f");
    (scene, node, running)
}

#[test]
fn blocks_go_on_meanwhile_and_a_restart_writes_what_a_crash_lost() {
    let (scene, _node, running) = held_after(6);
    scene.command(&["verify"]).succeeds();
    running.kill();
    scene.database.query(RELEASE);
    scene.sync().files(&scene.files(&SAMPLE.blocks)).succeeds();
    assert_same(&digests(&scene.database), &digests(&holding(&SAMPLE.blocks).database));
}

#[test]
fn a_fork_does_not_wait_for_the_rows_and_leaves_no_trace() {
    let (scene, node, mut running) = held_after(2);
    let rival = |shared: usize, length: usize| {
        let mut blocks = SAMPLE.blocks[..shared].to_vec();
        for _ in shared..length {
            let slot = SAMPLE.blocks[blocks.len()].slot + 1;
            blocks.push(
                BlockPlan::new(Era::Conway, blocks.last().map(Block::tip), slot).forge(&SAMPLE.network, &[]),
            );
        }
        blocks
    };
    // One fork keeps the epoch's first block, and the next parts before it.
    let winner = rival(SAMPLE.before - 1, SAMPLE.before + 4);
    for chain in [&rival(SAMPLE.before + 1, SAMPLE.before + 3), &winner] {
        node.switch_to(chain);
        scene.await_tip(&mut running, &node);
    }
    scene.database.query(RELEASE);
    scene.await_answer(&mut running, NEW_ROWS, format!("{}|t|t", DELEGATORS + 1));
    assert_same(&digests(&scene.database), &digests(&holding(&winner).database));
}
