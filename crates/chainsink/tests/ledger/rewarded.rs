//! The sample chain with its own small k. With a k for deep forks, an epoch ends before its rewards are due.

use std::sync::LazyLock;

use chainsink_testkit::cardano::{Block, Network};
use chainsink_testkit::command::{Digests, assert_same, digests};

use crate::support::Sources;
use crate::support::sample::{BLOCKS, NETWORK, TIP, up_to};
use crate::support::scene::Scene;

pub static WHOLE: LazyLock<Digests> = LazyLock::new(|| digests(&holding(&BLOCKS).database));
pub static AT_TIP: LazyLock<Digests> = LazyLock::new(|| digests(&holding(up_to(TIP)).database));

pub fn empty() -> Scene {
    let scene = Scene::new();
    Network { deepest_fork: None, ..NETWORK.clone() }.write_config(scene.chainsink.home()).unwrap();
    scene
}

pub fn holding(blocks: &[Block]) -> Scene {
    let scene = empty();
    scene.sync().files(&scene.files(blocks)).succeeds();
    scene
}

#[track_caller]
pub fn assert_rows(scene: &Scene, expected: &Digests) {
    assert_same(&digests(&scene.database), expected);
}
