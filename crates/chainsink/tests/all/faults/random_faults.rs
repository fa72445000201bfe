//! `CHAINSINK_FAULTS` is how many faults each command is to reach, in whole rounds, and `CHAINSINK_SEED` the first
//! round's seed. A seed fixes the chain and the order of faults, but not the instant at which each lands.
//! `CHAINSINK_PASSES` is how often each kind of fault strikes in each phase of a round.

use std::time::Instant;

use chainsink_testkit::outside::say;

use super::support::bitcoin::Bitcoin;
use super::support::cardano::Cardano;
use super::support::flow::Flow;
use super::support::hive::Hive;
use super::support::machine::Machine;
use super::support::plan::Tally;
use super::support::round::Round;
use super::support::scenario::Scenario;
use super::support::seed::Seed;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// `quick` gives the same number of rounds with or without the full disk.
fn play<S: Scenario>(command: &str, quick: u64, scenario: fn(u64) -> S) {
    let (wanted, mut seed) = (setting("CHAINSINK_FAULTS", quick), setting("CHAINSINK_SEED", 0));
    // Making a chain and loading it straight cost the same for any number of faults, so a long run has long rounds.
    let passes = setting("CHAINSINK_PASSES", (wanted / 500).clamp(1, 4));
    let (began, mut machine, mut tally) = (Instant::now(), Machine::new(), Tally::default());
    while (tally.total() as u64) < wanted {
        Round::new(&mut machine, &mut scenario(seed), seed, passes).play(&mut tally);
        say(&format!("{command}, seed {seed}: {} faults so far, in {:.0?}", tally.total(), began.elapsed()));
        seed = seed.wrapping_add(1);
    }
    say(&format!("{command}:\n{tally}"));
}

#[test]
fn faults_in_every_phase_leave_what_a_straight_load_gives() {
    play("sync cardano", 50, Cardano::new);
}

#[test]
fn faults_in_every_phase_leave_what_a_straight_load_of_bitcoin_gives() {
    play("sync bitcoin", 50, Bitcoin::new);
}

#[test]
fn faults_in_every_phase_leave_what_a_straight_load_of_hive_gives() {
    play("sync hive", 20, Hive::new);
}

#[test]
fn faults_in_every_phase_leave_what_a_straight_load_of_flow_gives() {
    play("sync flow", 20, Flow::new);
}

#[test]
fn faults_in_every_phase_leave_what_a_straight_seeding_gives() {
    play("seed", 10, Seed::new);
}
