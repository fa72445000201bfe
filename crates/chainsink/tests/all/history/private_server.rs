//! With no database named, chainsink runs a server of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use chainsink_server::{Installation, PrivateServer};
use chainsink_testkit::command::{Chainsink, assert_same, digests, digests_on};
use chainsink_testkit::outside::named_by;
use nix::sys::signal::Signal;

use super::support::forge::{Forge, PAYMENTS, PAYMENTS_DIGESTS};
use crate::support::chainsink;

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
    let status: serde_json::Value =
        serde_json::from_str(&chainsink.command(["status", "--json"]).succeeds().stdout).unwrap();
    assert_eq!(status["databases"].as_array().unwrap().len(), 2);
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

#[test]
fn sigterm_stops_the_server_even_under_work_that_cannot_be_interrupted() {
    let chainsink = chainsink();
    let server = PrivateServer::start(chainsink.data_dir()).unwrap();
    server.query("postgres", "CREATE DATABASE chain").unwrap();
    // chainsink waits for psql, and does not look for signals meanwhile.
    let mut running = chainsink.command(["sql", "SELECT pg_sleep(3600)"]).spawn();
    let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    running.wait_until("the query runs", |_| server.query("postgres", sleepers).unwrap() == "1");
    drop(server);
    assert!(pid_file(&chainsink).exists());
    assert_eq!(running.end_with(Signal::SIGTERM).status.code(), Some(130));
    assert!(!pid_file(&chainsink).exists(), "the server has written its last checkpoint");
}

#[test]
fn pg_variables_neither_overrule_a_data_dir_nor_disturb_its_server() {
    let node = PAYMENTS.node();
    let (chainsink, other) = (&node.chainsink, node.load());
    let command = |words: &[&str]| {
        let command =
            chainsink.command([&["--data-dir", chainsink.data_dir().to_str().unwrap()], words].concat());
        command
            .env("PGHOST", other.server().cluster_dir())
            .env("PGUSER", "postgres")
            .env("PGDATABASE", other.name())
    };
    let roll_back = || command(&["rollback", "--to-height", "5"]);
    roll_back().is_refused("PGHOST, PGDATABASE", "--database postgresql://");
    command(&["status", "--database", "postgresql://"]).succeeds();

    node.sync().succeeds();
    let said = roll_back().succeeds().stderr;
    assert!(said.contains("not the database in PGHOST, PGDATABASE"), "{said}");
    assert_same(&digests(&other), &PAYMENTS_DIGESTS);

    let mut query = command(&["sql", "SELECT 'height ' || max(block_no) FROM block"]);
    for (name, value) in [
        ("PGPORT", "1"),
        ("PGUSER", "nobody"),
        ("PGOPTIONS", "-c nonsense=on"),
        ("PGSSLMODE", "verify-full"),
        ("PGSERVICE", "absent"),
        ("PGTARGETSESSIONATTRS", "standby"),
    ] {
        query = query.env(name, value);
    }
    assert!(query.succeeds().stdout.contains("height 5"));
}

#[test]
fn empty_databases_do_not_count_among_several() {
    let node = PAYMENTS.node();
    let server = PrivateServer::start(node.chainsink.data_dir()).unwrap();
    for name in ["bitcoin_btc", "hive_mainnet"] {
        server.query("postgres", &format!("CREATE DATABASE {name}")).unwrap();
    }
    let which = || node.chainsink.command(["sql", "SELECT current_database()"]);
    which().is_refused("nothing has been synced", "chainsink sync");
    assert!(which().option("--network", "hive").succeeds().stdout.contains("hive_mainnet"));
    node.sync().succeeds();
    assert!(which().succeeds().stdout.contains("cardano_"));
}

#[test]
fn sql_finds_tables_that_the_search_path_hides_and_reads_the_users_psqlrc() {
    let node = PAYMENTS.node();
    let database = node.load();
    database.query(&format!(
        "CREATE SCHEMA ada; CREATE TABLE ada.block (); CREATE TABLE ada.mine AS SELECT 'hers' AS word;
         CREATE SCHEMA hafd; CREATE TABLE hafd.blocks AS SELECT 7 AS num;
         ALTER DATABASE {} SET search_path = ada",
        database.name()
    ));
    fs::write(node.chainsink.home().join(".psqlrc"), "\\set QUIET on\n\\a\n\\t\n").unwrap();
    let query = "SELECT max(block_no), (TABLE mine), (TABLE blocks) FROM block";
    assert_eq!(node.chainsink.command(["sql", query]).database(&database).succeeds().stdout, "39|hers|7\n");
}

#[test]
fn the_server_moves_to_a_newer_postgresql_whatever_befalls_earlier_tries() {
    let Some(newer) = named_by("CHAINSINK_NEWER_PG_BIN") else { return };
    let node = PAYMENTS.node();
    let (chainsink, older) = (&node.chainsink, Installation::find().unwrap());
    let (cluster, work) =
        ["postgres/data", "postgres/chainsink-upgrade"].map(|name| chainsink.data_dir().join(name)).into();
    let upgrade = || {
        chainsink
            .command(["upgrade-server"])
            .arg("--from")
            .arg(older.folder())
            .env("CHAINSINK_PG_BIN", &newer)
    };
    upgrade().is_refused("no private server", "--data-dir");
    node.sync().option("--stop-at-height", 20).succeeds();

    let server = PrivateServer::start(chainsink.data_dir()).unwrap();
    let name =
        server.query("postgres", "SELECT datname FROM pg_database WHERE datname LIKE 'cardano%'").unwrap();
    let rows = digests_on(&server, &name);
    server.query("postgres", "ALTER SYSTEM SET fsync = off").unwrap();
    upgrade().is_refused("in use", "stop every chainsink command");
    drop(server);

    for (file, signal) in [
        ("new/postgresql.conf", Signal::SIGKILL),
        ("new/pg_upgrade_output.d", Signal::SIGKILL),
        ("new/pg_upgrade_output.d", Signal::SIGTERM),
    ] {
        let mut running = upgrade().spawn();
        running.wait_until(file, |_| work.join(file).exists());
        assert!(!running.end_with(signal).status.success());
        if signal == Signal::SIGTERM {
            assert!(!work.exists() && !pid_file(chainsink).exists());
        }
        assert_same(&digests_on(&PrivateServer::start(chainsink.data_dir()).unwrap(), &name), &rows);
        assert!(!work.exists());
    }

    // With the same owner as the cluster's other files.
    fs::hard_link(cluster.join("PG_VERSION"), cluster.join("server.key")).unwrap();
    upgrade().succeeds();
    assert!(cluster.join("server.key").exists() && !work.exists() && !pid_file(chainsink).exists());
    assert!(upgrade().succeeds().stderr.contains("already"));
    let facts = format!(
        "SELECT format('newer %s, listens on [%s], jit %s, fsync %s, statistics %s',
            current_setting('server_version_num')::int / 10000 > {}, current_setting('listen_addresses'),
            current_setting('jit'), current_setting('fsync'), pg_stat_get_analyze_count('block'::regclass) > 0)",
        older.major()
    );
    let said = chainsink.command(["sql", &facts]).env("CHAINSINK_PG_BIN", &newer).succeeds().stdout;
    assert!(said.contains("newer t, listens on [], jit off, fsync off, statistics t"), "{said}");
    node.sync().env("CHAINSINK_PG_BIN", &newer).succeeds();
    let verified = chainsink.command(["verify"]).env("CHAINSINK_PG_BIN", &newer).succeeds().stdout;
    assert_eq!(verified, chainsink.command(["verify"]).database(&node.load()).succeeds().stdout);
}
