//! Blocks that arrive one by one, at the head of a loaded and indexed database.

use anyhow::{Context, Result};
use chainsink_testkit::command::Chainsink;
use chainsink_testkit::hive::Chain;
use chainsink_testkit::hive::node::{MockNode, PROPERTIES};

use super::input::BLOCK_TRANSACTIONS;
use crate::tip::figures::{p99, time};
use crate::tip::follower::Follower;
use crate::workbench::Workbench;
use crate::{median, print_table, verdict};

const TARGET_SECONDS: f64 = 0.02;

/// A block's time runs from the first call that finds it on the node to the notification of its commit. So it has
/// fetching and decoding in it, but neither latency nor the wait between two looks at the node.
pub fn report(bench: &Workbench, seed: u64, history: u32, blocks: u32) -> Result<()> {
    eprintln!("Hive: following {blocks} blocks");
    let chain = Chain::new(seed, history + blocks, BLOCK_TRANSACTIONS);
    let (node, database) = (MockNode::new(chain.up_to(history)), bench.new_database("live")?);
    let chainsink = Chainsink::new(&bench.chainsink);
    let sync = || chainsink.command(["sync", "hive", "--api", &node.url()]);
    sync().args(["--once", "--database", &database.url()]).succeeds();
    bench.settle()?;

    let (mut follower, mut seconds) = (Follower::start(sync(), &database.url())?, Vec::new());
    let calls = node.calls(PROPERTIES);
    follower.wait_until_idle(|| node.calls(PROPERTIES) > calls + 4);
    for number in history + 1..=chain.height() {
        bench.check_interrupt()?;
        node.switch_to(chain.up_to(number));
        follower.wait_for_block(chain.block(number).id)?;
        seconds.push(node.first_seen().context("a block came without a call")?.elapsed().as_secs_f64());
    }

    let operations = chain.blocks[history as usize..].iter().map(|block| block.operations.len() as f64);
    let judged = |seconds| format!("{}, {}", time(seconds), verdict(seconds < TARGET_SECONDS));
    print_table(
        &format!("Hive, {blocks} live blocks after {history}: found on the node to notified"),
        [
            ["operations in a block", "target", "median", "p99"].map(String::from).to_vec(),
            vec![
                format!("{:.0}", median(operations)),
                format!("under {}", time(TARGET_SECONDS)),
                judged(median(seconds.iter().copied())),
                judged(p99(&seconds)),
            ],
        ],
    );
    Ok(())
}
