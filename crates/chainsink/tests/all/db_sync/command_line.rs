//! Flags, the pgpass file and the metrics port.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use chainsink_testkit::cardano::MAGIC;
use chainsink_testkit::command::{Chainsink, digests_on};
use chainsink_testkit::node::MockNode;
use chainsink_testkit::postgres::TcpServer;
use serde_json::json;

use super::support::{Operator, PROGRAM, SAMPLE};

fn get(port: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn under_its_old_name_it_takes_every_flag_and_serves_the_old_metrics() {
    let blocks = &SAMPLE.1[..40];
    let (operator, node) = (Operator::new(&[]), MockNode::new(MAGIC, blocks));
    let config = json!({
        "NodeConfigFile": "node/config.json", "PrometheusPort": 0, "NetworkName": "mine", "EnableLogging": true,
        "TraceMux": false, "stop_at_block": 1,
        "insert_options": {"pool_stat": "enable", "multi_asset": {"enable": true, "policies": ["00"]}},
    });
    operator.write("config/db-sync-config.json", config.to_string());
    std::fs::create_dir(operator.path("state")).unwrap();
    operator.write("state/1.lstate", "ledger");
    std::os::unix::fs::symlink(PROGRAM, operator.path("cardano-db-sync")).unwrap();
    let linked = Chainsink::new(operator.path("cardano-db-sync"));
    let command = || {
        let mut command =
            linked.command(["--force-indexes", "+RTS", "-N2", "-A16m", "-RTS", "--disable-cache"]);
        for (flag, name) in
            [("--config", "config/db-sync-config.json"), ("--state-dir", "state"), ("--schema-dir", "none")]
        {
            command = command.arg(flag).arg(operator.path(name));
        }
        let command = command.args(["--pg-pass-env", "MY_PASS"]).env("MY_PASS", operator.path("pgpass"));
        command.arg("--socket-path").arg(node.socket_path())
    };

    let mut running = command().spawn();
    running.wait_until("it follows", |running| running.stderr().contains("following the chain"));
    let log = running.stderr();
    let port = log.split_once("listening on http://0.0.0.0:").unwrap().1.lines().next().unwrap();
    let height = format!("cardano_db_sync_db_block_height {}", blocks.last().unwrap().height);
    running.wait_until("the metrics show the tip", |_| get(port, "/").contains(&height));
    let log = running.interrupt().success().stderr;
    let ignored = "--state-dir --schema-dir --force-indexes --disable-cache +RTS NetworkName EnableLogging TraceMux \
                   stop_at_block insert_options.pool_stat insert_options.multi_asset.policies";
    for name in ignored.split_whitespace() {
        let lines: Vec<_> = log.lines().filter(|line| line.contains(name)).collect();
        assert!(matches!(lines[..], [line] if line.contains("no effect")), "{name}:\n{log}");
    }
    assert_eq!(std::fs::read_dir(operator.path("state")).unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(operator.path("state/1.lstate")).unwrap(), "ledger");

    command().option("--rollback-to-slot", blocks[20].slot).arg("--once").succeeds();
    let rollbacks = operator.query("SELECT height FROM chainsink.event WHERE kind = 'rollback'");
    assert_eq!(rollbacks, blocks[20].height.to_string());
    assert!(linked.command(["version"]).succeeds().stdout.contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_first_line_of_the_pgpass_file_names_the_database_and_logs_in() {
    let (server, operator) = (TcpServer::start(), Operator::new(&SAMPLE.1[..10]));
    let port = server.port();
    server.admin("CREATE ROLE ada LOGIN; CREATE DATABASE \"my chain\" OWNER ada");
    // The port is taken, as it is while cardano-db-sync still runs.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let config =
        json!({"NodeConfigFile": "node/config.json", "PrometheusPort": taken.local_addr().unwrap().port()});
    operator.write("config/db-sync-config.json", config.to_string());
    for (password, written, last) in
        [(r"s3same @/+&\x é", r"s3same @/+&\x é", 1), (r"s3same:\", r"s3same\:\\", 2)]
    {
        server.admin(&format!("ALTER ROLE ada PASSWORD '{password}'"));
        let line = format!("127.0.0.1:{port}:my chain:ada:{written}");
        operator
            .write("pgpass", format!("\u{feff}# Ours\r\n\r\n{line}\r\n127.0.0.1:{port}:other:ada:no\r\n"));
        let log = operator.load().option("--stop-at-height", last).succeeds().stderr;
        assert!(log.contains("no metrics are served") && !log.contains("s3same"), "{log}");
        assert_eq!(digests_on(server.server(), "my chain")["block"].0, last + 2);
    }
}

#[test]
fn a_pgpass_file_that_names_no_database_is_refused_without_quoting_it() {
    let operator = Operator::new(&[]);
    operator.load().env("PGPASSFILE", "").is_refused("PGPASSFILE is not set", "--database");
    operator.load().env("PGPASSFILE", "lost").is_refused("cannot read lost", "pgpass file");
    for (line, cause) in [
        ("", "five fields"),
        ("h:1:d:s3same", "five fields"),
        ("h:1:*:u:s3same", "no database"),
        ("h:s3same:d:u:p", "port"),
    ] {
        operator.write("pgpass", line);
        assert!(
            !operator.load().is_refused(cause, "HOST:PORT:DATABASE:USER:PASSWORD").stderr.contains("s3same")
        );
    }
}
