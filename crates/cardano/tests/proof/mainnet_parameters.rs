//! Mainnet's parameters, from its genesis files and the blocks that carry its update proposals.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use chainsink_cardano::block::{Era, Param, ParamUpdate as P};
use chainsink_cardano::ledger::{Event, Ledger, Params};
use chainsink_testkit::outside::say;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{cardano_data, decode, mainnet_genesis, read_json};

const FIRST_EPOCHS: [(u64, Era); 6] = [
    (208, Era::Shelley),
    (236, Era::Allegra),
    (251, Era::Mary),
    (290, Era::Alonzo),
    (365, Era::Babbage),
    (507, Era::Conway),
];
const FIRST_SHELLEY_SLOT: u64 = 4_492_800;
/// In the order of the parameters' keys. A key with several values has several columns.
const COLUMNS: &str = "min_fee_a min_fee_b max_block_size max_tx_size max_bh_size key_deposit pool_deposit \
    max_epoch optimal_pool_count influence monetary_expand_rate treasury_growth_rate decentralisation \
    extra_entropy protocol_major,protocol_minor min_utxo_value min_pool_cost coins_per_utxo_size \
    PlutusV1,PlutusV2,PlutusV3 price_mem,price_step max_tx_ex_mem,max_tx_ex_steps \
    max_block_ex_mem,max_block_ex_steps max_val_size collateral_percent max_collateral_inputs \
    pvt_motion_no_confidence,pvt_committee_normal,pvt_committee_no_confidence,pvt_hard_fork_initiation,\
    pvtpp_security_group dvt_motion_no_confidence,dvt_committee_normal,dvt_committee_no_confidence,\
    dvt_update_to_constitution,dvt_hard_fork_initiation,dvt_p_p_network_group,dvt_p_p_economic_group,\
    dvt_p_p_technical_group,dvt_p_p_gov_group,dvt_treasury_withdrawal committee_min_size \
    committee_max_term_length gov_action_lifetime gov_action_deposit drep_deposit drep_activity \
    min_fee_ref_script_cost_per_byte";

/// The votes in mainnet's blocks, by the epoch at whose end they count.
fn votes(data: &Path, epoch_slots: u64) -> BTreeMap<u64, Vec<Event>> {
    let mut index = read_json(&data.join("single-blocks/index.json")).unwrap().as_array().unwrap().clone();
    index.retain(|entry| entry["features"]["update"].is_number());
    index.sort_by_key(|entry| entry["slot"].as_u64());
    let mut votes = BTreeMap::<_, Vec<_>>::new();
    for entry in index {
        let bytes = fs::read(data.join("single-blocks").join(entry["file"].as_str().unwrap())).unwrap();
        let block = decode(&bytes);
        let on_mainnet = FIRST_EPOCHS[0].0 + (block.slot - FIRST_SHELLEY_SLOT) / epoch_slots;
        // Other networks number their epochs otherwise.
        let proposals = block.txs.iter().filter_map(|tx| tx.update.as_ref());
        for proposal in proposals.filter(|proposal| (on_mainnet..=on_mainnet + 1).contains(&proposal.epoch)) {
            let epoch = proposal.epoch;
            let cast =
                proposal.votes.iter().cloned().map(|(key, update)| Event::Update { key, epoch, update });
            votes.entry(epoch).or_default().extend(cast);
        }
    }
    votes
}

fn columns(params: &Params) -> BTreeMap<&'static str, Value> {
    let values = |key| match params.0.0.get(&key) {
        Some(Param::Number(number)) => vec![json!(number)],
        Some(Param::Numbers(numbers)) => numbers.iter().map(|number| json!(number)).collect(),
        Some(Param::Ratio(ratio)) => vec![json!(ratio.to_f64())],
        Some(Param::Ratios(ratios)) => ratios.iter().map(|ratio| json!(ratio.to_f64())).collect(),
        Some(Param::Nonce(nonce)) => {
            vec![json!(nonce.map(|nonce| format!(r"\\x{}", const_hex::encode(nonce))))]
        }
        Some(Param::CostModels(models)) => models.iter().map(|(_, costs)| json!(costs)).collect(),
        // cardano-db-sync writes zero for these once they are gone.
        None if [P::DECENTRALISATION, P::MIN_UTXO_VALUE].contains(&key) => vec![json!(0)],
        None => Vec::new(),
    };
    (0..).zip(COLUMNS.split(' ')).flat_map(|(key, names)| names.split(',').zip(values(key))).collect()
}

/// The published costs go by name, in no order of the ledger's, and keep those that were renamed. So each of
/// ours must be among them.
fn agrees(ours: Option<&Value>, published: &Value) -> bool {
    match (ours.unwrap_or(&Value::Null), published) {
        (Value::Number(ours), Value::Number(published)) => ours.as_f64() == published.as_f64(),
        (Value::Array(ours), Value::Object(published)) => {
            let available = published.values().map(Value::as_i64).counts();
            let needed = ours.iter().map(Value::as_i64).counts();
            !ours.is_empty() && needed.iter().all(|(cost, count)| available.get(cost) >= Some(count))
        }
        (ours, published) => ours == published,
    }
}

#[test]
fn the_published_changes_follow_from_the_proposals() {
    let Some(data) = cardano_data() else { return };
    let genesis = mainnet_genesis(&data);
    let votes = votes(&data, genesis.epoch_slots);
    let has_its_cause = |epoch, name| match epoch {
        208 => true,
        // The genesis file sets all but these, which come from a proposal.
        507 => !["protocol_major", "PlutusV1", "PlutusV2"].contains(&name),
        _ => votes.contains_key(&(epoch - 1)),
    };
    let mut ledger = Ledger::new(&genesis);
    (ledger.epoch, ledger.era) = FIRST_EPOCHS[0];
    // The first row has every column, and each later one those that changed.
    let rows = read_json(&data.join("ground-truth/mainnet-epoch-param.json")).unwrap();
    let (mut published, mut unknowable, mut reproduced) = (json!({}), BTreeSet::new(), BTreeSet::new());
    for row in rows.as_array().unwrap() {
        let epoch = row["epoch_no"].as_u64().unwrap();
        while ledger.epoch < epoch {
            let cast = votes.get(&ledger.epoch).into_iter().flatten();
            cast.for_each(|vote| ledger.apply(vote, &genesis, &mut Vec::new()).unwrap());
            let (_, era) = FIRST_EPOCHS.into_iter().rfind(|(first, _)| *first <= ledger.epoch + 1).unwrap();
            ledger.enter_era(era, &genesis).unwrap();
            ledger.next_epoch(&genesis);
        }
        let ours = columns(&ledger.params);
        for name in COLUMNS.split([' ', ',']) {
            if let Some(change) = row.get(name) {
                match change.as_object() {
                    Some(costs) => {
                        costs.iter().for_each(|(cost, value)| published[name][cost] = value.clone())
                    }
                    None => published[name] = change.clone(),
                }
                if has_its_cause(epoch, name) {
                    unknowable.remove(name);
                    reproduced.insert(epoch);
                } else {
                    unknowable.insert(name);
                }
            }
            let (ours, published) = (ours.get(name), &published[name]);
            assert!(
                unknowable.contains(name) || agrees(ours, published),
                "{name} in {epoch}: {ours:?}, not {published}"
            );
        }
    }
    say(&format!(
        "the changes in {reproduced:?} agree; the blocks behind the other rows are not in the data"
    ));
    assert_eq!(reproduced.len(), votes.len() + 2, "each proposal and two genesis files made a change");
}

#[test]
fn an_eras_last_vote_is_counted_before_the_next_eras_genesis_is_added() {
    let Some(data) = cardano_data() else { return };
    let genesis = mainnet_genesis(&data);
    let mut ledger = Ledger::new(&genesis);
    (ledger.epoch, ledger.era) = (506, Era::Shelley);
    ledger.enter_era(Era::Babbage, &genesis).unwrap();
    let mut update = P::default();
    update.0.insert(P::COST_MODELS, Param::CostModels(vec![(0, vec![1]), (1, vec![2])]));
    for key in 0..5 {
        let vote = Event::Update { key: [key; 28], epoch: 506, update: update.clone() };
        ledger.apply(&vote, &genesis, &mut Vec::new()).unwrap();
    }
    ledger.enter_era(Era::Conway, &genesis).unwrap();
    ledger.next_epoch(&genesis);
    let ours = columns(&ledger.params);
    assert_eq!((&ours["PlutusV1"], &ours["PlutusV2"]), (&json!([1]), &json!([2])));
    assert_eq!(ours["PlutusV3"].as_array().unwrap().len(), 251);
}
