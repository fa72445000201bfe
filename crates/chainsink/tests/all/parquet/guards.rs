//! What keeps a target whole, and other people's files safe.

use std::fs;

use chainsink_testkit::bitcoin::{Flavour, forge};

use super::support::Lake;
use super::support::cardano::node;
use crate::support::cardano::sample::{K, up_to};

#[test]
fn a_restart_deletes_its_own_unlisted_files_and_no_others() {
    let lake = Lake::new();
    let sync = || lake.fill(lake.cardano_files(up_to(30))).arg("--preset=minimal");
    sync().succeeds();
    let listed = lake.files();
    let ours = listed.keys().next().unwrap().to_str().unwrap();
    let data_set = lake.manifest()["data_set"].as_str().unwrap().to_owned();
    let unlisted = ours.replace("-000000.parquet", "-000009.parquet");
    let others = [
        unlisted.replace(&data_set, "00000000"),
        format!("{unlisted}.bak"),
        format!("{}/tx/notes.txt", lake.folder.display()),
        format!("{}/_chainsink/notes.txt", lake.folder.display()),
    ];
    others.iter().chain([&unlisted]).for_each(|path| _ = fs::copy(ours, path).unwrap());
    sync().succeeds();
    assert!(!fs::exists(unlisted).unwrap());
    assert!(others.iter().all(|path| fs::exists(path).unwrap()));
    assert!(lake.files() == listed);

    fs::write(lake.manifest_path(), "{").unwrap();
    sync().is_refused("is damaged", "restore it");
    fs::remove_file(lake.manifest_path()).unwrap();
    sync().is_refused("but no _chainsink/manifest.json", "new folder");
    assert!(listed.keys().all(|path| path.exists()));
}

#[test]
fn a_missing_emptied_or_truncated_file_is_an_error_until_it_is_restored() {
    let lake = Lake::new();
    let sync = |height| lake.fill(lake.cardano_files(up_to(height))).arg("--preset=minimal");
    let status = || lake.fill(lake.command(&["status"]));
    sync(30).succeeds();
    let (manifest, (path, bytes)) = (lake.manifest(), lake.files().pop_first().unwrap());
    let is_refused = |fault: &str| {
        let cause = format!("{} {fault}", path.file_name().unwrap().display());
        sync(40).is_refused(&cause, "restore");
        status().is_refused(&cause, "restore");
    };
    for length in [100, 0] {
        fs::write(&path, &bytes[..length]).unwrap();
        is_refused(&format!("has {length} bytes"));
    }
    fs::remove_file(&path).unwrap();
    is_refused("is missing");
    assert_eq!(lake.manifest(), manifest);

    // A link to another disk will do.
    let moved = lake.chainsink.home().join("moved.parquet");
    fs::write(&moved, bytes).unwrap();
    std::os::unix::fs::symlink(moved, &path).unwrap();
    status().succeeds();
    sync(40).succeeds();
    assert_eq!(lake.height(), Some(40));
}

#[test]
fn a_file_that_goes_missing_ends_a_run_that_follows_a_node() {
    let (lake, node) = (Lake::new(), node(up_to(60)));
    let sync = lake.fill(lake.cardano_node(&node)).args(["--preset=minimal", "--publish-minutes=0"]);
    let mut running = sync.spawn();
    lake.await_height(&mut running, 60 - K);
    fs::remove_file(lake.files().pop_first().unwrap().0).unwrap();
    node.switch_to(up_to(70));
    running.wait().refusal("is missing", "restore");
}

#[test]
fn a_second_writer_is_refused() {
    let (lake, node) = (Lake::new(), node(up_to(60)));
    let sync = || lake.fill(lake.cardano_node(&node)).args(["--preset=minimal", "--publish-minutes=1"]);
    let mut running = sync().spawn();
    lake.await_height(&mut running, 60 - K);
    sync().is_refused("another chainsink is writing", "stop it");
    running.interrupt().success();
    assert_eq!(lake.height(), Some(60 - K));
}

#[test]
fn what_files_cannot_do_is_refused_and_changes_nothing() {
    let lake = Lake::new();
    let sync = || lake.fill(lake.cardano_files(up_to(30)));
    lake.fill(lake.command(&["status"])).is_refused("nothing has been synced", "--parquet");
    sync().arg("--outputs=pruned").is_refused("cannot be pruned", "--outputs");
    sync().arg("--with=off_chain_pools").is_refused("PostgreSQL only", "--with off_chain_pools");
    sync().arg("--preset=minimal").succeeds();
    let manifest = lake.manifest();
    sync().arg("--with=utxo").is_refused("the groups core", "new folder");
    sync().arg("--partition-blocks=7").is_refused("--partition-blocks 100000", "new folder");
    sync().arg("--resync-from-genesis").is_refused("never rolled back", "new folder");
    sync().arg("--database=postgresql:///unused").is_refused("both --parquet and --database", "each");
    lake.fill(lake.bitcoin_files(Flavour::Btc, &[forge::genesis()])).is_refused("holds cardano", "its own");
    lake.cardano_files(up_to(30)).arg("--finality=6").is_refused("are for Parquet", "--parquet");
    assert_eq!(lake.manifest(), manifest);
}

#[test]
fn a_login_in_an_address_is_refused_and_not_shown() {
    let (lake, server) = (Lake::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = server.local_addr().unwrap();
    for (target, login) in [("s3://me:hunter2@lake/x", ""), ("s3://lake/x", "me:hunter2@")] {
        let status = lake
            .command(&["status", "--parquet", target])
            .env("AWS_ENDPOINT_URL", format!("http://{login}{address}"));
        let status = status.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret");
        assert!(!status.is_refused("no login", "AWS_ACCESS_KEY_ID").stderr.contains("hunter2"));
    }
}
