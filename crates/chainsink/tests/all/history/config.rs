//! A node's config as people save it, and what its genesis files can say.

use std::fs;
use std::path::Path;

use chainsink_cardano::config::Genesis;
use chainsink_testkit::cardano::{Block, BlockPlan, Cbor, Era, Producer};
use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::postgres::TestDatabase;
use serde_json::{Value, json};

use super::support::forge::{Forge, PAYMENTS, PAYMENTS_DIGESTS};
use super::support::node::{Node, edit};
use super::support::read_json;

#[test]
fn a_config_means_the_same_however_it_was_saved() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    let (text, json) = (fs::read_to_string(&node.config).unwrap(), read_json(&node.config));
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let yaml = json.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {}\n", plain(value)));
    let forms: [(&str, Vec<u8>); 8] = [
        ("bom.json", format!("\u{feff}{text}").into()),
        ("crlf.json", text.replace('\n', "\r\n").into()),
        ("utf-16le.json", utf16(u16::to_le_bytes)),
        ("utf-16be.json", utf16(u16::to_be_bytes)),
        ("tabs.json", text.replace("  ", "\t").into()),
        ("minified.json", json.to_string().into()),
        ("escaped.json", text.replacen('{', r#"{"TraceOptionNodeName": "a\/b \ud83d\ude80","#, 1).into()),
        ("config.yaml", format!("# A comment\n{}", yaml.collect::<String>()).into()),
    ];
    let mut refusals = Vec::new();
    for ((name, bytes), step) in forms.into_iter().zip(1..) {
        fs::write(node.config.with_file_name(name), bytes).unwrap();
        // By relative paths, and each form loads five more blocks.
        let sync = node.chainsink.sync(Path::new(name), Path::new("db")).database(&database);
        let outcome = sync.option("--stop-at-height", 5 * step).run();
        refusals.extend((!outcome.status.success()).then_some(outcome.stderr));
    }
    assert_eq!(refusals, [""; 0]);
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
}

#[test]
fn a_genesis_file_that_is_changed_or_missing_is_named() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    for name in ["byron", "shelley", "alonzo", "conway"].map(|era| format!("{era}-genesis.json")) {
        let file = node.config.with_file_name(&name);
        let original = fs::read(&file).unwrap();
        edit(&file, |bytes| _ = bytes.splice(1..1, *br#""added": 1,"#));
        node.sync_into(&database).is_refused(&format!("{name} has the hash"), "genesis files");
        fs::remove_file(&file).unwrap();
        node.sync_into(&database).is_refused(&name, "config");
        fs::write(&file, original).unwrap();
    }
    assert!(digests(&database).is_empty());
}

const STAKE_KEY: [u8; 28] = [1; 28];
const DREP: [u8; 28] = [2; 28];
const STAKE: u64 = 5_000_000;

/// Changes one of the node's files, and takes the hashes out of its config.
fn change(node: &Node, name: &str, change: impl FnOnce(&mut Value)) {
    fs::write(&node.config, fs::read_to_string(&node.config).unwrap().replace("GenesisHash", "Unchecked"))
        .unwrap();
    let path = node.config.with_file_name(name);
    let mut json = read_json(&path);
    change(&mut json);
    fs::write(path, json.to_string()).unwrap();
}

/// A devnet with two pools, and one account that delegates to the first.
fn with_stake(era: Era) -> Forge {
    let mut forge = Forge::new(era);
    forge.network.initial_funds.push(([&[0][..], &[9; 28], &STAKE_KEY].concat(), STAKE));
    forge.network.pool_owners = vec![[3; 28], [4; 28]];
    forge.network.stake = vec![(STAKE_KEY, 0)];
    forge
}

fn key(hash: [u8; 28]) -> String {
    format!("keyHash-{}", hex::encode(hash))
}

#[test]
fn the_dreps_and_delegations_of_a_conway_genesis_count_from_the_start() {
    let mut forge = with_stake(Era::Conway);
    let second_pool = hex::encode(Producer::Pool(1).key_hash(forge.network.seed));
    // A DRep that a certificate names before the first boundary shows whether ids depend on the ledger.
    let update = Cbor::encode(|c| c.array(1).array(3).label(18).array(2).label(0).bytes(&[0; 28]).null());
    let tx = forge.tx(0, &[(4, update)]);
    forge.block_in(0, &[tx]);
    forge.block_in(1, &[]);
    let dreps = json!({key(DREP): {"expiry": 900, "deposit": 77}});
    let delegs = json!({
        key(STAKE_KEY): {"dRep": format!("drep-{}", key(DREP)), "poolId": second_pool},
        key([8; 28]): {"dRep": "drep-alwaysAbstain"},
    });

    let node = forge.node();
    change(&node, "conway-genesis.json", |conway| {
        conway["initialDReps"] = dreps.clone();
        conway["delegs"] = delegs.clone();
    });
    let database = node.load();
    assert_eq!(
        database.query(
            "SELECT encode(raw, 'hex'), amount, epoch_no, active_until FROM drep_distr JOIN drep_hash h ON h.id = hash_id"
        ),
        format!("{}|{STAKE}|1|900", hex::encode(DREP))
    );
    assert_eq!(database.query("SELECT deposits_drep FROM ada_pots"), "77");
    let pools = "SELECT DISTINCT encode(hash_raw, 'hex') FROM epoch_stake JOIN pool_hash p ON p.id = pool_id";
    assert_eq!(database.query(pools), second_pool);
    assert_eq!(database.query("SELECT count(*) FROM chainsink.ledger_doubt"), "0");
    node.chainsink.command(["verify"]).database(&database).succeeds();

    // The same from extraConfig, with the ledger added later and then made again from its log.
    let (node, later) = (forge.node(), TestDatabase::new());
    change(&node, "conway-genesis.json", |conway| {
        conway["extraConfig"] = json!({"initialDReps": {"data": dreps}, "delegs": {"data": delegs}});
    });
    let first = forge.blocks[0].height;
    node.sync_into(&later).args(["--without", "ledger"]).option("--stop-at-height", first).succeeds();
    node.sync_into(&later).args(["--with", "ledger"]).option("--stop-at-height", first).succeeds();
    node.sync_into(&later).succeeds();
    assert_same(&digests(&later), &digests(&database));
}

#[test]
fn what_a_genesis_adds_to_the_first_state_has_no_effect_if_its_era_begins_later() {
    let mut forge = with_stake(Era::Mary);
    forge.network.first_epochs = Era::ALL.map(|era| u64::from(era > Era::Mary));
    forge.block_in(0, &[]);
    for epoch in [1, 2] {
        let plan =
            BlockPlan::new(Era::Conway, forge.blocks.last().map(Block::tip), forge.network.first_slot(epoch));
        forge.blocks.push(plan.forge(&forge.network, &[]));
    }
    let (node, database) = (forge.node(), TestDatabase::new());
    let expected = node.digests();
    change(&node, "alonzo-genesis.json", |alonzo| {
        alonzo["extraConfig"] = json!({"costModels": {"PlutusV2": [1]}})
    });
    change(&node, "conway-genesis.json", |conway| {
        conway["initialDReps"] = json!({key(DREP): {"expiry": 900, "deposit": 77}});
        conway["delegs"] = json!({key(STAKE_KEY): {"dRep": "drep-alwaysNoConfidence"}});
    });
    let log = node.sync_into(&database).succeeds().stderr;
    assert!(log.contains("starts before Alonzo") && log.contains("starts before Conway"), "{log}");
    assert_same(&digests(&database), &expected);
}

/// Costs by name, each of which is its right place: so many of builtins in alphabetical order, then of later ones.
fn named_costs(first: usize, later: &[(&str, usize)]) -> Value {
    let first = (0..first).map(|number| format!("verify{number:03}-cpu-arguments"));
    let later =
        later.iter().flat_map(|(builtin, count)| (0..*count).map(move |part| format!("{builtin}-{part:02}")));
    first.chain(later).zip(0..).collect()
}

#[test]
fn cost_models_are_in_the_order_of_plutus_and_extra_config_replaces_them() {
    let conversions = [("integerToByteString", 5), ("byteStringToInteger", 5)];
    let of_v3 = [
        ("cekConstrCost", 2),
        ("cekCaseCost", 2),
        ("bls12_381_G1_add", 38),
        ("keccak_256", 3),
        ("blake2b_224", 3),
    ];
    let mut forge = Forge::new(Era::Conway);
    forge.block_in(0, &[]);
    forge.block_in(1, &[]);
    let node = forge.node();
    change(&node, "alonzo-genesis.json", |alonzo| {
        alonzo["costModels"]["PlutusV2"] = named_costs(175, &conversions);
        let v3 = named_costs(193, &[&of_v3[..], &conversions].concat());
        alonzo["extraConfig"] = json!({"costModels": {"PlutusV1": [7, -8], "PlutusV3": v3}});
    });
    let costs =
        node.load().query("SELECT DISTINCT costs FROM epoch_param JOIN cost_model c ON c.id = cost_model_id");
    assert_eq!(
        serde_json::from_str::<Value>(&costs).unwrap(),
        json!({"PlutusV1": [7, -8], "PlutusV2": Vec::from_iter(0..185), "PlutusV3": Vec::from_iter(0..251)})
    );
}

#[test]
fn a_whole_number_may_have_a_point_or_an_exponent() {
    let node = PAYMENTS.node();
    change(&node, "shelley-genesis.json", |shelley| {
        shelley["maxLovelaceSupply"] = serde_json::from_str("4.5e+16").unwrap();
        shelley["protocolParams"]["minPoolCost"] = serde_json::from_str("1.7E8").unwrap();
    });
    change(&node, "conway-genesis.json", |conway| conway["plutusV3CostModel"] = json!([100.0, -9]));
    let genesis = Genesis::read(&node.config).unwrap().ledger;
    assert_eq!(genesis.conway.unwrap().params.cost_models().unwrap(), [(2, vec![100, -9])]);
    assert_eq!((genesis.supply, genesis.shelley.number(16)), (45_000_000_000_000_000, Some(170_000_000)));
}

#[test]
fn a_field_that_cannot_be_honoured_is_refused_by_name() {
    let node = with_stake(Era::Conway).node();
    let in_file = json!({"file": ["funds.json"], "hash": "00"});
    for (name, field, value, cause) in [
        ("config", "RequiresNetworkMagic", json!("RequireMagic"), "RequiresNetworkMagic"),
        ("shelley-genesis", "networkId", json!("mainnet"), "networkId"),
        (
            "shelley-genesis",
            "extraConfig",
            json!({"initialFunds": in_file}),
            "extraConfig.initialFunds takes",
        ),
        ("shelley-genesis", "extraConfig", json!({"stakePools": {"data": {}}}), "extraConfig.stakePools and"),
        ("shelley-genesis", "extraConfig", json!({"treasury": 5}), "treasury"),
        (
            "alonzo-genesis",
            "costModels",
            json!({"PlutusV1": named_costs(165, &[])}),
            "PlutusV1: its 165 costs",
        ),
        ("alonzo-genesis", "extraConfig", json!({"costModels": {"PlutusV9": []}}), "PlutusV9"),
        ("conway-genesis", "dRepDeposit", json!("500"), "dRepDeposit"),
        (
            "conway-genesis",
            "committee",
            json!({"members": {"key-00": 1}, "threshold": 0}),
            "committee.members",
        ),
        ("conway-genesis", "initialDReps", json!({key(DREP): {"expiry": 1}}), "deposit"),
        ("conway-genesis", "delegs", json!({key(STAKE_KEY): {"drep": "x"}}), "neither a dRep nor a poolId"),
        (
            "conway-genesis",
            "delegs",
            json!({key(STAKE_KEY): {"poolId": hex::encode(DREP)}}),
            "delegs: the pool",
        ),
        ("conway-genesis", "extraConfig", json!({"delegs": in_file}), "extraConfig.delegs takes"),
    ] {
        let (name, mut before) = (format!("{name}.json"), Value::Null);
        change(&node, &name, |json| before = std::mem::replace(&mut json[field], value));
        let error = format!("{:#}", Genesis::read(&node.config).err().expect(cause));
        assert!(error.contains(&name) && error.contains(cause), "{error}");
        change(&node, &name, |json| json[field] = before);
    }
}
