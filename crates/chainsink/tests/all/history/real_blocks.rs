//! Real blocks of every era and of five networks, each taken through to rows.

use std::fs;
use std::path::Path;

use chainsink_cardano::block::body_matches_header;
use chainsink_testkit::cardano::blake2b_256;
use chainsink_testkit::outside::cardano_data;
use chainsink_testkit::postgres::TestDatabase;
use serde_json::Value;

use super::support::{raw, read_json, supplied};

/// The features that the data's index counts, and the rows that stand for them. `t` has the transactions.
const FEATURES: [(&[&str], &str); 22] = [
    (&["outputs"], "count(*) FROM t JOIN tx_out ON tx_id = t.id"),
    (&["inputs"], "count(*) FROM t JOIN tx_in ON tx_in_id = t.id"),
    (&["collateral"], "count(DISTINCT t.id) FROM t JOIN collateral_tx_in ON tx_in_id = t.id"),
    (&["collateral_return"], "count(*) FROM t JOIN collateral_tx_out ON tx_id = t.id"),
    (&["ref_inputs"], "count(DISTINCT t.id) FROM t JOIN reference_tx_in ON tx_in_id = t.id"),
    (&["mint"], "count(DISTINCT t.id) FROM t JOIN ma_tx_mint ON tx_id = t.id"),
    (&["aux"], "count(DISTINCT t.id) FROM t JOIN tx_metadata ON tx_id = t.id"),
    (&["redeemer_txs"], "count(DISTINCT t.id) FROM t JOIN redeemer ON tx_id = t.id"),
    (&["withdrawals"], "count(DISTINCT t.id) FROM t JOIN withdrawal ON tx_id = t.id"),
    (&["update"], "count(DISTINCT t.id) FROM t JOIN param_proposal ON registered_tx_id = t.id AND key IS NOT NULL"),
    (&["proposals"], "count(DISTINCT t.id) FROM t JOIN gov_action_proposal ON tx_id = t.id"),
    (&["votes"], "count(DISTINCT t.id) FROM t JOIN voting_procedure ON tx_id = t.id"),
    (&["cert0", "cert7"], "count(*) FROM t JOIN stake_registration ON tx_id = t.id"),
    (&["cert1"], "count(*) FROM t JOIN stake_deregistration ON tx_id = t.id"),
    (&["cert2"], "count(*) FROM t JOIN delegation ON tx_id = t.id"),
    (&["cert3"], "count(*) FROM t JOIN pool_update ON registered_tx_id = t.id"),
    (
        &["cert6"],
        "count(*) FROM t JOIN (SELECT tx_id, cert_index FROM reserve UNION SELECT tx_id, cert_index FROM treasury
         UNION SELECT tx_id, cert_index FROM pot_transfer) AS mir ON tx_id = t.id",
    ),
    (&["cert9"], "count(*) FROM t JOIN delegation_vote ON tx_id = t.id"),
    (&["cert14"], "count(*) FROM t JOIN committee_registration ON tx_id = t.id"),
    (&["cert15"], "count(*) FROM t JOIN committee_de_registration ON tx_id = t.id"),
    (&["cert16", "cert17"], "count(*) FROM t JOIN drep_registration d ON tx_id = t.id AND d.deposit IS NOT NULL"),
    (&["cert18"], "count(*) FROM t JOIN drep_registration d ON tx_id = t.id AND d.deposit IS NULL"),
];

/// Blocks, and what the data's own notes say of them.
struct Piece {
    name: String,
    blocks: Vec<Vec<u8>>,
    slots: [u64; 2],
    heights: [u64; 2],
    txs: u64,
    features: Value,
}

fn single_blocks(data: &Path) -> Vec<Piece> {
    let piece = |entry: &Value| {
        let name = entry["file"].as_str().unwrap().to_owned();
        let block = fs::read(data.join("single-blocks").join(&name)).unwrap();
        assert_eq!(entry["hash"], hex::encode(raw::hash(&block)));
        let [slot, height, txs] = ["slot", "block_no", "txs"].map(|field| entry[field].as_u64().unwrap());
        let features = entry["features"].clone();
        Piece { name, blocks: vec![block], slots: [slot; 2], heights: [height; 2], txs, features }
    };
    read_json(&data.join("single-blocks/index.json")).as_array().unwrap().iter().map(piece).collect()
}

fn segments(data: &Path) -> Vec<Piece> {
    let notes = fs::read_to_string(data.join("PROVENANCE.md")).unwrap();
    let piece = |folder: fs::DirEntry| {
        let name = folder.file_name().into_string().unwrap();
        let mut files: Vec<_> =
            fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|kind| kind == "chunk" || kind == "cbor"));
        files.sort();
        let blocks: Vec<_> = files.iter().flat_map(|file| raw::split(&fs::read(file).unwrap())).collect();
        let note = notes.lines().find(|line| line.starts_with(&format!("- `{name}`"))).unwrap();
        let (figures, features) = note.split_once("; slots ").unwrap().1.split_once("features ").unwrap();
        let figures: Vec<u64> = figures.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
        let [first_slot, last_slot, first, last, count, txs, ..] = figures[..] else { panic!("{note}") };
        assert_eq!(blocks.len() as u64, count, "{name}");
        let features = serde_json::from_str(&features.replace('\'', "\"")).unwrap();
        Piece { name, blocks, slots: [first_slot, last_slot], heights: [first, last], txs, features }
    };
    fs::read_dir(data.join("segments")).unwrap().map(|folder| piece(folder.unwrap())).collect()
}

fn load_and_check(config: &Path, mut pieces: Vec<Piece>) -> TestDatabase {
    pieces.sort_by_key(|piece| piece.slots);
    let blocks: Vec<_> = pieces.iter().flat_map(|piece| piece.blocks.clone()).collect();
    let database = supplied::load(config, &blocks);

    let hashes = |block: &Vec<u8>| {
        let txs = raw::tx_bodies(block).into_iter().map(|body| hex::encode(blake2b_256(&block[body])));
        format!("{}|{}", hex::encode(raw::hash(block)), txs.collect::<Vec<_>>().join(" "))
    };
    // Genesis and the supplier block come first.
    let found = database.query(
        "SELECT encode(b.hash, 'hex'), string_agg(encode(tx.hash, 'hex'), ' ' ORDER BY block_index)
         FROM block b LEFT JOIN tx ON block_id = b.id GROUP BY b.id ORDER BY b.id OFFSET 2",
    );
    assert_eq!(found.lines().collect::<Vec<_>>(), blocks.iter().map(hashes).collect::<Vec<_>>());

    let found = database.query(&pieces.iter().map(figures_query).collect::<String>());
    assert_eq!(found.lines().count(), pieces.len());
    let differing: Vec<_> = pieces
        .iter()
        .zip(found.lines())
        .filter(|(piece, found)| !format!("{found}|").starts_with(&figures(piece)))
        .map(|(piece, found)| format!("{}:\n  found    {found}\n  expected {}", piece.name, figures(piece)))
        .collect();
    assert!(differing.is_empty(), "{}", differing.join("\n"));
    database
}

fn figures(piece: &Piece) -> String {
    let empty = |name| piece.blocks.iter().map(|block| raw::empty_features(block, name)).sum::<u64>();
    let count = |names: &'static [&str]| {
        names.iter().map(|name| piece.features[name].as_u64().unwrap_or(0) - empty(name)).sum::<u64>()
    };
    for name in piece.features.as_object().unwrap().keys() {
        assert!(FEATURES.iter().any(|(names, _)| names.contains(&name.as_str())), "no rows stand for {name}");
    }
    // The index counts no features in Byron.
    let features =
        FEATURES.iter().filter(|_| !raw::is_byron(&piece.blocks[0])).map(|(names, _)| count(names));
    let figures = piece.slots.into_iter().chain(piece.heights).chain([piece.txs]).chain(features);
    figures.map(|figure| format!("{figure}|")).collect()
}

fn figures_query(piece: &Piece) -> String {
    let id = |block: Option<&Vec<u8>>| {
        format!("(SELECT id FROM block WHERE hash = '\\x{}')", hex::encode(raw::hash(block.unwrap())))
    };
    let ids = format!("BETWEEN {} AND {}", id(piece.blocks.first()), id(piece.blocks.last()));
    let features = FEATURES.map(|(_, count)| format!("(SELECT {count})")).join(", ");
    format!(
        "WITH t AS (SELECT id FROM tx WHERE block_id {ids})
         SELECT min(coalesce(slot_no, 0)), max(coalesce(slot_no, 0)), min(coalesce(block_no, 0)),
             max(coalesce(block_no, 0)), sum(tx_count), {features} FROM block WHERE id {ids};"
    )
}

fn is_byron(piece: &Piece) -> bool {
    raw::is_byron(&piece.blocks[0])
}

#[test]
fn every_single_byron_block_becomes_rows() {
    let Some(data) = cardano_data() else { return };
    let pieces: Vec<_> = single_blocks(&data).into_iter().filter(is_byron).collect();
    assert_eq!(pieces.len(), 30);
    let database = load_and_check(&data.join("config/mainnet/config.json"), pieces);
    let without_both = "SELECT count(*) FROM tx WHERE block_id > 2
        AND NOT (id IN (SELECT tx_in_id FROM tx_in) AND id IN (SELECT tx_id FROM tx_out))";
    assert_eq!(database.query(without_both), "0", "every transaction has inputs and outputs");
}

#[test]
fn every_single_block_after_byron_becomes_rows() {
    let Some(data) = cardano_data() else { return };
    let pieces: Vec<_> = single_blocks(&data).into_iter().filter(|piece| !is_byron(piece)).collect();
    assert_eq!(pieces.len(), 125);
    load_and_check(&data.join("preview/config.json"), pieces);
}

#[test]
fn every_segment_becomes_rows() {
    let Some(data) = cardano_data() else { return };
    let (byron, later): (Vec<_>, Vec<_>) = segments(&data).into_iter().partition(is_byron);
    assert_eq!((byron.len(), later.len()), (1, 7));
    load_and_check(&data.join("config/preprod/config.json"), byron);
    load_and_check(&data.join("preview/config.json"), later);
}

#[test]
fn every_body_matches_its_header_until_a_byte_changes() {
    let Some(data) = cardano_data() else { return };
    let mut checked = 0;
    for piece in single_blocks(&data).into_iter().chain(segments(&data)) {
        for block in &piece.blocks {
            assert!(body_matches_header(block), "{}", piece.name);
            checked += 1;
            // No node checks the body of a boundary block.
            if raw::is_boundary(block) {
                continue;
            }
            let body_end = if raw::is_byron(block) { raw::parts(block)[1].end } else { block.len() };
            let in_txs = raw::tx_bodies(block).into_iter().map(|body| body.start.midpoint(body.end));
            for place in in_txs.chain([body_end - 1]) {
                let mut changed = block.clone();
                changed[place] ^= 1;
                assert!(!body_matches_header(&changed), "{}, changed at byte {place}", piece.name);
            }
        }
    }
    assert_eq!(checked, 155 + 2_468);
}
