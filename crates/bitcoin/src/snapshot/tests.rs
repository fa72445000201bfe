use std::path::PathBuf;

use chainsink_engine::{RawBlocks, Stop, describe};
use tempfile::TempDir;

use super::*;

type Coin = (Hash, u32, bool, u32, u64, Vec<u8>);

const GENERATOR_X: &str = "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798";
const GENERATOR_Y: &str = "483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8";

fn open(path: &Path) -> Result<Snapshot> {
    Snapshot::open(path, Checksum::Verify, 8_000_000)
}

/// Each piece's coins, and the cursor after it.
fn pieces(snapshot: &Snapshot, from: &Cursor) -> Result<Vec<(Vec<Coin>, Cursor)>> {
    let (mut source, mut raw) = (snapshot.source(from)?, RawBlocks::default());
    source.read(&mut raw, usize::MAX, &Stop::new())?;
    let mut before = (from.outputs_left > 0).then_some(from.txid);
    let mut read = Vec::new();
    for piece in raw.iter() {
        let (piece, mut coins) = (Piece::decode(piece)?, Vec::new());
        for record in piece.records() {
            assert_eq!(before, record.continues.then_some(*record.txid));
            before = record.unfinished.then_some(*record.txid);
            let Record { txid, height, coinbase, .. } = record;
            coins.extend(
                record
                    .outputs()
                    .map(|(index, o)| (*txid, height, coinbase, index, o.value, o.script.to_vec())),
            );
        }
        read.push((coins, piece.cursor));
    }
    assert_eq!(before, None);
    Ok(read)
}

fn coins(path: &Path) -> Result<Vec<Coin>> {
    Ok(pieces(&open(path)?, &Cursor::default())?.into_iter().flat_map(|(coins, _)| coins).collect())
}

fn save(folder: &TempDir, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Transactions with so many outputs each.
fn teranode_set(counts: &[u32]) -> Vec<u8> {
    let mut set = [&b"U-S-1.0 "[..], &[1; 32], &9u32.to_le_bytes(), &[2; 32]].concat();
    for (number, &count) in (1..).zip(counts) {
        set.extend([&[number; 32][..], &7u32.to_le_bytes(), &count.to_le_bytes()].concat());
        for index in 0..count {
            set.extend([&index.to_le_bytes()[..], &5u64.to_le_bytes(), &[1, 0, 0, 0, 0x51]].concat());
        }
    }
    let totals = [counts.len() as u64, counts.iter().sum::<u32>().into()];
    [set, totals.map(u64::to_le_bytes).concat()].concat()
}

/// The same in a file of `dumptxoutset`, each coin with this packed script.
fn core_set(head_bytes: usize, counts: &[u16], script: &[u8]) -> Vec<u8> {
    let grouped = head_bytes == 51;
    let mut set = if grouped { b"utxo\xff\x02\0\xfa\xbf\xb5\xda".to_vec() } else { Vec::new() };
    set.extend([&[1; 32][..], &u64::from(counts.iter().sum::<u16>()).to_le_bytes()].concat());
    set.resize(head_bytes, 3);
    for (number, &count) in (1..).zip(counts) {
        for index in 0..count {
            set.extend(match (grouped, index) {
                (true, 0) => [&[number; 32][..], &[0xfd], &count.to_le_bytes(), &[0]].concat(),
                (true, _) => [&[0xfd][..], &index.to_le_bytes()].concat(),
                (false, _) => [&[number; 32][..], &u32::from(index).to_le_bytes()].concat(),
            });
            set.extend([&[7, 50], script].concat());
        }
    }
    set
}

#[test]
fn every_format_resumes_after_every_piece() {
    let folder = TempDir::new().unwrap();
    let set = teranode_set(&[2, 0, 9000, 1]);
    save(&folder, "set.sha256", const_hex::encode(Sha256::digest(&set)).as_bytes());
    let mut paths = vec![save(&folder, "set.zst", &zstd::encode_all(&set[..], 1).unwrap())];
    paths.push(save(&folder, "set", &set));
    paths.extend(
        [40, 44, 51].map(|head| save(&folder, &head.to_string(), &core_set(head, &[2, 9000, 1], &[7, 0x51]))),
    );
    for path in paths {
        let snapshot = open(&path).unwrap();
        let all = pieces(&snapshot, &Cursor::default()).unwrap();
        assert!(all.len() > 3);
        assert_eq!(all.iter().map(|(coins, _)| coins.len()).sum::<usize>(), 9003);
        for (done, (_, cursor)) in (1..).zip(&all) {
            assert_eq!(pieces(&snapshot, cursor).unwrap(), all[done..]);
        }
    }
}

#[test]
fn a_file_cut_anywhere_is_a_bad_snapshot() {
    let folder = TempDir::new().unwrap();
    let set = teranode_set(&[2, 1]);
    for whole in [zstd::encode_all(&set[..], 1).unwrap(), set, core_set(51, &[2, 1], &[7, 0x51])] {
        for length in 0..whole.len() {
            let error = coins(&save(&folder, "cut", &whole[..length])).unwrap_err();
            assert!(
                error.is::<BadSnapshot>() && describe(&error).contains("truncated"),
                "{length}: {error:#}"
            );
        }
    }
}

#[test]
fn a_packed_key_gets_its_y_back() {
    let folder = TempDir::new().unwrap();
    let packed = const_hex::decode(format!("04{GENERATOR_X}")).unwrap();
    let script = const_hex::decode(format!("4104{GENERATOR_X}{GENERATOR_Y}ac")).unwrap();
    for head in [40, 44, 51] {
        let read = coins(&save(&folder, "key", &core_set(head, &[1], &packed))).unwrap();
        assert_eq!(read, [([1; 32], 3, true, 0, 5_000_000_000, script.clone())]);
    }
    let off_the_curve = core_set(51, &[1], &[&[4][..], &[0; 32]].concat());
    assert!(describe(&coins(&save(&folder, "key", &off_the_curve)).unwrap_err()).contains("public key"));
}

#[test]
fn real_files_give_their_recorded_totals() {
    let Some(data) = chainsink_testkit::outside::shared("data/bitcoin") else { return };
    let seed =
        "teranode-seed-regtest/6d0e693024653c9dde15b731f09bf31aa3174302890ec751500250c2a4ea0984.utxo-set";
    let [old, new] = ["dumptxoutset/signet-100-core27.dat", "dumptxoutset/signet-100-core28.dat"];
    for (name, count, satoshis) in [
        (seed, 101, 505_000_000_000),
        (old, 100, 500_000_000_000),
        ("dumptxoutset/litecoin-0.21-regtest-107.dat", 110, 535_000_000_000u64),
    ] {
        let coins = coins(&data.join(name)).unwrap();
        assert_eq!((coins.len(), coins.iter().map(|coin| coin.4).sum()), (count, satoshis), "{name}");
    }
    assert_eq!(coins(&data.join(old)).unwrap(), coins(&data.join(new)).unwrap());
    assert!(open(&data.join("headers/signet-from-0.headers")).is_err_and(|error| error.is::<BadSnapshot>()));
}
