//! On each chain the rows and indexes are those of a load by `COPY`, and they stay sound while the server changes them.

use chainsink_server::PrivateServer;
use chainsink_testkit::bitcoin::node::{MockNode as BitcoinNode, Program};
use chainsink_testkit::bitcoin::{self, BlockFiles, Flavour, REGTEST_MAGIC};
use chainsink_testkit::command::{Chainsink, Invocation};
use chainsink_testkit::hive::node::MockNode as HiveNode;
use chainsink_testkit::hive::{self, BlockLog};
use chainsink_testkit::outside::cardano_data;
use chainsink_testkit::postgres::checks::stop_and_check_checksums;
use tempfile::TempDir;

use super::support::{Private, assert_went_by_pages};
use crate::faults::support::scenario::K;
use crate::faults::support::server::{Contents, crash};
use crate::faults::support::world::World;

type Command<'a> = &'a dyn Fn(&Chainsink) -> Invocation;

/// `load` reads files, and `follow` goes on from them. The rollback goes to a height that the files have.
#[track_caller]
fn assert_like_copy(database: &str, load: Command<'_>, follow: Command<'_>, rollback_height: u64) {
    let mut private = Private::new(database);
    assert_went_by_pages(load(&private.chainsink).run());
    private.assert_holds(&Contents::after(&private.server, load));
    let has_statistics = "SELECT bool_and(last_analyze IS NOT NULL) FROM pg_stat_user_tables
        WHERE schemaname IN ('public', 'hafd') AND pg_relation_size(relid) > 0 AND relname !~ '^(meta|schema_version)$'";
    assert_eq!(private.query(has_statistics), "t");

    follow(&private.chainsink).succeeds();
    let expected = Contents::after(&private.server, follow);
    private.assert_holds(&expected);

    private.chainsink.command(["rollback"]).option("--to-height", rollback_height).succeeds();
    private.query("VACUUM");
    follow(&private.chainsink).succeeds();
    crash(&private.server);
    private.server = PrivateServer::start(private.chainsink.data_dir()).unwrap();
    private.assert_holds(&expected);
    stop_and_check_checksums(private.server);
}

#[test]
fn cardano_by_default_and_with_every_group_and_the_other_layout() {
    let world = World::new(11, 2_000);
    let history = world.blocks.len() - K as usize;
    let (files, all_files) = (world.files(history), world.files(world.blocks.len()));
    for profile in [&[][..], &["--with", "cbor,ledger", "--addresses", "table"]] {
        let load = |chainsink: &Chainsink| world.load(chainsink, &files).args(profile);
        let follow = |chainsink: &Chainsink| world.load(chainsink, &all_files).args(profile);
        assert_like_copy(&world.database, &load, &follow, world.blocks[history - 60].height);
    }
}

#[test]
fn bitcoin() {
    let (chain, folder) = (bitcoin::Chain::new(12, Flavour::Btc, 150, 60), TempDir::new().unwrap());
    let mut files = BlockFiles::create(folder.path(), None).unwrap();
    files.magic = REGTEST_MAGIC;
    files.append(chain.up_to(140)).unwrap();
    let node = BitcoinNode::new(Program::Core, &chain.blocks);
    let load = |chainsink: &Chainsink| {
        let sync = chainsink.command(["sync", "bitcoin", "--network", Flavour::Btc.network()]);
        sync.option("--blocks-dir", folder.path().display())
    };
    let follow = |chainsink: &Chainsink| load(chainsink).args(node.password_flags()).arg("--once");
    assert_like_copy("bitcoin_btc-regtest", &load, &follow, 120);
}

#[test]
fn hive() {
    let (chain, folder) = (hive::Chain::new(13, 250, 20), TempDir::new().unwrap());
    let log = BlockLog::default().write(folder.path(), chain.up_to(200).to_vec()).unwrap();
    let node = HiveNode::new(&chain.blocks);
    let sync = |chainsink: &Chainsink| {
        chainsink
            .command(["sync", "hive", "--once", "--api", &node.url()])
            .option("--block-log", log.display())
    };
    let load = |chainsink: &Chainsink| sync(chainsink).args(["--stop-at-height", "200"]);
    assert_like_copy("hive_mirrornet", &load, &sync, 150);
}

#[test]
fn the_real_preview_chain() {
    let Some(data) = cardano_data() else { return };
    let load =
        |chainsink: &Chainsink| chainsink.sync(&data.join("preview/config.json"), &data.join("preview/db"));
    let private = Private::new("cardano_preview");
    assert_went_by_pages(load(&private.chainsink).run());
    private.assert_holds(&Contents::after(&private.server, load));
    stop_and_check_checksums(private.server);
}
