//! Writes the archives with the binary of a release:
//!
//! ```sh
//! CHAINSINK_RELEASE=PROGRAM cargo test --workspace --test all released::writing -- --ignored
//! ```
//!
//! Only archives that are missing are written, so delete one to have it made again. That is due for Flow's when
//! its generator changes. It needs GNU tar, and PostgreSQL 15, whose dumps load on every later version.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use chainsink_testkit::cardano::{self, ChainSpec, Network};
use chainsink_testkit::command::Chainsink;
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::postgres::TestDatabase;
use chainsink_testkit::{bitcoin, hive};

use super::{
    BITCOIN, BITCOIN_DEFAULT, CARDANO, CARDANO_DEFAULT, CUT_OFF, FLOW_DEFAULT, HIVE, HIVE_LOG, LEDGER_ALONE,
    PRUNED, Store, archive, assert_is_cut_off, flow_chain, flow_sync,
};
use crate::support::cardano::write_db;
use crate::support::gate::{Gate, Moment};
use crate::support::run;
use crate::support::scene::Scene;

/// In Conway, with three epochs still to come.
const CARDANO_STOP: u64 = 650;

#[test]
#[ignore = "writes the fixtures, with the binary that CHAINSINK_RELEASE names"]
fn write_the_missing_archives() {
    let program = std::env::var_os("CHAINSINK_RELEASE").expect("CHAINSINK_RELEASE names a binary");
    let write = |name: &str, fill: fn(&mut Scene<()>)| {
        if !archive(name).exists() {
            let chainsink = Chainsink::new(&program);
            let mut scene = Scene { chainsink, database: TestDatabase::new(), setup: () };
            fill(&mut scene);
            pack(scene.chainsink.home(), &archive(name));
        }
    };
    write("cardano", write_cardano);
    write("bitcoin", |scene| {
        let chain = bitcoin::Chain::new(1, bitcoin::Flavour::Btc, 120, 6);
        let folder = scene.chainsink.home().join("blocks");
        fs::create_dir(&folder).unwrap();
        bitcoin::BlockFiles::create(&folder, None).unwrap().append(&chain.blocks).unwrap();
        load(scene, &BITCOIN_DEFAULT, &format!("{BITCOIN} --stop-at-height 114"));
    });
    write("hive", |scene| {
        let chain = hive::Chain::new(1, 45, 4);
        hive::BlockLog::default().write(scene.chainsink.home(), chain.blocks.iter().cloned()).unwrap();
        load(scene, &HIVE_LOG, &format!("{HIVE} --stop-at-height 30"));
    });
    write("flow", |scene| load(scene, &FLOW_DEFAULT, &flow_sync(&MockNode::new(&flow_chain()))));
}

fn write_cardano(scene: &mut Scene<()>) {
    let chain = cardano::Chain::new(&ChainSpec::new(7, 400));
    // Pruning spares this many blocks, which leaves room for a rollback.
    let network = Network { deepest_fork: Some(25), ..chain.network().clone() };
    network.write_config(scene.chainsink.home()).unwrap();
    write_db(&scene.chainsink.home().join("db"), network.security_parameter, &Vec::from_iter(chain));

    let sync = format!("{CARDANO} --stop-at-height {CARDANO_STOP}");
    for store in [CARDANO_DEFAULT, LEDGER_ALONE, PRUNED] {
        load(scene, &store, &sync);
    }
    scene.chainsink.command(sync.split(' ')).args(["--parquet", "lake"]).succeeds();

    // Little memory makes small batches, so that some commit before the one that is held.
    let sync = scene.words(&format!("{CARDANO} --memory 64MB --jobs 2 --connections 4"));
    let (gate, running) = Gate::hold(sync, &scene.database, Moment::Committing(CARDANO_STOP));
    running.kill();
    gate.remove();
    assert_is_cut_off(scene);
    dump(scene, &CUT_OFF);
}

fn load(scene: &mut Scene<()>, store: &Store, sync: &str) {
    scene.words(sync).args(store.profile.split_whitespace()).succeeds();
    dump(scene, store);
}

/// Leaves the scene with an empty database.
fn dump(scene: &mut Scene<()>, store: &Store) {
    let installation = scene.database.server().installation();
    assert_eq!(installation.major(), 15, "point CHAINSINK_PG_BIN at the oldest supported PostgreSQL");
    let mut pg_dump = Command::new(installation.program("pg_dump"));
    let sql = String::from_utf8(run(pg_dump.args(["--no-owner", &scene.database.url()]))).unwrap();
    // Early minor versions of psql do not know these two commands.
    let is_portable = |line: &&str| !line.starts_with("\\restrict ") && !line.starts_with("\\unrestrict ");
    let sql: String = sql.split_inclusive('\n').filter(is_portable).collect();
    fs::write(scene.chainsink.home().join(store.dump), sql).unwrap();
    scene.database = TestDatabase::new();
}

fn pack(folder: &Path, archive: &Path) {
    let flags = ["-cf-", "--sort=name", "--owner=0", "--group=0", "--numeric-owner", "."];
    let tar = run(Command::new("tar").args(flags).current_dir(folder));
    fs::create_dir_all(archive.parent().unwrap()).unwrap();
    zstd::stream::copy_encode(&tar[..], File::create(archive).unwrap(), 19).unwrap();
}
