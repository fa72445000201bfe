//! Runs the commands of the manual's cut-over, as they stand on the page.

use std::path::Path;

use chainsink_testkit::cardano::MAGIC;
use chainsink_testkit::command::{Chainsink, assert_same, digests, digests_on};
use chainsink_testkit::node::MockNode;

use super::support::{Operator, PROGRAM, SAMPLE, tip_height};

const PAGE: &str = include_str!("../../../../../docs/coming-from-db-sync.md");

const MY_OBJECTS: &str =
    "CREATE VIEW height AS SELECT max(block_no) FROM block; GRANT SELECT ON height TO explorer;";

/// Enough of cardano-db-sync's database to be told from ours, with rows that no chain has.
const OLD_DATABASE: &str = r"
    CREATE ROLE explorer; CREATE DATABASE cexplorer;
    \connect cexplorer
    CREATE TABLE schema_version (id bigserial, stage_one bigint);
    CREATE TABLE block AS SELECT 1 AS block_no;
    CREATE TABLE delisted_pool (id bigserial, hash_raw bytea);
    CREATE TABLE reserved_pool_ticker (id bigserial, name varchar, pool_hash bytea);
    INSERT INTO reserved_pool_ticker (name, pool_hash) VALUES ('MINE', '\x01');";

fn steps() -> Vec<&'static str> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with("The cut-over")).unwrap();
    section.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

#[test]
fn the_manuals_cut_over_works() {
    let blocks = &SAMPLE.1;
    let (in_files, at_first) = (blocks.len() / 2, blocks.len() - 10);
    let (operator, node) = (Operator::new(&blocks[..in_files]), MockNode::new(MAGIC, &blocks[..at_first]));
    let server = operator.database.server();
    let ask =
        |database: &str, sql: &str| operator.database.try_query(&format!("\\connect {database}\n{sql}"));
    operator.query(&format!("{OLD_DATABASE} {MY_OBJECTS}"));
    operator.write_pgpass("cexplorer");
    operator.write("my-objects.sql", MY_OBJECTS);
    std::fs::create_dir(operator.path("bin")).unwrap();
    std::os::unix::fs::symlink(node.socket_path(), operator.path("node.socket")).unwrap();
    let old = digests_on(server, "cexplorer");
    operator.load().is_refused("holds the tables of cardano-db-sync", "new database");

    let psql = server.installation().program("psql");
    let [ours, servers] = [Path::new(PROGRAM), &psql].map(|program| program.parent().unwrap().display());
    let shell = Chainsink::new("bash");
    let run = |step: &str| {
        let script = format!("cd '{}'\n{step}", operator.chainsink.home().display());
        let command = shell.command(["-e", "-o", "pipefail", "-c", &script]);
        let command = command.env("PATH", format!("{ours}:{servers}:{}", std::env::var("PATH").unwrap()));
        command
            .env("PGHOST", server.cluster_dir())
            .env("PGUSER", "postgres")
            .env("CHAINSINK_DATA_DIR", shell.data_dir())
    };
    let [load, copy, switch, start] = steps()[..] else { panic!("the page has other steps") };
    run(load).succeeds();
    run(copy).succeeds();
    assert_eq!(ask("cexplorer", "SET ROLE explorer; TABLE height").unwrap(), "1");
    run(switch).succeeds();
    node.append(&blocks[at_first..]);
    let mut running = run(&format!("exec env {start}")).spawn();
    running.wait_until("clients see the tip", |_| {
        ask("cexplorer", "SET ROLE explorer; TABLE height").is_ok_and(|height| height == tip_height())
    });
    running.interrupt().success();

    assert_same(&digests_on(server, "cexplorer_old"), &old);
    let insert = r"INSERT INTO reserved_pool_ticker (name, pool_hash) VALUES ('NEXT', '\x02')";
    assert_eq!(
        ask("cexplorer", &format!("{insert}; SELECT id, name FROM reserved_pool_ticker")).unwrap(),
        "1|MINE\n2|NEXT"
    );
    ask("cexplorer", "TRUNCATE reserved_pool_ticker").unwrap();
    let straight = Operator::new(blocks);
    let sync = straight.chainsink.sync(Path::new("config/node/config.json"), Path::new("node-db"));
    sync.database(&straight.database).succeeds();
    assert_same(&digests_on(server, "cexplorer"), &digests(&straight.database));
}
