//! Sidecars, and files that must be refused without a trace.

use std::fs;

use bitcoin::CompactTarget;
use chainsink_testkit::bitcoin::forge::{self, output};
use chainsink_testkit::bitcoin::{
    DumpFormat, Flavour, Framing, REGTEST_MAGIC, SeedFormat, random_set, write_sidecar,
};
use chainsink_testkit::postgres::TestDatabase;

use super::support::{Export, chain, compress, edit, edit_and_sign, record};

#[track_caller]
fn assert_refused(export: &Export, cause: &str) {
    let database = TestDatabase::new();
    export.seed_into(&database).is_refused(cause, " ");
    export.assert_left_nothing(&database);
}

/// Enough for several batches to commit before the end is read.
fn several_batches() -> Export {
    Export::of_records(random_set(1, Flavour::Bsv, 30_000, 20))
}

#[test]
fn a_wrong_digest_of_the_set_undoes_the_load() {
    let export = several_batches();
    // In the first txid.
    edit(&export.files.set, |set| set[80] ^= 1);
    assert_refused(&export, "checksum mismatch");
    compress(&export.files.set);
    assert_refused(&export, "checksum mismatch");
}

#[test]
fn a_sidecar_must_be_well_formed_and_name_its_file() {
    let export = Export::small();
    for file in [&export.files.headers, &export.files.set] {
        let sidecar = file.with_added_extension("sha256");
        let text = fs::read_to_string(&sidecar).unwrap();
        let (digest, name) = text.split_once("  ").unwrap();
        for (content, cause) in [
            (format!("{digest}  other.utxo-set"), "another file"),
            (format!("{digest} *{name}"), "another file"),
            (format!("{}  {name}", &digest[1..]), "64 hex digits"),
            (format!("{}  {name}", "0".repeat(64)), "checksum mismatch"),
            (" \n".to_owned(), "is empty"),
        ] {
            fs::write(&sidecar, content).unwrap();
            assert_refused(&export, cause);
        }
        fs::write(&sidecar, digest.to_uppercase() + "\r\n").unwrap();
    }
    assert!(!export.seed_into(&TestDatabase::new()).succeeds().stderr.contains("WARN"));
}

#[test]
fn no_sidecar_warns_and_so_does_skipping_a_wrong_one() {
    let export = Export::small();
    let sidecars = [&export.files.headers, &export.files.set].map(|file| file.with_added_extension("sha256"));
    sidecars.iter().for_each(|sidecar| fs::write(sidecar, "0".repeat(64)).unwrap());
    let database = TestDatabase::new();
    let said = export.seed().database(&database).arg("-skipChecksum").succeeds().stderr;
    assert!(said.contains("WARN -skipChecksum"), "{said}");
    export.assert_seeded(&database);

    sidecars.iter().for_each(|sidecar| fs::remove_file(sidecar).unwrap());
    let database = TestDatabase::new();
    let said = export.seed().database(&database).succeeds().stderr;
    assert_eq!(said.matches("WARN there is no checksum sidecar").count(), 2, "{said}");
    export.assert_seeded(&database);
}

#[test]
fn the_headers_are_checked_even_if_they_are_skipped() {
    let (export, database) = (Export::small(), TestDatabase::new());
    export.seed_into(&database).arg("-skipUTXOs").succeeds();
    edit(&export.files.headers, |headers| headers[100] ^= 1);
    export.seed_into(&database).arg("-skipHeaders").is_refused("checksum", "again");
}

#[test]
fn a_truncated_file_of_either_kind_is_refused() {
    let chain = chain(20);
    for framing in [Framing::Current, Framing::Old] {
        let export =
            Export::of_chain(&chain, SeedFormat { framing, with_coinbases: false, with_genesis: true });
        // 124 bytes are a whole header's record.
        for (file, cuts) in [(&export.files.set, [1, 16, 200]), (&export.files.headers, [1, 124, 124 + 48])] {
            let whole = fs::read(file).unwrap();
            for length in cuts.map(|cut| whole.len() - cut).into_iter().chain([0, 20]) {
                edit_and_sign(file, |bytes| *bytes = whole[..length].to_vec());
                assert_refused(&export, "truncated");
            }
            edit_and_sign(file, |bytes| *bytes = whole);
        }
    }
}

#[test]
fn a_truncated_or_damaged_zstd_file_is_refused() {
    let export = several_batches();
    let packed = compress(&export.files.set);
    edit(&packed, |bytes| bytes.truncate(bytes.len() - 1000));
    assert_refused(&export, "truncated");
    edit(&packed, |bytes| bytes[4..12].fill(0xff));
    assert_refused(&export, "zstd data is damaged");
}

#[test]
fn footer_totals_must_hold() {
    let export = several_batches();
    for from_end in [8, 16] {
        let flip = |set: &mut Vec<u8>| *set.iter_mut().nth_back(from_end - 1).unwrap() ^= 1;
        edit_and_sign(&export.files.set, flip);
        assert_refused(&export, "footer");
        edit_and_sign(&export.files.set, flip);
    }
}

#[test]
fn impossible_outputs_are_refused() {
    let coin = || output(1, [0x51]);
    for index in [111_111_112, u32::MAX] {
        assert_refused(&Export::of_records([record(1, [(index, coin())])]), "impossible output index");
    }
    assert_refused(&Export::of_records([record(1, [(3, coin()), (3, coin())])]), "one output index twice");
    assert_refused(&Export::of_records([record(1, [(0, output(u64::MAX, []))])]), "impossible value");
    let export = Export::of_records([record(1, [(0, coin())])]);
    for (length, cause) in [(u32::MAX, "impossible length"), (900_000_000, "truncated")] {
        edit_and_sign(&export.files.set, |set| set[128..132].copy_from_slice(&length.to_le_bytes()));
        assert_refused(&export, cause);
    }
}

#[test]
fn headers_must_link_and_have_their_work() {
    let export = |blocks| Export::new(blocks, Vec::new(), SeedFormat::default());
    let mut spliced = chain(20).blocks;
    spliced[10] = chain(20).fork_at(9, 1).grown(1, 0).blocks[10].clone();
    assert_refused(&export(spliced), "do not link: block 11");

    let mut unmined = chain(20).blocks;
    let tip = &mut unmined[20].header;
    while tip.validate_pow(tip.target()).is_ok() {
        tip.nonce += 1;
    }
    assert_refused(&export(unmined), "block 20 lacks the proof of work");

    let mut too_easy = chain(20).blocks;
    too_easy[20].header.bits = CompactTarget::from_consensus(0x2100_ffff);
    forge::mine(&mut too_easy[20].header);
    assert_refused(&export(too_easy), "block 20 lacks the proof of work");

    let renamed = export(chain(20).blocks);
    edit_and_sign(&renamed.files.headers, |headers| headers[8] ^= 1);
    assert_refused(&renamed, "the tip it announces");
}

#[test]
fn a_set_and_headers_must_belong_together() {
    let export = Export::of_chain(&chain(20), SeedFormat::default());
    // Its hash, its height and its parent.
    for place in [8, 40, 44] {
        edit_and_sign(&export.files.set, |set| set[place] ^= 1);
        assert_refused(&export, "do not belong together");
        edit_and_sign(&export.files.set, |set| set[place] ^= 1);
    }
    let database = TestDatabase::new();
    export
        .seed_into(&database)
        .arg("-skipHeaders")
        .is_refused("not among the headers", "without -skipHeaders");
    export.assert_left_nothing(&database);
}

#[test]
fn files_of_another_kind_are_refused() {
    let export = Export::small();
    let [headers, set] = [&export.files.headers, &export.files.set];
    let dump = DumpFormat::Core28.encode(REGTEST_MAGIC, export.files.hash, export.records.iter());
    let (real_headers, real_set) = (fs::read(headers).unwrap(), fs::read(set).unwrap());
    for (file, content, cause) in
        [(headers, real_set, "magic"), (set, real_headers, "magic"), (set, dump, "dumptxoutset")]
    {
        fs::write(file, content).unwrap();
        write_sidecar(file).unwrap();
        assert_refused(&export, cause);
    }
    fs::remove_file(set).unwrap();
    export.seed().is_refused("utxo-set does not exist", &export.files.hash.to_string());
}
