//! Rules that no real chain at hand reaches, each on a ledger of a few accounts.

mod governance;
mod staking;

use super::event::Header;
use super::pools::PoolParams;
use super::{AccountId, Event, Ledger, NewEpoch, PoolId};
use crate::block::{Anchor, Era, Param, ParamUpdate as P, Ratio};
use crate::config::{ConwayGenesis, LedgerGenesis};

const SUPPLY: u64 = 45_000_000_000;
const KEY_DEPOSIT: u64 = 2;
const POOL_DEPOSIT: u64 = 500;
/// Rewards are computed after slot 40.
const EPOCH_SLOTS: u64 = 100;

fn ratio(numerator: u64, denominator: u64) -> Ratio {
    Ratio { numerator, denominator }
}

fn numbers(values: &[(u64, u64)]) -> P {
    P(values.iter().map(|&(key, value)| (key, Param::Number(value))).collect())
}

struct World {
    ledger: Ledger,
    genesis: LedgerGenesis,
    era: Era,
}

impl World {
    /// Still in Byron, with a third of the supply in outputs of no account.
    fn before(era: Era, major: u64) -> Self {
        let mut shelley = numbers(&[
            (P::MAX_BLOCK_SIZE, 100),
            (P::KEY_DEPOSIT, KEY_DEPOSIT),
            (P::POOL_DEPOSIT, POOL_DEPOSIT),
            (P::OPTIMAL_POOLS, 2),
        ]);
        shelley.0.extend([
            (P::EXPANSION, Param::Ratio(ratio(1, 100))),
            (P::TREASURY_CUT, Param::Ratio(ratio(1, 5))),
            (P::PROTOCOL_VERSION, Param::Numbers(vec![major, 0])),
        ]);
        let mut params =
            numbers(&[(P::ACTION_LIFETIME, 2), (P::DREP_ACTIVITY, 3), (P::MAX_COMMITTEE_TERM, 50)]);
        params.0.extend([
            (P::POOL_THRESHOLDS, Param::Ratios(vec![ratio(1, 2); 5])),
            (P::DREP_THRESHOLDS, Param::Ratios(vec![ratio(2, 3); 10])),
        ]);
        let constitution = Anchor { url: String::new(), hash: [0; 32] };
        let genesis = LedgerGenesis {
            mainnet: false,
            supply: SUPPLY,
            epoch_slots: EPOCH_SLOTS,
            active_slots: ratio(1, 10),
            security: 1,
            update_quorum: 2,
            nonce: [0; 32],
            shelley,
            alonzo: P::default(),
            extra_cost_models: P::default(),
            conway: Some(ConwayGenesis {
                params,
                committee: Vec::new(),
                quorum: Ratio::ZERO,
                constitution,
                guardrail: None,
                dreps: Default::default(),
                delegations: Default::default(),
            }),
        };
        let mut world = Self { ledger: Ledger::new(&genesis), genesis, era };
        world.change(&[(0, i128::from(SUPPLY / 3))]);
        world
    }

    fn new(era: Era, major: u64) -> Self {
        let mut world = Self::before(era, major);
        world.block(0, 0, None);
        world
    }

    fn apply(&mut self, event: Event) -> Vec<NewEpoch> {
        let mut begun = Vec::new();
        self.ledger.apply(&event, &self.genesis, &mut begun).unwrap();
        begun
    }

    fn change(&mut self, changes: &[(AccountId, i128)]) {
        self.apply(Event::Move { changes: changes.to_vec(), fee: 0, donation: 0 });
    }

    fn block(&mut self, epoch: u64, slot_in_epoch: u64, pool: Option<PoolId>) -> Vec<NewEpoch> {
        self.apply(Event::Block(Header {
            era: self.era,
            epoch,
            slot_in_epoch,
            pool,
            randomness: [0; 32],
            parent: None,
        }))
    }

    fn compute_rewards(&mut self) {
        self.block(self.ledger.epoch, EPOCH_SLOTS - 1, None);
    }

    /// Also checks the supply.
    fn next_epoch(&mut self) -> NewEpoch {
        self.block(self.ledger.epoch + 1, 0, None).remove(0)
    }

    fn register(&mut self, account: AccountId, stake: i128) {
        self.apply(Event::Register(account, Some([1, 0, account.into()])));
        self.change(&[(0, -stake - i128::from(KEY_DEPOSIT)), (account, stake)]);
    }

    fn deregister(&mut self, account: AccountId) {
        self.apply(Event::Deregister(account));
        self.change(&[(0, KEY_DEPOSIT.into())]);
    }

    fn register_pool(&mut self, pool: PoolId, account: AccountId) {
        if !self.ledger.pools.0.contains_key(&pool) {
            self.change(&[(0, -i128::from(POOL_DEPOSIT))]);
        }
        // The hashes run against the ids.
        let hash = [100 - pool as u8; 28];
        let params =
            PoolParams { hash, pledge: 0, cost: 10, margin: ratio(1, 10), account, owners: Vec::new() };
        self.apply(Event::RegisterPool(pool, params));
    }

    fn balance(&self, account: AccountId) -> u64 {
        self.ledger.accounts.all.get(account).balance
    }
}
