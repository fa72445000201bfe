//! From the instant at which a node has the block with a seal, to the notification of the sealed block's commit.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use chainsink_testkit::command::Chainsink;
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, Fork, Spec};

use super::{LATENCY, expect_totals, headings};
use crate::tip::figures::{p99, time};
use crate::tip::follower::Follower;
use crate::workbench::Workbench;
use crate::{median, print_table, verdict};

const TARGET: f64 = 0.050;
const HISTORY: u64 = 1000;
/// Between one commit and the next seal. Mainnet makes a block in 800 ms.
const PAUSE: Duration = Duration::from_millis(100);
/// How many finalized blocks wait for their seals.
const UNSEALED: u64 = 10;
const WARM_UP: u64 = 5;

pub fn report(bench: &Workbench, seed: u64, seals: u64) -> Result<()> {
    let target = format!("99th percentile (under {})", time(TARGET));
    let mut rows = vec![headings(["latency of a call", "median", &target, "slowest"])];
    for latency in [Duration::ZERO, LATENCY] {
        eprintln!("Flow: seals at {latency:?} a call");
        let seconds = measure(bench, seed, seals, latency)?;
        rows.push(vec![
            format!("{} ms", latency.as_millis()),
            time(median(seconds.iter().copied())),
            format!("{}, {}", time(p99(&seconds)), verdict(p99(&seconds) < TARGET)),
            time(seconds.iter().copied().fold(0.0, f64::max)),
        ]);
    }
    print_table(&format!("Flow: from a seal's arrival to its commit; {seals} seals"), rows);
    Ok(())
}

fn measure(bench: &Workbench, seed: u64, seals: u64, latency: Duration) -> Result<Vec<f64>> {
    let chain = Chain::new(Spec::new(seed)).grown(HISTORY);
    chain.seal(chain.finalized());
    let execute = |height| chain.execute(height, Fork::Winner, &[0, 1]);
    (chain.sealed() + 1..=chain.finalized()).for_each(execute);
    while chain.finalized() < chain.sealed() + UNSEALED - 1 {
        execute(chain.finalize());
    }
    chain.finalize();

    let node = MockNode::with(&chain, |node| node.latency = latency);
    let (database, chainsink) = (bench.new_database("flow")?, Chainsink::new(&bench.chainsink));
    let command = chainsink.command(["sync", "flow", "--access", &node.url()]);
    let mut follower = Follower::start(command, &database.url())?;
    let is_ready = format!(
        "SELECT stage = 'ready' AND height = {} FROM chainsink.state, chainsink.cursor",
        chain.sealed()
    );
    follower.wait_until_idle(|| {
        database
            .session()
            .and_then(|mut session| session.value::<String>(&is_ready))
            .is_ok_and(|is| is == "t")
    });
    bench.settle()?;

    let mut seconds = Vec::new();
    for _ in 0..WARM_UP + seals {
        bench.check_interrupt()?;
        execute(chain.finalized());
        sleep(PAUSE);
        let (height, arrival) = (chain.sealed() + 1, Instant::now());
        chain.seal(height);
        follower.wait_for_block(chain.block_id(height))?;
        seconds.push(arrival.elapsed().as_secs_f64());
    }
    expect_totals(&database, &chain, chain.sealed())?;
    Ok(seconds.split_off(WARM_UP as usize))
}
