//! The conformance vectors that cardano-ledger's own tests dump: a state, transactions and ticks, and the state
//! after the last transaction.

mod cbor;
mod facts;
mod ours;
mod replay;
mod theirs;

use std::collections::BTreeMap;
use std::path::Path;

use chainsink_cardano::config::LedgerGenesis;
use chainsink_testkit::outside::say;
use ciborium::Value;
use walkdir::WalkDir;

use crate::support::{cardano_data, mainnet_genesis, outside_data};
use cbor::Item;
use facts::as_text;
use replay::Replay;
use theirs::State;

/// These set a parameter by hand in their last epoch. A replay has it from the start or never, so it differs in
/// this epoch's value or in the previous one's.
const SET_BY_HAND_LATE: [&str; 2] = [
    "TreasuryWithdrawal fails to ratify due to an increase in CommitteeMinSize",
    "Hard Fork can still be initiated with less than minimal committee size",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Agrees,
    AgreesWithWhatWasSetByHand,
    Differs,
}

fn check(vector: &Value, genesis: &LedgerGenesis, parameters: &Path) -> Outcome {
    let [config, first, last, events, title] = vector.fields();
    let title = title.as_text().unwrap();
    let begin = || Replay::new(genesis.clone(), config, first, parameters);
    let differences = |replay: &Replay, state| {
        let (ours, theirs) = (as_text(ours::facts(replay)), as_text(State::of(state).facts(parameters)));
        (ours != theirs)
            .then(|| format!("ours alone {:#?}, theirs alone {:#?}", &ours - &theirs, &theirs - &ours))
    };
    let mut plain = begin();
    assert_eq!(differences(&plain, first), None, "as {title} begins");
    plain.run(events.items()).expect(title);
    if differences(&plain, last).is_none() {
        return Outcome::Agrees;
    }
    let mut helped = begin();
    helped.set_by_hand(&plain.run.ledger, &State::of(last), parameters);
    helped.run(events.items()).expect(title);
    differences(&helped, last).map_or(Outcome::AgreesWithWhatWasSetByHand, |differences| {
        say(&format!("{title}: {differences}"));
        Outcome::Differs
    })
}

#[test]
fn the_ledger_ends_in_each_vectors_state() {
    let Some((folder, data)) = outside_data("vectors").zip(cardano_data()) else { return };
    let (genesis, parameters) = (mainnet_genesis(&data), folder.join("pparams-by-hash"));
    let mut by_rule = BTreeMap::<String, BTreeMap<Outcome, usize>>::new();
    let mut unexplained = Vec::new();
    let files = WalkDir::new(folder.join("Conway")).into_iter().map(Result::unwrap);
    for file in files.filter(|entry| entry.file_type().is_file()) {
        let vector = cbor::read(file.path());
        let title = vector.at(&[4]).as_text().unwrap();
        let rule = title.split('/').nth(3).unwrap();
        let outcome = check(&vector, &genesis, &parameters);
        if outcome == Outcome::Differs && !SET_BY_HAND_LATE.iter().any(|name| title.ends_with(name)) {
            unexplained.push(title.to_owned());
        }
        *by_rule.entry(rule.to_owned()).or_default().entry(outcome).or_default() += 1;
    }
    for (rule, counts) in &by_rule {
        say(&format!("{rule}: of {} vectors, {counts:?}", counts.values().sum::<usize>()));
    }
    assert!(by_rule.contains_key("RATIFY"));
    assert_eq!(unexplained, [""; 0]);
}
