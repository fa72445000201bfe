//! With no database named, chainsink runs a server of its own.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use chainsink_testkit::command::Chainsink;

use crate::support::chainsink;
use crate::support::forge::{Forge, PAYMENTS};

fn pid_file(chainsink: &Chainsink) -> PathBuf {
    chainsink.data_dir().join("postgres/data/postmaster.pid")
}

#[test]
fn each_network_gets_a_database_that_sql_and_serve_open() {
    let (first, second) = (PAYMENTS.node(), Forge::payments(5_000_000_000).node());
    let chainsink = &first.chainsink;
    let tip = || chainsink.command(["sql", "SELECT 'height ' || max(block_no) FROM block"]);
    first.sync().succeeds();
    assert!(!pid_file(chainsink).exists(), "the server stops with the command");
    assert!(tip().succeeds().stdout.contains("height 39"));

    let rollback = chainsink.command(["rollback", "--to-height", "5"]);
    rollback.env("CHAINSINK_PARQUET", "lake").is_refused("needs a database", "CHAINSINK_PARQUET");

    chainsink.sync(&second.config, &second.db).option("--stop-at-height", 7).succeeds();
    let mut serving = chainsink.command(["serve"]).spawn();
    serving.wait_until("it printed two URLs", |serving| serving.stdout().matches('\n').count() == 2);
    let names = tip().is_refused("several databases", "--network").stderr;
    let mut heights = Vec::new();
    for url in serving.stdout().lines() {
        let name = url.split_once(":///").unwrap().1.split_once('?').unwrap().0;
        assert!(names.contains(name), "{names}");
        let by_name = tip().option("--network", name).succeeds().stdout;
        assert_eq!(tip().option("--database", url).succeeds().stdout, by_name);
        heights.extend(["height 7", "height 39"].into_iter().filter(|height| by_name.contains(height)));
        assert!(!chainsink.command(["sql", "SELECT nonsense", "--network", name]).run().status.success());
        chainsink.command(["rebuild", "metadata", "--network", name]).succeeds();
    }
    heights.sort_unstable();
    assert_eq!(heights, ["height 39", "height 7"]);
    tip().option("--network", "mainnet").is_refused("no database for mainnet", "it has");
    serving.interrupt().success();
    assert!(!pid_file(chainsink).exists());
}

#[test]
fn it_is_durable_closed_to_others_and_survives_a_killed_sync() {
    let node = PAYMENTS.node();
    let mut running = node.sync().spawn();
    running.wait_until("its server was starting", |_| pid_file(&node.chainsink).exists());
    running.kill();
    node.sync().succeeds();
    let settings =
        "SELECT format('fsync %s, full pages %s, listens on [%s], height %s', current_setting('fsync'),
        current_setting('full_page_writes'), current_setting('listen_addresses'), max(block_no)) FROM block";
    let said = node.chainsink.command(["sql", settings]).succeeds().stdout;
    assert!(said.contains("fsync on, full pages on, listens on [], height 39"), "{said}");
    let folder = node.chainsink.data_dir().join("postgres").metadata().unwrap();
    assert_eq!(folder.permissions().mode() & 0o077, 0);
}

#[test]
fn sql_and_serve_before_any_sync_say_what_to_run() {
    let chainsink = chainsink();
    chainsink.command(["sql", "SELECT 1"]).is_refused("nothing has been synced", "chainsink sync");
    chainsink.command(["serve"]).is_refused("nothing has been synced", "chainsink sync");
}

#[test]
fn without_postgresql_the_error_gives_the_install_command() {
    let node = PAYMENTS.node();
    node.sync().env("CHAINSINK_PG_BIN", node.chainsink.home()).is_refused("no `postgres`", "install");
}
