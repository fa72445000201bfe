//! What chainsink itself has stored: the journal, and the manifest and checkpoint of Parquet files.

use std::fs;

use anyhow::ensure;
use chainsink_engine::journal;
use chainsink_parquet::{Manifest, Target};
use chainsink_testkit::cardano::ImmutableWriter;
use chainsink_testkit::command::{Chainsink, Invocation};
use chainsink_testkit::postgres::TestDatabase;

use crate::cardano::SAMPLE;
use crate::support::{fuzz, overwrite, said_by};

fn sync(chainsink: &Chainsink) -> Invocation {
    let (db, (network, blocks)) = (chainsink.home().join("db"), &*SAMPLE);
    let mut writer = ImmutableWriter::create(&db, network.security_parameter).unwrap();
    blocks[..8].iter().for_each(|block| writer.append(block).unwrap());
    writer.finish().unwrap();
    chainsink.sync(&network.write_config(chainsink.home()).unwrap(), &db)
}

#[test]
fn journal_pages_and_the_states_in_them() {
    let (chainsink, database) = (Chainsink::new(env!("CARGO_BIN_EXE_chainsink")), TestDatabase::new());
    sync(&chainsink).database(&database).succeeds();
    let pages = database.query("SELECT encode(page, 'hex') FROM chainsink.journal");
    let report = chainsink_cardano::tables::ledger::report;
    fuzz("journal", 1000, pages.lines().map(|page| hex::decode(page).unwrap()).collect(), move |bytes, _| {
        journal::read(bytes, 1 << 40)?.iter().for_each(|step| _ = report(&step.position.state));
        Ok(())
    });
}

#[test]
fn a_chain_state_that_is_cut_short_or_has_bytes_to_spare_is_damaged_not_healthy() {
    let (chainsink, database) = (Chainsink::new(env!("CARGO_BIN_EXE_chainsink")), TestDatabase::new());
    sync(&chainsink).database(&database).option("--stop-at-height", 5).succeeds();
    let newest = "SELECT blocks, encode(page, 'hex') FROM chainsink.journal ORDER BY blocks DESC LIMIT 1";
    let row = database.query(newest);
    let (blocks, page) = row.split_once('|').unwrap();
    let page = hex::decode(page).unwrap();
    let state = journal::read(&page, blocks.parse().unwrap()).unwrap().pop().unwrap().position.state;
    let report = chainsink_cardano::tables::ledger::report;
    let is_damaged = |state: &[u8]| report(state).is_err();
    assert!(!is_damaged(&state));
    assert!((0..state.len()).all(|length| is_damaged(&state[..length])));
    assert!(is_damaged(&[&state[..], &[0]].concat()));

    // The page's last byte says whether the ledger has stopped. Now it has, but the reason is lost.
    database.query(&format!(
        "UPDATE chainsink.journal SET page = set_byte(page, length(page) - 1, 1) WHERE blocks = {blocks}"
    ));
    let status = chainsink.command(["status"]).database(&database).run();
    assert!(!status.status.success() && status.stderr.contains("state is damaged"), "{}", status.stderr);
    let resumed = chainsink.sync("config.json".as_ref(), "db".as_ref()).database(&database).run();
    assert!(!resumed.status.success() && resumed.stderr.contains("state is damaged"), "{}", resumed.stderr);
}

#[test]
fn a_journal_page_with_countless_counters_is_refused() {
    // 20,000 counters, then as many blocks that each would get a copy of them.
    let page = [&[0xa0, 0x9c, 0x01][..], &[1; 20_000], &[0; 80_000]].concat();
    assert!(journal::read(&page, 1 << 40).is_err_and(|error| error.to_string().contains("damaged")));
    assert!(journal::read(&[0; 5], u64::MAX).is_err());
}

#[test]
fn manifests() {
    let chainsink = Chainsink::new(env!("CARGO_BIN_EXE_chainsink"));
    let folder = chainsink.home().join("files");
    sync(&chainsink).arg("--parquet").arg(&folder).args(["--finality", "0"]).succeeds();
    let (path, target) =
        (folder.join("_chainsink/manifest.json"), Target::new(&folder, &folder, 1 << 20).unwrap());
    fuzz("parquet-manifest", 200, vec![fs::read(&path).unwrap()], move |bytes, _| {
        overwrite(&path, bytes)?;
        Manifest::read(&target).map(|manifest| _ = (manifest.tip(), manifest.totals()))
    });
}

/// The damage is inside a sound zstd frame, so that it reaches the keys and the ledger's snapshot.
#[test]
fn checkpoints() {
    let chainsink = Chainsink::new(env!("CARGO_BIN_EXE_chainsink"));
    sync(&chainsink).args(["--parquet", "files"]).succeeds();
    let books = chainsink.home().join("files/_chainsink");
    let files = fs::read_dir(&books).unwrap().map(|entry| entry.unwrap().path());
    let path = { files }.find(|path| path.extension().is_some_and(|extension| extension == "zst")).unwrap();
    let (sound, manifest) =
        (zstd::decode_all(&fs::read(&path).unwrap()[..]).unwrap(), books.join("manifest.json"));
    let listed = fs::read(&manifest).unwrap();
    fuzz("parquet-checkpoint", 20, vec![sound], move |bytes, _| {
        overwrite(&manifest, &listed).and_then(|()| overwrite(&path, &zstd::encode_all(bytes, 1)?))?;
        let said =
            said_by(chainsink.sync("config.json".as_ref(), "db".as_ref()).args(["--parquet", "files"]));
        ensure!(said.contains("going on with what is new") && !said.contains("checkpoint"), said);
        Ok(())
    });
}
