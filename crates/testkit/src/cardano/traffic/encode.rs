//! Turns a finished draft into the bytes of its era.

use super::Context;
use super::addresses::Lock;
use super::assets::Asset;
use super::coins::Datum;
use super::draft::{Draft, Output};
use super::scripts::Catalog;
use crate::cardano::block::Era;
use crate::cardano::byron;
use crate::cardano::cbor::{Cbor, Record};
use crate::cardano::hash::blake2b_256;

pub fn body(draft: &Draft, context: &mut Context) -> Vec<u8> {
    if context.era == Era::Byron {
        return byron_body(draft);
    }
    let Context { random, catalog, era, slot, .. } = context;
    let tagged = draft.conway_forms;
    let map_outputs = *era >= Era::Babbage && random.chance(0.4);
    let time_locked = draft.script_uses.iter().any(|used| used.script.is_time_locked());
    let mut body = Record::with_capacity(1_024);

    body.field(0).set(draft.inputs.len(), tagged).each(&draft.inputs, |c, coin| coin.source.encode(c));
    body.field(1)
        .array(draft.outputs.len())
        .each(&draft.outputs, |c, out| output(c, out, map_outputs, catalog));
    body.field(2).uint(draft.fee);
    if *era == Era::Shelley || time_locked || random.chance(0.8) {
        body.field(3).uint(*slot + random.between(1, 7_200));
    }
    body.set(4, &draft.certificates, tagged);
    if !draft.withdrawals.is_empty() {
        // Keys come first on the wire, and last in the order that redeemers count in.
        let accounts = draft.withdrawals.iter().rev();
        body.field(5).map(accounts.len()).each(accounts, |c, &(account, lovelace)| {
            c.bytes(&catalog.reward_address(account)).uint(lovelace)
        });
    }
    if let Some(update) = &draft.update {
        body.field(6).raw(update);
    }
    if let Some(auxiliary) = &draft.auxiliary_data {
        body.field(7).bytes(&blake2b_256(&auxiliary.bytes));
    }
    if time_locked || *era >= Era::Allegra && random.chance(0.2) {
        body.field(8).uint(slot.saturating_sub(random.below(600)).max(1).min(*slot));
    }
    if !draft.mint.is_empty() {
        bundle(body.field(9), &draft.mint, catalog, Cbor::int);
    }
    if !draft.redeemers.is_empty() || !draft.witness_datums.is_empty() {
        body.field(11).bytes(&random.bytes::<32>());
    }
    if let Some(collateral) = &draft.collateral {
        collateral.coin.source.encode(body.field(13).set(1, tagged));
        if let Some(change) = &collateral.change {
            output(body.field(16), change, map_outputs, catalog);
        }
        if collateral.declares_total {
            body.field(17).uint(collateral.at_stake());
        }
    }
    if draft.required_signers > 0 {
        let signers = 0..draft.required_signers;
        body.field(14).set(signers.len(), tagged).each(signers, |c, _| c.bytes(&random.bytes::<28>()));
    }
    if !draft.references.is_empty() {
        body.field(18)
            .set(draft.references.len(), tagged)
            .each(&draft.references, |c, source| source.encode(c));
    }
    if let Some(votes) = &draft.votes {
        body.field(19).raw(votes);
    }
    body.set(20, &draft.proposals, tagged);
    if let Some(treasury) = draft.stated_treasury {
        body.field(21).uint(treasury);
    }
    if draft.donation > 0 {
        body.field(22).uint(draft.donation);
    }
    body.into_bytes()
}

pub fn witnesses(draft: &Draft, context: &mut Context) -> Vec<u8> {
    if context.era == Era::Byron {
        return byron_witnesses(draft, context);
    }
    let Context { random, catalog, .. } = context;
    let tagged = draft.conway_forms;
    let inputs_with = |lock| draft.inputs.iter().filter(|coin| coin.lock == lock).count();
    let scripts_in = |language| -> Vec<_> {
        let scripts = draft.witness_scripts.iter().filter(|script| script.language() == language);
        scripts.map(|&script| catalog.encode_script(script)).collect()
    };
    let mut witnesses = Record::with_capacity(512);

    // The inputs of one wallet tend to share keys.
    let signers = inputs_with(Lock::Key).div_ceil(2).max(1) + draft.certificates.len().min(2);
    witnesses
        .field(0)
        .set(signers, tagged)
        .each(0..signers, |c, _| c.array(2).bytes(&random.bytes::<32>()).bytes(&random.bytes::<64>()));
    witnesses.set(1, &scripts_in(0), tagged);
    if let byron_signers @ 1.. = inputs_with(Lock::ByronKey) {
        witnesses.field(2).set(byron_signers, tagged).each(0..byron_signers, |c, _| {
            c.array(4).bytes(&random.bytes::<32>()).bytes(&random.bytes::<64>());
            c.bytes(&random.bytes::<32>()).bytes(&byron::attributes(None))
        });
    }
    witnesses.set(3, &scripts_in(1), tagged);
    let datums: Vec<_> = draft.witness_datums.iter().map(|data| data.encode(catalog.seed)).collect();
    witnesses.set(4, &datums, tagged);
    if !draft.redeemers.is_empty() {
        redeemers(witnesses.field(5), draft, catalog);
    }
    witnesses.set(6, &scripts_in(2), tagged);
    witnesses.set(7, &scripts_in(3), tagged);
    witnesses.into_bytes()
}

fn redeemers(c: &mut Cbor, draft: &Draft, catalog: &Catalog) {
    let as_map = draft.conway_forms;
    if as_map {
        c.map(draft.redeemers.len())
    } else {
        c.array(draft.redeemers.len())
    };
    for redeemer in &draft.redeemers {
        c.array(if as_map { 2 } else { 4 }).label(redeemer.purpose as u8).uint(redeemer.index as u64);
        if as_map {
            c.array(2);
        }
        c.raw(&redeemer.data.encode(catalog.seed)).array(2).uint(redeemer.memory).uint(redeemer.steps);
    }
}

fn output<'a>(c: &'a mut Cbor, output: &Output, prefers_map: bool, catalog: &Catalog) -> &'a mut Cbor {
    let as_map = prefers_map || output.script.is_some() || matches!(output.datum, Some(Datum::Inline(_)));
    let fields = 2 + output.datum.iter().len() + output.script.iter().len();
    if as_map {
        c.map(fields).label(0).bytes(&output.address.bytes).label(1);
    } else {
        c.array(fields).bytes(&output.address.bytes);
    }
    if output.assets.is_empty() {
        c.uint(output.lovelace);
    } else {
        bundle(c.array(2).uint(output.lovelace), &output.assets, catalog, Cbor::uint);
    }
    match output.datum {
        Some(Datum::Hashed(data)) => {
            if as_map {
                c.label(2).array(2).label(0);
            }
            c.bytes(&blake2b_256(&data.encode(catalog.seed)));
        }
        Some(Datum::Inline(data)) => {
            c.label(2).array(2).label(1).embedded(&data.encode(catalog.seed));
        }
        None => {}
    }
    if let Some(script) = output.script {
        c.label(3).embedded(&Cbor::encode(|c| {
            c.array(2).label(script.language()).raw(&catalog.encode_script(script))
        }));
    }
    c
}

fn bundle<Q: Copy>(
    c: &mut Cbor,
    assets: &[(Asset, Q)],
    catalog: &Catalog,
    quantity: fn(&mut Cbor, Q) -> &mut Cbor,
) {
    let policies = || assets.chunk_by(|a, b| a.0.policy == b.0.policy);
    c.map(policies().count());
    for assets in policies() {
        c.bytes(&catalog.script_hash(assets[0].0.policy)).map(assets.len());
        c.each(assets, |c, &(asset, amount)| quantity(c.bytes(&asset.name()), amount));
    }
}

fn byron_body(draft: &Draft) -> Vec<u8> {
    Cbor::encode(|c| {
        c.array(3).begin_array();
        c.each(&draft.inputs, |c, coin| {
            c.array(2).label(0).embedded(&Cbor::encode(|c| coin.source.encode(c)))
        });
        c.end().begin_array();
        c.each(&draft.outputs, |c, output| c.array(2).raw(&output.address.bytes).uint(output.lovelace));
        c.end().map(0)
    })
}

fn byron_witnesses(draft: &Draft, context: &mut Context) -> Vec<u8> {
    let random = &mut context.random;
    Cbor::encode(|c| {
        c.array(draft.inputs.len()).each(&draft.inputs, |c, coin| {
            let (label, key_size) = if coin.lock == Lock::RedeemKey { (2, 32) } else { (0, 64) };
            let signed = Cbor::encode(|c| {
                c.array(2).bytes(&random.bytes::<64>()[..key_size]).bytes(&random.bytes::<64>())
            });
            c.array(2).label(label).embedded(&signed)
        })
    })
}
