//! Stake pools: registration, re-registration and retirement.

use super::Context;
use super::draft::Draft;
use super::scripts::Credential;
use crate::cardano::cbor::Cbor;
use crate::cardano::hash::Hash28;
use crate::cardano::network::{ADA, MIN_POOL_COST, POOL_DEPOSIT, Producer, is_private_pool};
use crate::cardano::random::Random;

pub const GENESIS_POOLS: u32 = 3;

#[derive(Clone)]
struct Pool {
    id: Hash28,
    retirement_epoch: Option<u64>,
}

/// The first few never retire, so that there is always one to delegate to.
#[derive(Clone, Default)]
pub struct Pools(Vec<Pool>);

impl Pools {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn id(&self, number: u32) -> Hash28 {
        self.0[number as usize].id
    }

    /// The number of a registered pool, the older ones more often.
    pub fn any_registered(&self, context: &mut Context) -> Option<u32> {
        let number = context.random.skewed(self.0.len() as u64, 2) as u32;
        (!self.is_empty()).then(|| if self.is_registered(number, context.epoch) { number } else { 0 })
    }

    /// Like [`any_registered`](Self::any_registered), of the pools whose members earn nothing.
    pub fn any_private(&self, context: &mut Context) -> Option<u32> {
        self.any_registered(context).map(|number| if is_private_pool(number) { number } else { 0 })
    }

    pub fn add(&mut self, context: &mut Context) -> u32 {
        let number = self.0.len() as u32;
        self.0
            .push(Pool { id: Producer::Pool(number).key_hash(context.catalog.seed), retirement_epoch: None });
        context.tally.add("pool_hash", 1);
        number
    }

    /// Registers a new pool, a live one again, or one that has retired.
    pub fn register(&mut self, reward_account: Credential, draft: &mut Draft, context: &mut Context) {
        let is_new = self.0.len() < GENESIS_POOLS as usize || context.random.chance(0.3);
        let number = if is_new { self.add(context) } else { context.random.index(self.0.len()) as u32 };
        if is_new || !self.is_registered(number, context.epoch) {
            draft.deposit += POOL_DEPOSIT as i64;
        }
        self.0[number as usize].retirement_epoch = None;

        let mut owners = vec![reward_account];
        if context.random.chance(0.2) {
            owners.push(context.addresses.new_wallet());
        }
        let Context { random, catalog, tally, .. } = context;
        let relays = random.index(4);
        let has_metadata = random.chance(0.9);
        // The owners delegate nothing, so a pool that pledges anything earns nothing.
        let pledge = if random.chance(0.8) { 0 } else { random.skewed(1_000_000, 4) * ADA };
        let margin = if is_private_pool(number) { 1_000 } else { random.below(50) };
        draft.certificates.push(Cbor::encode(|c| {
            c.array(10)
                .label(3)
                .bytes(&self.id(number))
                .bytes(&Producer::Pool(number).vrf_key_hash(catalog.seed));
            c.uint(pledge).uint(MIN_POOL_COST).ratio(margin, 1_000);
            c.bytes(&catalog.reward_address(reward_account));
            c.set(owners.len(), draft.conway_forms).each(&owners, |c, &owner| c.bytes(&catalog.hash(owner)));
            c.array(relays).each(0..relays, |c, _| relay(c, number, random));
            if has_metadata {
                c.array(2)
                    .text(&format!("https://pool{number}.example/about.json"))
                    .bytes(&random.bytes::<32>())
            } else {
                c.null()
            }
        }));
        tally.add("pool_update", 1);
        tally.add("pool_owner", owners.len());
        tally.add("pool_relay", relays);
        tally.add("pool_metadata_ref", has_metadata.into());
        for owner in owners {
            tally.mention("stake_address", owner.0);
        }
    }

    pub fn retire(&mut self, draft: &mut Draft, context: &mut Context) {
        let number = context.random.index(self.0.len()) as u32;
        if number < GENESIS_POOLS || !self.is_registered(number, context.epoch) {
            return;
        }
        let epoch = context.epoch + context.random.between(1, 3);
        self.0[number as usize].retirement_epoch = Some(epoch);
        draft.certificates.push(Cbor::encode(|c| c.array(3).label(4).bytes(&self.id(number)).uint(epoch)));
        context.tally.add("pool_retire", 1);
    }

    fn is_registered(&self, number: u32, epoch: u64) -> bool {
        self.0[number as usize].retirement_epoch.is_none_or(|retirement| epoch < retirement)
    }
}

/// Uses only the names and ranges that are reserved for documentation.
fn relay<'a>(c: &'a mut Cbor, pool: u32, random: &mut Random) -> &'a mut Cbor {
    let (port, host) = (random.between(3_000, 6_000), random.below(256) as u8);
    match random.below(8) {
        0..3 => c.array(4).label(0).uint(port).bytes(&[192, 0, 2, host]).null(),
        3 => {
            let words = [0x2001_0db8, 0, pool, host.into()].map(u32::to_le_bytes);
            c.array(4).label(0).uint(port).null().bytes(words.as_flattened())
        }
        4 => c.array(2).label(2).text(&format!("pool{pool}.example")),
        _ => c.array(3).label(1).uint(port).text(&format!("relay{host}.pool{pool}.example")),
    }
}
