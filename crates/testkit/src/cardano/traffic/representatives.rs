//! Those who vote in Conway besides the pools: DReps and the constitutional committee.

use super::Context;
use super::draft::Draft;
use super::scripts::Credential;
use crate::cardano::cbor::Cbor;
use crate::cardano::hash::blake2b_256;
use crate::cardano::network::DREP_DEPOSIT;
use crate::cardano::random::Random;

const SMALLEST_COMMITTEE: usize = 4;

#[derive(Clone, Copy)]
struct Member {
    cold: Credential,
    hot: Option<Credential>,
}

#[derive(Clone, Default)]
pub struct Representatives {
    dreps: Vec<Credential>,
    /// The members who have not resigned.
    committee: Vec<Member>,
    /// A vote counts only if its hot credential is still in office when the epoch ends.
    frozen_epoch: Option<u64>,
}

impl Representatives {
    pub fn seat(&mut self, cold: Credential) {
        self.committee.push(Member { cold, hot: None });
    }

    pub fn any_drep(&self, random: &mut Random) -> Option<Credential> {
        random.pick(&self.dreps)
    }

    pub fn any_cold_credential(&self, random: &mut Random) -> Option<Credential> {
        Some(random.pick(&self.committee)?.cold)
    }

    pub fn any_hot_credential(&self, random: &mut Random) -> Option<Credential> {
        random.pick(&self.committee)?.hot
    }

    /// Gives every member a hot credential for the rest of the epoch, and lists them in the ledger's order.
    pub fn convene(&mut self, draft: &mut Draft, context: &mut Context) -> Vec<Credential> {
        self.frozen_epoch = Some(context.epoch);
        for position in 0..self.committee.len() {
            if self.committee[position].hot.is_none() {
                self.authorize(position, draft, context);
            }
        }
        let mut hot: Vec<_> = self.committee.iter().filter_map(|member| member.hot).collect();
        hot.sort_by_key(|&credential| context.catalog.ledger_order(credential));
        hot.dedup();
        hot
    }

    pub fn certify(&mut self, draft: &mut Draft, context: &mut Context) {
        match context.random.below(1_000) {
            _ if self.dreps.is_empty() => self.register_drep(draft, context),
            0..6 => self.register_drep(draft, context),
            6..9 => self.update_drep(draft, context),
            9..12 => self.retire_drep(draft, context),
            _ if self.frozen_epoch == Some(context.epoch) => {}
            12..16 => self.authorize(context.random.index(self.committee.len()), draft, context),
            16..18 if self.committee.len() > SMALLEST_COMMITTEE => self.resign(draft, context),
            _ => {}
        }
    }

    fn register_drep(&mut self, draft: &mut Draft, context: &mut Context) {
        let script = Credential::any_script(context.era, &mut context.random);
        let is_script = context.random.chance(0.2) && !self.dreps.contains(&script);
        let drep = if is_script { script } else { context.addresses.new_wallet() };
        self.dreps.push(drep);
        let (encoded, anchor) =
            (context.catalog.encode_credential(drep), optional_anchor(&mut context.random));
        draft.certify(
            drep,
            Cbor::encode(|c| c.array(4).label(16).raw(&encoded).uint(DREP_DEPOSIT).raw(&anchor)),
        );
        draft.deposit += DREP_DEPOSIT as i64;
        context.tally.add("drep_registration", 1);
    }

    fn update_drep(&self, draft: &mut Draft, context: &mut Context) {
        let drep = self.dreps[context.random.index(self.dreps.len())];
        let (encoded, anchor) =
            (context.catalog.encode_credential(drep), optional_anchor(&mut context.random));
        draft.certify(drep, Cbor::encode(|c| c.array(3).label(18).raw(&encoded).raw(&anchor)));
        context.tally.add("drep_registration", 1);
    }

    fn retire_drep(&mut self, draft: &mut Draft, context: &mut Context) {
        let drep = self.dreps.swap_remove(context.random.index(self.dreps.len()));
        let encoded = context.catalog.encode_credential(drep);
        draft.certify(drep, Cbor::encode(|c| c.array(3).label(17).raw(&encoded).uint(DREP_DEPOSIT)));
        draft.deposit -= DREP_DEPOSIT as i64;
        context.tally.add("drep_registration", 1);
    }

    fn authorize(&mut self, position: usize, draft: &mut Draft, context: &mut Context) {
        let hot = if context.random.chance(0.3) {
            Credential::any_script(context.era, &mut context.random)
        } else {
            context.addresses.new_wallet()
        };
        let member = &mut self.committee[position];
        member.hot = Some(hot);
        let [cold, hot] = [member.cold, hot].map(|credential| context.catalog.encode_credential(credential));
        draft.certify(member.cold, Cbor::encode(|c| c.array(3).label(14).raw(&cold).raw(&hot)));
        context.tally.add("committee_registration", 1);
    }

    fn resign(&mut self, draft: &mut Draft, context: &mut Context) {
        let cold = self.committee.swap_remove(context.random.index(self.committee.len())).cold;
        let (encoded, anchor) =
            (context.catalog.encode_credential(cold), optional_anchor(&mut context.random));
        draft.certify(cold, Cbor::encode(|c| c.array(3).label(15).raw(&encoded).raw(&anchor)));
        context.tally.add("committee_de_registration", 1);
    }
}

/// A few documents are cited again and again.
pub fn anchor(random: &mut Random) -> Vec<u8> {
    let document = if random.chance(0.2) { random.below(4) } else { random.word() };
    let url = format!("https://governance.example/{document:x}.jsonld");
    Cbor::encode(|c| c.array(2).text(&url).bytes(&blake2b_256(url.as_bytes())))
}

pub fn optional_anchor(random: &mut Random) -> Vec<u8> {
    if random.chance(0.5) { anchor(random) } else { Cbor::encode(Cbor::null) }
}
