//! Memory over time, while millions of sealed results wait and the network goes on.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use chainsink_testkit::command::Chainsink;
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, Spec};

use super::{expect_totals, headings};
use crate::workbench::Workbench;
use crate::{print_table, verdict};

const LIMIT: ByteSize = ByteSize::mb(500);
/// Memory is flat if the last third of the run holds no more than this times the middle third's peak.
const FLAT: f64 = 1.1;
const ROWS: usize = 6;
/// Between samples, and between the network's new blocks.
const STEP: Duration = Duration::from_millis(100);

struct Sample {
    seconds: f64,
    loaded: u64,
    waiting: u64,
    rss: u64,
}

pub fn report(bench: &Workbench, seed: u64, backlog: u64, longest: Duration) -> Result<()> {
    eprintln!("Flow: making {backlog} blocks");
    let chain = Chain::new(Spec::new(seed)).grown(backlog);
    // Without latency the database is the slower side, so every queue before it fills.
    let (node, goal) = (MockNode::new(&chain), chain.sealed());
    let (database, chainsink) = (bench.new_database("flow")?, Chainsink::new(&bench.chainsink));
    let mut session = database.session()?;
    let mut height = || session.value("SELECT height FROM chainsink.cursor").unwrap_or(chain.root());

    eprintln!("Flow: watching memory for up to {longest:?}");
    let mut running =
        chainsink.command(["sync", "flow", "--access", &node.url(), "--database", &database.url()]).spawn();
    let (began, mut samples, mut reached) = (Instant::now(), Vec::new(), chain.root());
    while samples.len() < ROWS || began.elapsed() < longest && reached < goal {
        sleep(STEP);
        bench.check_interrupt()?;
        ensure!(!running.has_ended(), "chainsink has ended:\n{}", running.stderr().trim_end());
        chain.grow(1);
        reached = height();
        samples.push(Sample {
            seconds: began.elapsed().as_secs_f64(),
            loaded: reached - chain.root(),
            waiting: chain.sealed() - reached,
            rss: running.rss().context("measuring memory needs /proc")?,
        });
    }
    let peak = running.peak_rss().context("measuring memory needs /proc")?;
    running.interrupt().success();
    ensure!(
        reached > chain.root(),
        "chainsink committed nothing in {longest:?}\n  hint: raise --flow-seconds"
    );
    expect_totals(&database, &chain, height())?;
    print(&samples, peak, goal - chain.root());
    Ok(())
}

fn print(samples: &[Sample], peak: u64, backlog: u64) {
    let size = |bytes| ByteSize(bytes).display().si().to_string();
    let part = |index: usize, parts: usize| {
        &samples[index * samples.len() / parts..(index + 1) * samples.len() / parts]
    };
    let most = |samples: &[Sample]| samples.iter().map(|sample| sample.rss).max().unwrap_or(0);
    let rows = (0..ROWS).map(|index| part(index, ROWS)).map(|samples| {
        let Sample { seconds, loaded, waiting, .. } = samples[samples.len() - 1];
        vec![format!("{seconds:.0} s"), loaded.to_string(), waiting.to_string(), size(most(samples))]
    });
    let headings = headings(["up to", "blocks loaded", "results waiting", "highest RSS"]);
    print_table(
        &format!("Flow: memory with {backlog} sealed results waiting; one run"),
        [headings].into_iter().chain(rows),
    );
    let growth = most(part(2, 3)) as f64 / most(part(1, 3)) as f64;
    println!(
        "\nPeak RSS (under {}): {}, {}",
        size(LIMIT.as_u64()),
        size(peak),
        verdict(peak < LIMIT.as_u64())
    );
    println!(
        "The last third over the middle one (at most {FLAT}x): {growth:.2}x, {}",
        verdict(growth <= FLAT)
    );
}
