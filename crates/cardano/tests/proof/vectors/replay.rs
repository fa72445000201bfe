//! Runs a vector's events through the product's decoder and ledger.

use std::path::Path;

use anyhow::Result;
use chainsink_cardano::block::Era;
use chainsink_cardano::config::LedgerGenesis;
use chainsink_cardano::ledger::governance::Power;
use chainsink_cardano::ledger::{CowArc, InMemory, Ledger, Spent};
use chainsink_testkit::cardano::{self as forged, BlockPlan, Network, TxParts};
use ciborium::Value;
use itertools::Itertools;
use minicbor::Decoder;

use super::cbor::Item;
use super::theirs::State;
use crate::support::decode;

const TRANSACTION: u64 = 0;
const SLOTS_PASS: u64 = 1;
const EPOCHS_PASS: u64 = 2;

pub struct Replay {
    pub run: InMemory,
    /// As counted at the last boundary.
    pub power: Power,
    slot: u64,
}

impl Replay {
    /// Every vector begins with only a committee, parameters and one output.
    pub fn new(genesis: LedgerGenesis, config: &Value, first: &Value, parameters: &Path) -> Self {
        let [slot, epoch_slots, security, supply] = [0, 2, 6, 9].map(|index| config.at(&[index]).number());
        let active_slots = config.at(&[10]).ratio();
        let mut run = InMemory::new(LedgerGenesis {
            mainnet: false,
            supply,
            epoch_slots,
            active_slots,
            security,
            ..genesis
        });
        let (state, ledger) = (State::of(first), &mut run.ledger);
        (ledger.era, ledger.epoch) = (Era::Conway, state.epoch);
        [ledger.treasury, ledger.reserves] = state.pots;
        [ledger.params, ledger.previous_params] = state.parameters(parameters).map(CowArc::new);
        ledger.governance.enacted.committee = state.governance.at(&[1]).committee();
        ledger.governance.dreps.dormant_epochs = state.voters.at(&[2]).number();
        for (input, output) in state.outputs.at(&[0]).entries() {
            let lovelace = output.at(&[1]).number();
            ledger.outputs.total += lovelace;
            run.outputs.insert(input.input(), Spent { lovelace, account: None });
        }
        Self { run, power: Power::default(), slot }
    }

    /// A vector's two states were taken before its first transaction and after its last.
    pub fn run(&mut self, events: &[Value]) -> Result<()> {
        let is_transaction = |event: &Value| event.at(&[0]).number() == TRANSACTION;
        let Some((first, last)) = events.iter().positions(is_transaction).minmax().into_option() else {
            return Ok(());
        };
        self.slot = events[first].at(&[3]).number();
        events[first..=last].iter().try_for_each(|event| self.apply(event.items()))
    }

    /// Some of cardano-ledger's tests write parameters or the quorum straight into the state, which no event
    /// records. This takes from `last` those that the `plain` replay did not arrive at.
    pub fn set_by_hand(&mut self, plain: &Ledger, last: &State<'_>, parameters: &Path) {
        let ledger = &mut self.run.ledger;
        // If a proposal has changed a parameter since, the previous epoch's value is the one set by hand.
        for (ours, theirs) in
            [&plain.params, &plain.previous_params].into_iter().zip(last.parameters(parameters))
        {
            ledger.params.0.0.extend(theirs.0.0.into_iter().filter(|(key, value)| ours.0.0[key] != *value));
        }
        let quorums = plain.governance.enacted.committee.as_ref().zip(last.governance.at(&[1]).committee());
        if let Some((_, theirs)) = quorums.filter(|(ours, theirs)| ours.quorum != theirs.quorum) {
            ledger.governance.enacted.committee.as_mut().unwrap().quorum = theirs.quorum;
        }
    }

    fn apply(&mut self, event: &[Value]) -> Result<()> {
        let InMemory { ledger, genesis, .. } = &mut self.run;
        match event[0].number() {
            // One that the network refuses is in no block.
            TRANSACTION if event[2].as_bool() == Some(false) => {}
            TRANSACTION => {
                let block = in_a_block(event[1].as_bytes().unwrap());
                self.run.apply_tx(&decode(&block).txs[0], self.slot, 0)?;
            }
            SLOTS_PASS => {
                self.slot += event[1].number();
                ledger.pass_to(self.slot.saturating_sub(ledger.epoch * genesis.epoch_slots), genesis);
            }
            EPOCHS_PASS => {
                for _ in 0..event[1].number() {
                    self.power = ledger.next_epoch(genesis).governance.unwrap().power;
                }
            }
            other => panic!("no event has the number {other}"),
        }
        Ok(())
    }
}

fn in_a_block(tx: &[u8]) -> Vec<u8> {
    const NULL: &[u8] = &[0xf6];
    const TRUE: &[u8] = &[0xf5];
    let mut decoder = Decoder::new(tx);
    decoder.array().unwrap();
    let [body, witnesses, is_valid, auxiliary] = [(); 4].map(|()| {
        let start = decoder.position();
        decoder.skip().unwrap();
        tx[start..decoder.position()].to_vec()
    });
    let auxiliary_data = Some(auxiliary).filter(|data| data != NULL);
    let parts = TxParts { body, witnesses, auxiliary_data, is_valid: is_valid == TRUE };
    BlockPlan::new(forged::Era::Conway, None, 0).forge(&Network::devnet(Vec::new()), &[parts]).bytes
}
