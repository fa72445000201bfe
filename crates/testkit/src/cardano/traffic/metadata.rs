//! Auxiliary data: messages, NFT descriptions and application records.

use super::Context;
use super::assets::Asset;
use super::draft::{AuxiliaryData, Draft};
use super::scripts::Script;
use crate::cardano::block::Era;
use crate::cardano::cbor::Cbor;
use crate::cardano::random::Random;

const CIP20_MESSAGE: u64 = 674;
const CIP25_NFT: u64 = 721;
const PHRASES: [&str; 8] = [
    "Swap request",
    "Order executed",
    "Batch of limit orders settled",
    "Harvest",
    "Invoice",
    "Thanks for the \"coffee\" ☕",
    "Liquidity added to pool",
    "Überweisung\tNr.",
];

pub fn attach(draft: &mut Draft, context: &mut Context) {
    let nfts: Vec<_> = draft
        .mint
        .iter()
        .filter(|(asset, quantity)| *quantity > 0 && asset.is_nft() && !asset.policy.is_plutus())
        .map(|&(asset, _)| asset)
        .collect();
    let mut entries = Vec::new();
    if !nfts.is_empty() {
        entries.push(describe(&nfts, context));
    }
    let random = &mut context.random;
    if random.chance(0.23) {
        entries.push(message(random));
    }
    if random.chance(0.08) {
        entries.push(application_record(random));
    }
    if entries.is_empty() {
        return;
    }

    let metadata = Cbor::encode(|c| c.map(entries.len()).each(&entries, |c, entry| c.raw(entry)));
    let script = (context.era >= Era::Allegra && random.chance(0.005)).then(|| Script::multisig(random));
    let scripts = Cbor::encode(|c| {
        c.array(script.iter().len()).each(script, |c, script| c.raw(&context.catalog.encode_script(script)))
    });
    // Each era accepts the forms of the earlier ones.
    let bytes = if context.era >= Era::Alonzo && random.chance(0.5) {
        Cbor::encode(|c| match script {
            Some(_) => c.tag(259).map(2).label(0).raw(&metadata).label(1).raw(&scripts),
            None => c.tag(259).map(1).label(0).raw(&metadata),
        })
    } else if script.is_some() || context.era >= Era::Allegra && random.chance(0.3) {
        Cbor::encode(|c| c.array(2).raw(&metadata).raw(&scripts))
    } else {
        metadata
    };
    draft.auxiliary_data = Some(AuxiliaryData { bytes, labels: entries.len(), script });
}

fn message(random: &mut Random) -> Vec<u8> {
    let lines = random.weighted(&[(7, 1), (2, 2), (1, 4)]);
    Cbor::encode(|c| {
        c.uint(CIP20_MESSAGE).map(1).text("msg").array(lines).each(0..lines, |c, _| {
            c.text(&format!("{} {}", PHRASES[random.index(PHRASES.len())], random.below(1_000_000)))
        })
    })
}

/// The NFTs of one transaction share a policy.
fn describe(nfts: &[Asset], context: &mut Context) -> Vec<u8> {
    let policy = hex::encode(context.catalog.script_hash(nfts[0].policy));
    let random = &mut context.random;
    Cbor::encode(|c| {
        c.uint(CIP25_NFT).map(1).text(&policy).map(nfts.len()).each(nfts, |c, nft| {
            c.text(&String::from_utf8_lossy(&nft.name())).map(5);
            c.text("name").text(&format!("Piece #{}", nft.number));
            c.text("image").text(&format!("ipfs://{}", hex::encode(random.bytes::<23>())));
            c.text("mediaType").text("image/png");
            c.text("description").array(2).text("One of a generated series,").text("no two of them alike");
            c.text("traits").map(2).text("rarity").uint(random.below(100)).text("hue").uint(random.below(360))
        })
    })
}

fn application_record(random: &mut Random) -> Vec<u8> {
    let label = random.weighted(&[(40, 1), (30, 1_967), (29, 61_284), (1, u64::MAX)]);
    Cbor::encode(|c| {
        c.uint(label).map(3).label(1).bytes(&random.bytes::<32>());
        c.label(2).array(2).int(random.word() as i64).uint(random.word());
        c.bytes(&random.bytes::<4>()).bytes(&random.bytes::<64>())
    })
}
