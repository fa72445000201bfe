//! Blocks a second from a distant node: into an empty database, and into an indexed one after a downtime.

use std::ffi::OsStr;

use anyhow::Result;
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, Spec};

use super::{LATENCY, expect_totals, headings, one_by_one};
use crate::tip::figures::time;
use crate::workbench::Workbench;
use crate::{median, print_table, sync, verdict};

const SPEEDUP: f64 = 20.0;
/// The baseline takes as long for each block as for any other, so a few tell its rate.
const BASELINE_BLOCKS: u64 = 100;

struct Load {
    blocks: u64,
    seconds: f64,
    cpu_seconds: f64,
    calls: u64,
}

pub fn report(bench: &Workbench, seed: u64, blocks: u64, runs: usize) -> Result<()> {
    let sample = BASELINE_BLOCKS.min(blocks / 2);
    let (mut baselines, mut first, mut later) = (Vec::new(), Vec::new(), Vec::new());
    for run in 1..=runs {
        eprintln!("Flow: catching up, run {run} of {runs}");
        let chain = Chain::new(Spec::new(seed));
        let node = MockNode::with(&chain, |node| node.latency = LATENCY);
        let (database, url) = (bench.new_database("flow")?, node.url());
        for (loads, more) in [(&mut first, blocks), (&mut later, blocks / 2)] {
            let (sealed, calls) = (chain.sealed(), node.calls(""));
            chain.grow(more);
            bench.settle()?;
            let run =
                sync::run(&database, ["sync", "flow", "--once", "--access", &url].map(OsStr::new), None)?;
            expect_totals(&database, &chain, chain.sealed())?;
            let (blocks, calls) = (chain.sealed() - sealed, node.calls("") - calls);
            loads.push(Load { blocks, seconds: run.seconds, cpu_seconds: run.cpu_seconds, calls });
        }
        let calls = node.calls("");
        let seconds = one_by_one::read(url, chain.root() + 1..chain.root() + 1 + sample)?;
        baselines.push(Load {
            blocks: sample,
            seconds,
            cpu_seconds: f64::NAN,
            calls: node.calls("") - calls,
        });
    }

    let rate = |loads: &[Load]| median(loads.iter().map(|load| load.blocks as f64 / load.seconds));
    let row = |name: &str, loads: &[Load], is_chainsink: bool| {
        let of = |figure: fn(&Load) -> f64| median(loads.iter().map(figure));
        let speedup = rate(loads) / rate(&baselines);
        let own = |cell: String| if is_chainsink { cell } else { "-".to_owned() };
        vec![
            name.to_owned(),
            loads[0].blocks.to_string(),
            time(of(|load| load.seconds)),
            own(time(of(|load| load.cpu_seconds))),
            format!("{:.1}", of(|load| load.calls as f64 / load.blocks as f64)),
            format!("{:.0}", rate(loads)),
            own(format!("{speedup:.1}x, {}", verdict(speedup >= SPEEDUP))),
        ]
    };
    let target = format!("speed-up (at least {SPEEDUP}x)");
    print_table(
        &format!("Flow: catching up at {LATENCY:?} a call; median of {runs}"),
        [
            headings(["", "blocks", "time", "own CPU time", "calls a block", "blocks a second", &target]),
            row("one block at a time, storing nothing", &baselines, false),
            row("chainsink: a first load, with its indexes", &first, true),
            row("chainsink: after a downtime", &later, true),
        ],
    );
    Ok(())
}
