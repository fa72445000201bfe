//! A generated chain through all eras, its rivals, and what a straight load makes of each.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use chainsink_testkit::cardano::{Block, Chain, ChainSpec, Hash32, Network};
use chainsink_testkit::command::{Digests, digests};
use parking_lot::Mutex;

use super::{Scene, Sources};

/// The deepest fork. An epoch has about 20 blocks.
pub const K: u64 = 25;
/// Where most tests play: in Conway, with room for a hundred more blocks.
pub const TIP: u64 = 600;

pub static NETWORK: LazyLock<Network> =
    LazyLock::new(|| Network { deepest_fork: Some(K), ..generator().network().clone() });
pub static BLOCKS: LazyLock<Vec<Block>> = LazyLock::new(|| generator().collect());

fn generator() -> Chain {
    Chain::new(&ChainSpec::new(7, 3_000))
}

/// The chain as far as the block at `height`, without a boundary block that follows it.
pub fn up_to(height: u64) -> &'static [Block] {
    &BLOCKS[..=BLOCKS.iter().position(|block| block.height == height).expect("a height of the sample")]
}

pub fn block(height: u64) -> &'static Block {
    up_to(height).last().unwrap()
}

/// A whole chain that is the sample's up to the height `shared`, and its own from there to `tip`.
pub fn rival(shared: u64, tip: u64) -> Vec<Block> {
    let mut chain = generator();
    let mut blocks: Vec<_> = chain.by_ref().take(up_to(shared).len()).collect();
    blocks.extend(chain.fork(1).take_while(|block| block.height <= tip));
    blocks.pop_if(|last| last.is_boundary);
    blocks
}

/// The whole sample, and then so many empty blocks.
pub fn lengthened(empty_blocks: usize) -> Vec<Block> {
    grown(std::iter::repeat_n(0, empty_blocks))
}

/// The whole sample, and then a block for each of these counts of transactions.
pub fn grown(transactions: impl Iterator<Item = u64>) -> Vec<Block> {
    let mut chain = generator();
    let mut blocks: Vec<_> = chain.by_ref().collect();
    blocks.extend(transactions.map(|count| chain.grow(count)));
    blocks
}

/// The height of the last block before `epoch`.
pub fn height_before(epoch: u64) -> u64 {
    BLOCKS.iter().rfind(|block| block.slot < NETWORK.first_slot(epoch)).unwrap().height
}

/// The rows, and the indexes and constraints.
pub type Contents = (Digests, String);

/// What one load of `blocks` from files gives.
pub fn straight(blocks: &[Block]) -> Contents {
    static LOADED: Mutex<BTreeMap<Hash32, Arc<OnceLock<Contents>>>> = Mutex::new(BTreeMap::new());
    let cell = LOADED.lock().entry(blocks.last().unwrap().hash).or_default().clone();
    let load = || {
        let scene = Scene::new();
        scene.sync().files(&scene.files(blocks)).succeeds();
        (digests(&scene.database), scene.structure())
    };
    cell.get_or_init(load).clone()
}
