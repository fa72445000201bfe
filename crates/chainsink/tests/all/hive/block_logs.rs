//! Block logs that hived wrote, whole and damaged.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use chainsink_engine::{Chain as _, Detail, History, Located, RawBlocks, Stop};
use chainsink_hive::source::{BlockLog as Log, LogHistory};
use chainsink_hive::{Hive, Profile};
use chainsink_testkit::command::{Invocation, assert_same, digests};
use chainsink_testkit::hive::node::MockNode;
use chainsink_testkit::hive::{BlockLog, Chain, recorded};

use super::support::Scene;

/// What a `PROVENANCE.md` records of a file.
#[derive(Debug, Default, PartialEq)]
struct Facts {
    head: String,
    transactions: usize,
    extra_signatures: usize,
    operations: BTreeMap<String, usize>,
}

fn recorded_facts(folder: &Path) -> Vec<(PathBuf, Facts)> {
    let text = fs::read_to_string(folder.join("PROVENANCE.md")).unwrap();
    let sections = text.split("\n## ").filter(|section| section.contains("head id"));
    let read = |section: &str| {
        let between = |from, to| section.split_once(from).unwrap().1.split(to).next().unwrap();
        let facts = Facts {
            head: between("head id `", '`').to_owned(),
            transactions: between("- transactions ", ';').parse().unwrap(),
            extra_signatures: between("after the first ", '\n').parse().unwrap(),
            operations: serde_json::from_str(&between("- operations: ", '\n').replace('\'', "\"")).unwrap(),
        };
        (folder.join(section.lines().next().unwrap()), facts)
    };
    sections.map(read).collect()
}

fn stored_facts(scene: &Scene) -> Facts {
    let query = |sql| scene.database.query(sql);
    let operations = "SELECT coalesce(json_object_agg(replace(type, '_operation', ''), count), '{}')
                      FROM (SELECT body ->> 'type' AS type, count(*) FROM hive.operations_view GROUP BY 1) AS counts";
    Facts {
        head: query(
            "SELECT encode(hash, 'hex') FROM hive.irreversible_blocks_view ORDER BY num DESC LIMIT 1",
        ),
        transactions: query("SELECT count(*) FROM hive.transactions_view").parse().unwrap(),
        extra_signatures: query("SELECT count(*) FROM hive.transactions_multisig_view").parse().unwrap(),
        operations: serde_json::from_str(&query(operations)).unwrap(),
    }
}

fn load(scene: &Scene, log: &Path) -> Invocation {
    scene.sync().args(["--no-virtual-ops", "--block-log"]).arg(log)
}

fn copy_of(scene: &Scene, files: impl IntoIterator<Item = PathBuf>) -> PathBuf {
    let folder = tempfile::tempdir_in(scene.chainsink.home()).unwrap().keep();
    for file in files {
        fs::write(folder.join(file.file_name().unwrap()), fs::read(&file).unwrap()).unwrap();
    }
    folder
}

#[test]
fn every_single_log_gives_its_recorded_head_and_counts() {
    let Some(data) = recorded::folder() else { return };
    let logs = [recorded_facts(&data.join("block-logs")), recorded_facts(&data.join("derived"))];
    assert_eq!(logs.iter().flatten().count(), 9);
    for (log, facts) in logs.iter().flatten() {
        let scene = Scene::new();
        load(&scene, log).arg("--dictionaries").arg(data.join("zstd-dictionaries")).succeeds();
        assert_eq!(&stored_facts(&scene), facts, "{}", log.display());
        let network = scene.database.query("SELECT network FROM chainsink.state");
        assert!(log.parent().unwrap().file_name().unwrap().to_str().unwrap().starts_with(&network));
        let prefixes = scene.database.query("SELECT DISTINCT left(signing_key, 3) FROM hive.blocks_view");
        assert_eq!(prefixes, if network == "testnet" { "TST" } else { "STM" });
    }
}

/// Its three million rows would take the server too long, so they are only decoded.
#[test]
fn the_split_log_gives_its_recorded_head_and_counts() {
    let Some(data) = recorded::folder() else { return };
    let (folder, mut expected) = (data.join("split-block-log"), Facts::default());
    for (_, part) in recorded_facts(&folder) {
        expected.head = part.head;
        expected.transactions += part.transactions;
        expected.extra_signatures += part.extra_signatures;
        expected.operations.extend(part.operations);
    }
    let log = Log::open(&folder, Some(&data.join("zstd-dictionaries"))).unwrap();
    let hive =
        Hive::new(log.genesis.unwrap(), Profile { no_virtual_ops: true, ..Profile::default() }).unwrap();
    let Located::Found { mut source, .. } = LogHistory::new(log, None).after(None).unwrap() else { panic!() };
    let (mut found, mut counts, mut tip) = (Facts::default(), [0; 256], None);
    loop {
        let (mut raw, mut blocks) = (RawBlocks::default(), Vec::new());
        source.read(&mut raw, 1 << 20, &Stop::new()).unwrap();
        hive.decode(&raw, Detail::Full, &mut blocks).unwrap();
        for block in &blocks {
            assert_eq!(block.link.parent, tip.replace(block.link.point.hash));
            found.head = hex::encode(block.link.point.id());
            found.transactions += block.transactions.len();
            found.extra_signatures +=
                block.transactions.iter().flat_map(|each| each.2.signatures.iter().skip(1)).count();
            block.operations.iter().for_each(|operation| counts[operation.id as usize & 255] += 1);
        }
        if blocks.is_empty() {
            break;
        }
    }
    let names =
        chainsink_hive::protocol::OPERATIONS.iter().map(|layout| layout.name.replace("_operation", ""));
    found.operations = names.zip(counts).filter(|(_, count)| *count > 0).collect();
    assert_eq!(found, expected);
}

#[test]
fn a_missing_dictionary_is_named_with_where_to_get_it_and_is_found_beside_the_log() {
    let Some(data) = recorded::folder() else { return };
    let (scene, log) = (Scene::new(), data.join("block-logs/testnet-dict0/block_log"));
    load(&scene, &log).is_refused("000M.dict.zst", "compression_dictionaries");
    let folder = copy_of(&scene, [log, data.join("zstd-dictionaries/000M.dict.zst")]);
    load(&scene, &folder).option("--stop-at-height", 5).succeeds();
    assert_eq!(scene.height(), 5);
}

#[test]
fn a_torn_tail_is_left_out_until_it_is_whole() {
    let Some(data) = recorded::folder() else { return };
    for name in ["testnet-comments", "mirrornet-1k"] {
        let (scene, straight, whole) =
            (Scene::new(), Scene::new(), data.join("block-logs").join(name).join("block_log"));
        load(&straight, &whole).succeeds();
        let (bytes, log) = (fs::read(&whole).unwrap(), scene.chainsink.home().join("block_log"));
        let with_zeros = [&bytes[..bytes.len() / 2], &[0; 100_000]].concat();
        for torn in [&with_zeros, &bytes[..bytes.len() - 3]] {
            fs::write(&log, torn).unwrap();
            load(&scene, &log).succeeds();
        }
        assert_eq!(scene.height(), straight.height() - 1);
        load(&scene, &whole).succeeds();
        assert_same(&digests(&scene.database), &digests(&straight.database));
    }
}

#[test]
fn a_split_log_is_resumed_anywhere_with_sound_stale_or_no_artifacts() {
    let (chain, scene, straight) = (Chain::new(3, 50, 3), Scene::new(), Scene::new());
    load(&straight, &scene.log(&BlockLog::default(), &chain.blocks)).succeeds();
    let log = scene.log(
        &BlockLog { split: Some(20), compressed: true, artifacts: true, ..BlockLog::default() },
        &chain.blocks,
    );
    let file = |name: &str| log.join(format!("block_log_part.{name}"));
    fs::copy(file("0001.artifacts"), file("0002.artifacts")).unwrap();
    fs::remove_file(file("0003.artifacts")).unwrap();
    for height in [7, 20, 33, 45] {
        load(&scene, &log).option("--stop-at-height", height).succeeds();
        assert_eq!(scene.height(), height);
    }
    // hived deletes old parts.
    fs::remove_file(file("0001")).unwrap();
    load(&scene, &log).is_refused("lacks block 1", "--api");
    load(&scene, &log).args(["--once", "--api", &MockNode::new(&chain.blocks).url()]).succeeds();
    assert_same(&digests(&scene.database), &digests(&straight.database));
}

#[test]
fn a_missing_part_or_a_changed_transaction_ends_the_load_after_the_last_good_block() {
    let (chain, scene) = (Chain::new(4, 50, 3), Scene::new());
    let log = scene.log(&BlockLog { split: Some(20), ..BlockLog::default() }, &chain.blocks);
    fs::remove_file(log.join("block_log_part.0002")).unwrap();
    load(&scene, &log).is_refused("block 21 is due", "restore the missing part");
    assert_eq!(scene.height(), 20);

    let log = scene.log(&BlockLog::default(), &chain.blocks);
    let block = chain.blocks[25..].iter().find(|block| !block.transactions.is_empty()).unwrap();
    let (mut bytes, signature) = (fs::read(&log).unwrap(), block.transactions[0].1[0]);
    let at = bytes.windows(signature.len()).position(|window| window == signature).unwrap();
    bytes[at + 9] ^= 1;
    fs::write(&log, bytes).unwrap();
    load(&scene, &log).is_refused("do not give its merkle root", "restore the block log");
    assert_eq!(scene.height(), block.number - 1);
}

#[test]
fn what_is_no_log_or_is_another_chains_is_refused() {
    let (scene, chain) = (Scene::new(), Chain::new(5, 10, 1));
    let path = scene.chainsink.home().join("block_log");
    load(&scene, &path).is_refused("cannot open", "--block-log");
    fs::write(&path, "no block log".repeat(100)).unwrap();
    load(&scene, &path).is_refused("has no blocks", "--block-log");
    load(&scene, &scene.log(&BlockLog::default(), &chain.blocks)).succeeds();
    let fork = scene.log(&BlockLog::default(), &chain.fork_at(5, 1).grown(9, 1).blocks);
    load(&scene, &fork).is_refused("parts from it", "chainsink rollback");
    let Some(data) = recorded::folder() else { return };
    load(&scene, &data.join("derived/mainnet-1-1000")).is_refused("holds mirrornet", "another database");
    assert_eq!(scene.height(), 10);
}

#[test]
fn behind_a_log_that_lacks_its_early_parts_the_nodes_history_is_loaded_before_any_index() {
    let (chain, scene) = (Chain::new(6, 50, 2), Scene::new());
    let log = scene.log(&BlockLog { split: Some(20), ..BlockLog::default() }, &chain.blocks);
    fs::remove_file(log.join("block_log_part.0001")).unwrap();
    let said = scene.once(&MockNode::new(&chain.blocks)).arg("--block-log").arg(log).succeeds().stderr;
    assert!(said.find("connected to").unwrap() < said.find("indexed and analysed").unwrap(), "{said}");
    scene.assert_holds(&chain.blocks);
}
