//! Dolos imports the chains that chainsink loads.

use std::io::{Read, Seek};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use chainsink_testkit::dolos::Dolos;

use crate::chain::Chain;
use crate::sync::Input;
use crate::workbench::{Workbench, warm};
use crate::{print_table, verdict};

const SPEEDUP: f64 = 10.0;

/// `loaded` is a chain with the seconds that chainsink has taken for it.
pub fn report(
    bench: &Workbench,
    program: &Path,
    limit: u64,
    loaded: (&Chain, f64),
    others: &[Chain],
) -> Result<()> {
    let compare = |chain: &Chain, ours: f64| -> Result<_> {
        eprintln!("{}: importing with Dolos", chain.label);
        let (theirs, has_finished) = import(bench, program, chain, Duration::from_secs(limit))?;
        let (over, speedup) = (if has_finished { "" } else { "over " }, theirs / ours);
        let verdict =
            if has_finished || speedup >= SPEEDUP { verdict(speedup >= SPEEDUP) } else { "undecided" };
        eprintln!("{}: chainsink took {ours:.2} s, Dolos {over}{theirs:.2} s", chain.label);
        Ok(vec![
            chain.label.clone(),
            format!("{ours:.2} s"),
            format!("{over}{theirs:.2} s"),
            format!("{over}{speedup:.1}x, {verdict}"),
        ])
    };
    let target = format!("speed-up; target {SPEEDUP}x on a large chain");
    let mut rows = vec![["", "chainsink", "Dolos", &target].map(String::from).to_vec()];
    for chain in others {
        let ours = chain.load(&bench.new_database("chainsink")?, None)?.seconds;
        rows.push(compare(chain, ours)?);
    }
    rows.push(compare(loaded.0, loaded.1)?);
    print_table("Against Dolos, both with a ledger; one run each", rows);
    Ok(())
}

/// The seconds that it ran, and whether it finished.
fn import(bench: &Workbench, program: &Path, chain: &Chain, limit: Duration) -> Result<(f64, bool)> {
    let dolos = Dolos::new(program, &chain.config, &chain.db, bench.folder.path())?;
    let mut log = tempfile::tempfile_in(bench.folder.path())?;
    bench.settle()?;
    warm(&chain.db)?;
    let start = Instant::now();
    let mut child = dolos.import().stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
    while child.try_wait()?.is_none() && start.elapsed() < limit && bench.check_interrupt().is_ok() {
        thread::sleep(Duration::from_millis(10));
    }
    let (seconds, ended) = (start.elapsed().as_secs_f64(), child.try_wait()?);
    child.kill()?;
    child.wait()?;
    bench.check_interrupt()?;
    let mut said = String::new();
    log.rewind()?;
    log.read_to_string(&mut said)?;
    ensure!(
        ended.is_none_or(|status| status.success()),
        "Dolos failed on {}:\n{}",
        chain.label,
        said.trim_end()
    );
    Ok((seconds, ended.is_some()))
}
