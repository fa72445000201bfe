//! The cache may go at any time. The random faults' chains are too small to need it, and these are not.

use std::fs;

use chainsink_testkit::cardano::{ChainSpec, Shape};

use super::support::scenario::{K, Node};
use super::support::server::{Contents, start_light};
use super::support::session::Session;
use super::support::world::World;
use crate::support::chainsink;

#[test]
fn a_fork_too_large_for_memory_is_followed_without_a_cache_folder() {
    let (mut world, chainsink) = (World::new(4, 300), chainsink());
    let (server, cache) = (start_light(chainsink.data_dir()), chainsink.data_dir().join("cache"));
    let mut session = Session::new(&server, &world.database);
    let mut running = world.sync(&chainsink, None, true).spawn();
    let is_at_tip = world.is_at_tip();
    running.wait_until("it follows", |_| session.try_query(&is_at_tip).is_ok_and(|is| is == "t"));

    assert!(fs::remove_dir_all(&cache).is_ok() || !cache.exists());
    // As many bytes as 30 full blocks of mainnet.
    world.fork_with(K, |chain, _| chain.grow_by_bytes(200_000));
    running.wait_until("it has switched", |running| {
        assert!(!running.stderr().contains("No such file"), "{}", running.stderr());
        session.query(&world.is_at_tip()) == "t"
    });
    Contents::of(&server, &world.database).assert_same(&world.straight_load(&server));
}

#[test]
#[ignore = "slow: keys must outgrow the least memory that chainsink takes"]
fn a_load_whose_keys_spill_outlives_the_deletion_of_the_cache() {
    let world = World::of(&ChainSpec { shape: Shape::ManyKeys, ..ChainSpec::new(5, 80_000) });
    let chainsink = chainsink();
    let (server, cache) = (start_light(chainsink.data_dir()), chainsink.data_dir().join("cache"));
    let mut running = world.sync(&chainsink, None, true).arg("--once").spawn();
    let mut deletions = 0;
    running.wait_until("the load has ended", |running| {
        deletions += usize::from(fs::remove_dir_all(&cache).is_ok());
        running.stderr().contains("done in")
    });
    running.wait().success();
    assert!(deletions > 1, "it must spill again after a deletion, and there were {deletions}");
    Contents::of(&server, &world.database).assert_same(&world.straight_load(&server));
}
