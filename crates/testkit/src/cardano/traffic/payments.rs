//! Chooses what a transaction spends and whom it pays, and balances the two.

use super::addresses::{Address, AddressBook, Lock};
use super::coins::Datum;
use super::data::DataSource;
use super::draft::{Draft, Output};
use super::scripts::Script;
use super::{Context, Traffic};
use crate::cardano::Shape;
use crate::cardano::block::Era;
use crate::cardano::network::{ADA, FEE_PER_BYTE, FEE_PER_TRANSACTION};

/// Weights and counts. With contracts and the bank on top, about nine outputs in ten get spent.
const INPUT_COUNTS: [(u64, usize); 6] = [(400, 1), (290, 2), (160, 3), (100, 4), (41, 7), (9, 18)];
const OUTPUT_COUNTS: [(u64, usize); 6] = [(80, 1), (470, 2), (250, 3), (130, 4), (58, 7), (12, 22)];
const CONTRACT_SPENDS: f64 = 0.25;
const CONTRACT_OUTPUTS: f64 = 0.12;
/// The bank's change and Byron's outputs never go to the busy address, which leaves it 5% of all.
const BUSY_OUTPUTS: f64 = 0.055;

impl Traffic {
    pub(super) fn choose_inputs(&mut self, draft: &mut Draft) {
        let random = &mut self.context.random;
        if self.context.shape == Shape::ManyKeys {
            draft.inputs.extend(self.wallets.take_recent(random, |_| true));
            if random.chance(0.25) {
                draft.inputs.extend(self.wallets.take_old(random));
            }
            return;
        }
        for _ in 0..random.weighted(&INPUT_COUNTS) {
            draft.inputs.extend(self.wallets.take(random));
        }
        if random.chance(CONTRACT_SPENDS) {
            for _ in 0..random.weighted(&[(78, 1), (16, 2), (6, 4)]) {
                draft.inputs.extend(self.contracts.take(random));
            }
        }
    }

    pub(super) fn choose_outputs(&mut self, draft: &mut Draft) {
        if self.context.shape == Shape::ManyKeys {
            return scatter(draft, &mut self.context);
        }
        for _ in 0..self.context.random.weighted(&OUTPUT_COUNTS) {
            let context = &mut self.context;
            // Without a busy address no number is drawn, so that each seed keeps its chain.
            let output = if context.has_busy_address
                && context.era > Era::Byron
                && context.random.chance(BUSY_OUTPUTS)
            {
                Output::to(AddressBook::busy(&context.catalog))
            } else if context.era >= Era::Alonzo && context.random.chance(CONTRACT_OUTPUTS) {
                contract_output(draft, context)
            } else if let Some(pointer) = self.staking.latest_registration
                && context.random.chance(0.001)
            {
                Output::to(Address::pointing_at(pointer, &mut context.random))
            } else {
                Output::to(context.recipient())
            };
            draft.outputs.push(output);
        }
    }

    /// Sees that the inputs cover the outputs, the deposits and any likely fee.
    pub(super) fn fund(&mut self, draft: &mut Draft) {
        for output in &mut draft.outputs {
            output.lovelace = output.least_lovelace();
        }
        let shortfall = fee_allowance(draft) as i64 - surplus(draft);
        if shortfall <= 0 && !draft.inputs.is_empty() {
            return;
        }
        let context = &mut self.context;
        // Lending a fraction of what is left, the bank outlasts a chain of any length.
        let loan = shortfall.max(0) as u64 + context.random.below(self.bank.lovelace / 1_000_000);
        let address = AddressBook::exchange(&context.catalog, context.era, 0);
        draft.outputs.push(Output { lovelace: self.bank.lovelace - loan, ..Output::to(address) });
        draft.inputs.push(self.bank.clone());
        draft.draws_on_bank = true;
    }
}

/// Sets a fee near the ledger's minimum, and shares out what is left among the outputs.
pub fn balance(draft: &mut Draft, witness_size: usize, context: &mut Context) {
    let size = witness_size + size_without_witnesses(draft, context);
    let fee = FEE_PER_TRANSACTION + FEE_PER_BYTE * size as u64 + context.redeemer_fees(draft);
    draft.fee = fee.min(fee_allowance(draft));

    let mut spare = surplus(draft) as u64 - draft.fee;
    let change = draft.outputs.len() - 1 - usize::from(draft.draws_on_bank);
    for output in &mut draft.outputs[..change] {
        let most = if context.shape == Shape::ManyKeys { spare.min(ADA) } else { spare };
        let payment = context.random.skewed(most, 2);
        output.lovelace += payment;
        spare -= payment;
    }
    draft.outputs[change].lovelace += spare;
}

/// An estimate on the high side, since the body cannot be encoded before its fee is known.
fn size_without_witnesses(draft: &Draft, context: &Context) -> usize {
    let assets: usize = draft.outputs.iter().map(|output| output.assets.len()).sum();
    let items = draft.inputs.len() + draft.outputs.len() + assets;
    let scripts = draft.outputs.iter().filter_map(|output| output.script);
    let encoded = draft.certificates.iter().chain(&draft.proposals).chain(&draft.update).chain(&draft.votes);
    150 * (items + 3)
        + scripts.map(|script| context.catalog.encode_script(script).len()).sum::<usize>()
        + encoded.map(Vec::len).sum::<usize>()
        + draft.auxiliary_data.as_ref().map_or(0, |data| data.bytes.len())
}

fn fee_allowance(draft: &Draft) -> u64 {
    ADA + (draft.script_uses.len() + draft.inputs.len()) as u64 * ADA / 2
}

fn surplus(draft: &Draft) -> i64 {
    let consumed: u64 = draft.inputs.iter().map(|coin| coin.lovelace).sum();
    let produced: u64 = draft.outputs.iter().map(|output| output.lovelace).sum();
    (consumed + draft.withdrawn()) as i64 - (produced + draft.donation) as i64 - draft.deposit
}

fn contract_output(draft: &mut Draft, context: &mut Context) -> Output {
    let Context { random, catalog, addresses, data, era, .. } = context;
    let script = Script::validator(*era, random);
    // Some contracts let the sender keep the stake.
    let stake = random.chance(0.25).then(|| addresses.any_wallet(random));
    let content = match random.below(10) {
        0 => DataSource::constructor(random),
        1 => data.old(true, random),
        _ => data.new_large(),
    };
    let datum = if script.language() > 1 && random.chance(0.8) {
        Datum::Inline(content)
    } else {
        if random.chance(0.5) {
            draft.witness_datums.push(content);
        }
        Datum::Hashed(content)
    };
    Output { datum: Some(datum), ..Output::to(Address::of_script(catalog, script, stake)) }
}

/// Four small outputs under mostly new keys, and change.
fn scatter(draft: &mut Draft, context: &mut Context) {
    for _ in 0..4 {
        if context.era == Era::Byron {
            draft.outputs.push(Output::to(Address::byron(&mut context.random)));
            continue;
        }
        let Context { random, catalog, addresses, data, era, .. } = context;
        let stake = if random.chance(0.75) { addresses.new_wallet() } else { addresses.any_wallet(random) };
        let mut output = Output::to(Address::of_key(catalog, Some(stake), random));
        if *era >= Era::Alonzo && random.chance(0.45) {
            let content = if random.chance(0.85) { data.new_small() } else { data.old(false, random) };
            if *era == Era::Alonzo {
                draft.witness_datums.push(content);
            }
            output.datum =
                Some(if *era == Era::Alonzo { Datum::Hashed(content) } else { Datum::Inline(content) });
        }
        draft.outputs.push(output);
    }
    draft.outputs.push(Output::to(AddressBook::exchange(&context.catalog, context.era, 1)));
}

pub fn is_contract(lock: Lock) -> bool {
    matches!(lock, Lock::Script(script) if script.is_plutus())
}
