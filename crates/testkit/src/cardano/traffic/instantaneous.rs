//! Instantaneous rewards and transfers between the pots, from Shelley to Babbage.

use super::Context;
use super::draft::Draft;
use super::staking::Staking;
use crate::cardano::block::Era;
use crate::cardano::cbor::Cbor;
use crate::cardano::network::ADA;

pub fn certify(staking: &mut Staking, draft: &mut Draft, context: &mut Context) {
    // They must be in well before the epoch ends, and Conway's first boundary pays none.
    if !context.is_early || context.next_era == Era::Conway {
        return;
    }
    // The treasury is empty until Shelley has run a while.
    let from_treasury = context.era > Era::Allegra && context.random.chance(0.5);
    let target = if context.era >= Era::Alonzo && context.random.chance(0.25) {
        context.tally.add("pot_transfer", 1);
        Cbor::encode(|c| c.uint(context.random.between(ADA, 1_000 * ADA)))
    } else {
        let mut payments = Vec::new();
        for _ in 0..=context.random.index(8) {
            let lovelace = context.random.between(1, 100 * ADA);
            let spender = staking.pay_a_spender(lovelace, context.epoch + 1, &mut context.random);
            payments.push((spender.unwrap_or_else(|| staking.payee(draft, context)), lovelace));
        }
        payments.sort_by_key(|(account, _)| account.0);
        payments.dedup_by_key(|(account, _)| *account);
        context.tally.add(if from_treasury { "treasury" } else { "reserve" }, payments.len());
        Cbor::encode(|c| {
            c.map(payments.len()).each(payments, |c, (account, lovelace)| {
                c.raw(&context.catalog.encode_credential(account)).uint(lovelace)
            })
        })
    };
    let certificate = Cbor::encode(|c| c.array(2).label(6).array(2).label(from_treasury.into()).raw(&target));
    draft.certificates.push(certificate);
}
