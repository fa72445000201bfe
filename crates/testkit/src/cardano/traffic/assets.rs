//! Mints and burns native assets, and passes them from inputs to outputs.

use super::Context;
use super::draft::{Draft, Purpose, ScriptUse};
use super::scripts::{Catalog, Script};
use crate::cardano::Shape;
use crate::cardano::block::Era;
use crate::cardano::random::{Domain, Random};

/// Fungible tokens take the first numbers, each under a policy of its own.
pub const TOKENS: u32 = 200;
const LARGEST_BUNDLE: usize = 60;

/// The number alone tells assets apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Asset {
    pub policy: Script,
    pub number: u32,
}

impl Asset {
    pub fn is_nft(self) -> bool {
        self.number >= TOKENS
    }

    pub fn name(self) -> Vec<u8> {
        match self.number {
            0..TOKENS if self.number % 20 == 7 => Vec::new(),
            0..TOKENS => format!("TOKEN{}", self.number).into_bytes(),
            // Contracts name their tokens by a hash.
            _ if self.policy.is_plutus() => {
                Random::derive(0, Domain::AssetName, self.number).bytes::<32>().into()
            }
            _ => format!("Piece{}", self.number).into_bytes(),
        }
    }
}

#[derive(Clone)]
pub struct Minter {
    next_number: u32,
    collection: Script,
}

impl Minter {
    pub fn new(catalog: &mut Catalog) -> Self {
        Minter { next_number: TOKENS, collection: catalog.new_script() }
    }

    /// Settles what is minted and burned, and hands every asset that is left to an output.
    pub fn move_assets(&mut self, draft: &mut Draft, context: &mut Context) {
        let mut held: Vec<_> = draft.inputs.iter().flat_map(|coin| &coin.assets).copied().collect();
        let mut carriers = draft.inputs.iter().filter(|coin| !coin.assets.is_empty()).count();

        let minted = self.mint(context);
        if !held.is_empty() && context.random.chance(0.04) {
            let position = context.random.index(held.len());
            if minted.iter().all(|(asset, _)| *asset != held[position].0) {
                let (asset, quantity) = held.swap_remove(position);
                draft.mint.push((asset, -(quantity as i64)));
            }
        }
        carriers += minted.len().min(2);
        draft.mint.extend(minted.iter().map(|&(asset, quantity)| (asset, quantity as i64)));
        draft.mint.sort_unstable();
        require_policies(draft, &context.catalog);
        held.extend(minted);

        // A payment in a token leaves some of it as change.
        if let Some((asset, quantity)) = held.iter_mut().find(|(_, quantity)| *quantity > 1)
            && context.random.chance(0.35)
        {
            let payment = (*asset, context.random.between(1, *quantity - 1));
            *quantity -= payment.1;
            held.insert(0, payment);
            carriers += 1;
        }
        distribute(draft, held, carriers, context);
    }

    fn mint(&mut self, context: &mut Context) -> Vec<(Asset, u64)> {
        let random = &mut context.random;
        let is_mainnet = context.shape == Shape::Mainnet;
        if is_mainnet && !random.chance(0.11) {
            return Vec::new();
        }
        if is_mainnet && random.chance(0.35) {
            let number = random.skewed(TOKENS.into(), 3) as u32;
            return vec![(Asset { policy: Script::policy(number), number }, 1 + random.skewed(1 << 40, 4))];
        }
        if random.chance(0.05) {
            self.collection = context.catalog.new_script();
        }
        let by_contract = is_mainnet && context.era >= Era::Alonzo && random.chance(0.15);
        let policy = if by_contract { Script::validator(context.era, random) } else { self.collection };
        let count =
            if is_mainnet { random.weighted(&[(82, 1), (10, 2), (5, 5), (2, 20), (1, 36)]) } else { 2 };
        self.next_number += count;
        (self.next_number - count..self.next_number).map(|number| (Asset { policy, number }, 1)).collect()
    }
}

fn require_policies(draft: &mut Draft, catalog: &Catalog) {
    let mut policies: Vec<_> = draft.mint.iter().map(|(asset, _)| asset.policy).collect();
    policies.dedup();
    policies.sort_by_key(|&policy| catalog.script_hash(policy));
    let uses = policies.into_iter().enumerate();
    draft.script_uses.extend(uses.map(|(index, script)| ScriptUse { script, purpose: Purpose::Mint, index }));
}

/// Each carrier gets one asset, and most of the rest stay together, as in a wallet's change.
fn distribute(draft: &mut Draft, held: Vec<(Asset, u64)>, carriers: usize, context: &mut Context) {
    let outputs = &mut draft.outputs;
    let carriers = carriers.clamp(1, outputs.len());
    for (position, holding) in held.into_iter().enumerate() {
        let mut carrier =
            if position < carriers { position } else { context.random.skewed(carriers as u64, 3) as usize };
        if outputs[carrier].assets.len() >= LARGEST_BUNDLE {
            carrier = context.random.index(outputs.len());
        }
        let assets = &mut outputs[carrier].assets;
        match assets.binary_search_by_key(&holding.0, |&(asset, _)| asset) {
            Ok(found) => assets[found].1 += holding.1,
            Err(place) => assets.insert(place, holding),
        }
    }
}
