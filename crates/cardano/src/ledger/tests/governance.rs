use super::*;
use crate::block::{ActionId, Credential, DRep, Voter};
use crate::ledger::governance::{Change, Event as Act, Outcome, Proposed, VoteChoice};

const DEPOSIT: u64 = 10;

fn drep(number: u8) -> Credential {
    Credential::Key([number; 28])
}

fn action(number: u8) -> ActionId {
    ActionId { tx: [number; 32], index: 0 }
}

impl World {
    /// Account n delegates to DRep n: the first has 200 lovelace, and the second 100. Account 3 has no DRep.
    fn with_dreps(major: u64) -> Self {
        let mut world = Self::new(Era::Conway, major);
        for (number, stake) in [(1, 200), (2, 100)] {
            world.register(number.into(), stake);
            world.act(Act::RegisterDRep(drep(number)));
            world.act(Act::Delegate(number.into(), DRep::Credential(drep(number))));
        }
        world.register(3, 0);
        world
    }

    fn act(&mut self, event: Act) {
        self.apply(Event::Governance(event));
    }

    fn propose(&mut self, number: u8, previous: Option<u8>, change: Change, approved_by: u8) {
        let (id, previous) = (action(number), previous.map(action));
        self.change(&[(0, -i128::from(DEPOSIT))]);
        self.act(Act::EndDormancy);
        self.act(Act::Propose(Proposed { id, previous, deposit: DEPOSIT, account: 3, change }));
        self.act(Act::Vote(id, Voter::DRep(drep(approved_by)), VoteChoice::Yes));
    }

    fn next_outcome(&mut self) -> Outcome {
        self.next_epoch().governance.unwrap()
    }
}

fn key_deposit(amount: u64) -> Change {
    Change::Parameters(numbers(&[(P::KEY_DEPOSIT, amount)]))
}

#[test]
fn a_proposal_is_enacted_an_epoch_after_it_passes_and_its_rivals_go_with_their_children() {
    let mut world = World::with_dreps(10);
    world.propose(1, None, key_deposit(5), 2);
    world.propose(2, Some(1), key_deposit(6), 1);
    world.propose(3, None, key_deposit(7), 1);
    assert_eq!(world.next_outcome().ratification.ratified, [action(3)], "exactly two thirds are enough");
    assert_eq!(world.ledger.params.key_deposit(), KEY_DEPOSIT);
    let outcome = world.next_outcome();
    assert_eq!((outcome.enacted, outcome.dropped), (vec![action(3)], vec![action(1), action(2)]));
    assert_eq!([world.ledger.params.key_deposit(), world.balance(3)], [7, 3 * DEPOSIT]);
}

#[test]
fn withdrawals_pass_only_while_the_treasury_lasts_and_a_new_constitution_delays_them() {
    let mut world = World::with_dreps(10);
    world.apply(Event::Move { changes: vec![(0, -100)], fee: 0, donation: 100 });
    world.propose(1, None, Change::Withdrawals(vec![(3, 40), (8, 20)]), 1);
    world.propose(2, None, Change::Withdrawals(vec![(3, 70)]), 1);
    world.propose(3, None, Change::Constitution, 1);
    assert_eq!(world.next_outcome().ratification.ratified, [action(3)]);
    assert_eq!(world.next_outcome().ratification.ratified, [action(1)]);
    assert_eq!(world.next_outcome().ratification.expired, [action(2)]);
    assert_eq!(world.ledger.treasury, 60, "account 8 is not registered");
    assert_eq!(world.next_outcome().dropped, [action(2)]);
}

#[test]
fn dreps_have_no_say_in_the_bootstrap_phase() {
    for (major, passes) in [(9, true), (10, false)] {
        let mut world = World::with_dreps(major);
        world.propose(1, None, key_deposit(5), 2);
        assert_eq!(world.next_outcome().ratification.ratified.len(), usize::from(passes));
    }
}

#[test]
fn in_the_bootstrap_phase_a_former_dreps_retirement_ends_the_new_delegation() {
    for (major, power) in [(9, 100), (10, 300)] {
        let mut world = World::with_dreps(major);
        world.act(Act::Delegate(1, DRep::Credential(drep(2))));
        world.act(Act::RetireDRep(drep(1)));
        assert_eq!(world.next_outcome().power.dreps.into_values().collect::<Vec<_>>(), [power]);
    }
}

#[test]
fn a_silent_drep_expires_but_not_for_epochs_with_nothing_to_vote_on() {
    let mut world = World::with_dreps(10);
    world.block(5, 0, None);
    world.propose(1, None, Change::Info, 2);
    assert_eq!(world.next_outcome().expiries[&drep(1)], 3 + 5);
    world.next_outcome();
    world.propose(2, None, key_deposit(5), 2);
    world.act(Act::RenewDRep(drep(2)));
    assert_eq!(world.next_outcome().ratification.ratified, []);
    assert_eq!(world.next_outcome().ratification.ratified, [action(2)], "in epoch 9 only the second counts");
}
