//! Each mainnet epoch's reserves and treasury, from those of the epoch before.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use chainsink_cardano::block::{Era, Input, Param, ParamUpdate as P, Pot, Ratio};
use chainsink_cardano::config::LedgerGenesis;
use chainsink_cardano::ledger::outputs::KeptOutput;
use chainsink_cardano::ledger::pools::PoolParams;
use chainsink_cardano::ledger::rewards::{Reward, RewardKind};
use chainsink_cardano::ledger::{AccountId, CowArc, Event, Ledger};
use chainsink_testkit::outside::say;
use serde::Deserialize;

use crate::support::{cardano_data, mainnet_genesis, outside_data, ratio, read_json, rows_by_epoch};

const REGISTERED: AccountId = 1;
const DEREGISTERED: AccountId = 2;
/// In Unix time.
const MAINNET_START: u64 = 1_506_203_091;
const FIRST_ALLEGRA_EPOCH: u64 = 236;
/// As cf-java-rewards-calculation gives it.
const UNREDEEMED: u64 = 318_200_635_000_000;

/// At the start of an epoch, from cardano-db-sync.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
struct Pots {
    epoch: u64,
    reserves: u64,
    treasury: u64,
}

/// What went into the boundary before `epoch`. The rewards were earned two epochs before it.
#[derive(Deserialize)]
struct Totals {
    epoch: u64,
    epoch_fees: u64,
    block_count: u64,
    #[serde(deserialize_with = "csv::invalid_option")]
    active_epoch_stake: Option<u64>,
    total_distributed_rewards: u64,
    unspendable_earned_rewards: u64,
    unclaimed_refunds: u64,
    treasury_withdrawals: u64,
}

pub struct Mainnet {
    pub genesis: LedgerGenesis,
    pub folder: PathBuf,
    pots: BTreeMap<u64, Pots>,
    totals: BTreeMap<u64, Totals>,
}

impl Mainnet {
    pub fn read() -> Option<Self> {
        let (folder, data) = outside_data("mainnet").zip(cardano_data())?;
        Some(Self {
            genesis: mainnet_genesis(&data),
            pots: rows_by_epoch(&folder.join("pots.mainnet.csv"), |row: &Pots| row.epoch),
            totals: rows_by_epoch(&folder.join("statistics.csv"), |row: &Totals| row.epoch),
            folder,
        })
    }

    pub fn epochs(&self) -> impl Iterator<Item = u64> {
        self.pots.keys().copied()
    }

    /// The ledger that is about to compute the rewards of `earned`. It has no pools.
    pub fn ledger_for_rewards_of(&self, earned: u64) -> Option<Ledger> {
        let (pots, totals) = (self.pots.get(&(earned + 1))?, self.totals.get(&(earned + 2))?);
        let mut ledger = Ledger::new(&self.genesis);
        (ledger.era, ledger.epoch) = (Era::Shelley, pots.epoch);
        (ledger.reserves, ledger.treasury) = (pots.reserves, pots.treasury);
        (ledger.fees, ledger.snapshots.fees) = (totals.epoch_fees, totals.epoch_fees);
        ledger.snapshots.go.total = totals.active_epoch_stake.unwrap_or(0);

        let of_epoch = |kind, epoch| read_json(&self.folder.join(format!("{kind}/epoch{epoch}.json")));
        // They end long after the last change to these.
        let published = (0..=earned).rev().find_map(|epoch| of_epoch("protocolParameters", epoch))?;
        let d = ratio(&published["decentralisation"]);
        ledger.previous_params.0.0.extend([
            (P::DECENTRALISATION, Param::Ratio(d)),
            (P::OPTIMAL_POOLS, Param::Number(published["optimalPoolCount"].as_u64()?)),
        ]);
        ledger.previous_blocks.total = match d.numerator {
            0 => totals.block_count,
            _ => of_epoch("epochInfo", earned)?["nonOBFTBlockCount"].as_u64()?,
        };
        Some(ledger)
    }

    fn pots_at_start_of(&self, epoch: u64, from_reserves: u64) -> Pots {
        let (genesis, totals) = (&self.genesis, &self.totals[&epoch]);
        let mut ledger = self.ledger_for_rewards_of(epoch - 2).unwrap();
        let mut update = ledger.compute_rewards(genesis);
        // The data has the sums of the rewards, but not the stake that they come from.
        for (account, amount) in [
            (REGISTERED, totals.total_distributed_rewards),
            (DEREGISTERED, totals.unspendable_earned_rewards),
        ] {
            update.rewards.push(Reward { account, pool: 0, kind: RewardKind::Member, amount });
            update.to_reserves -= amount;
        }
        ledger.rewards = Some(CowArc::new(update));

        let mut events = vec![
            Event::Register(REGISTERED, None),
            Event::Instant(Pot::Reserves, vec![(REGISTERED, from_reserves.into())]),
            Event::Instant(Pot::Treasury, vec![(REGISTERED, totals.treasury_withdrawals.into())]),
        ];
        for pool in 1..=(totals.unclaimed_refunds / ledger.params.pool_deposit()) as u32 {
            let (margin, owners) = (Ratio::ZERO, Vec::new());
            let params =
                PoolParams { hash: [0; 28], pledge: 0, cost: 0, margin, account: DEREGISTERED, owners };
            events.extend([Event::RegisterPool(pool, params), Event::RetirePool(pool, epoch)]);
        }
        events.iter().for_each(|event| ledger.apply(event, genesis, &mut Vec::new()).unwrap());
        if epoch == FIRST_ALLEGRA_EPOCH {
            ledger.outputs.total = UNREDEEMED;
            ledger.outputs.kept.insert(Input { tx: [0; 32], index: 0 }, KeptOutput::Unredeemed(UNREDEEMED));
            ledger.enter_era(Era::Allegra, genesis).unwrap();
        }
        let pots = ledger.next_epoch(genesis).pots.unwrap();
        Pots { epoch, reserves: pots.reserves, treasury: pots.treasury }
    }
}

/// What the certificates promise from the reserves, by the epoch in which it is due.
fn promised_from_reserves(folder: &Path, epoch_seconds: u64) -> BTreeMap<u64, u64> {
    let certificates = read_json(&folder.join("mirCertificates/mirCertificates.json")).unwrap();
    let mut promised = BTreeMap::new();
    for certificate in certificates.as_array().unwrap().iter().filter(|paid| paid["pot"] == "RESERVES") {
        let epoch = (certificate["blockTime"].as_u64().unwrap() - MAINNET_START) / epoch_seconds;
        *promised.entry(epoch + 1).or_default() += certificate["totalRewards"].as_u64().unwrap();
    }
    promised
}

#[test]
fn each_epochs_pots_follow_from_those_before() {
    // The data lacks an input for these: which of the promised rewards were paid in 286, and what the
    // treasury gained besides rewards and pools' deposits in the Conway epochs.
    const INCOMPLETE: [u64; 4] = [286, 508, 518, 538];
    let Some(mainnet) = Mainnet::read() else { return };
    let promised = promised_from_reserves(&mainnet.folder, mainnet.genesis.epoch_slots);
    let mut differing = Vec::new();
    for &epoch in mainnet.totals.keys() {
        let ours = mainnet.pots_at_start_of(epoch, promised.get(&epoch).copied().unwrap_or(0));
        if ours != mainnet.pots[&epoch] {
            say(&format!("computed {ours:?}, published {:?}", mainnet.pots[&epoch]));
            differing.push(epoch);
        }
    }
    let epochs = mainnet.totals.len();
    say(&format!("{} of {epochs} epochs agree", epochs - differing.len()));
    assert!(epochs >= 100);
    assert_eq!(differing, INCOMPLETE);
}
