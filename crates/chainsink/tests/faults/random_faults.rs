//! `CHAINSINK_FAULTS` is how many faults to reach, in whole rounds, and `CHAINSINK_SEED` the first round's seed.
//! A seed fixes the chain and the order of faults, but not the instant at which each lands.

use std::time::Instant;

use crate::support::plan::Tally;
use crate::support::round::{Machine, Round};
use crate::support::say;

/// Four rounds, with or without the full disk.
const QUICK: u64 = 100;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

#[test]
fn faults_in_every_phase_leave_what_a_straight_load_gives() {
    let (wanted, mut seed) = (setting("CHAINSINK_FAULTS", QUICK), setting("CHAINSINK_SEED", 0));
    let (began, mut machine, mut tally) = (Instant::now(), Machine::new(), Tally::default());
    while (tally.total() as u64) < wanted {
        Round::new(&mut machine, seed).play(&mut tally);
        say(&format!("seed {seed}: {} faults so far, in {:.0?}", tally.total(), began.elapsed()));
        seed = seed.wrapping_add(1);
    }
    say(&tally.to_string());
}
