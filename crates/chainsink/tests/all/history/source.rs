//! A node's files, in the states in which a running or crashed node leaves them.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::postgres::TestDatabase;

use super::support::forge::{PAYMENTS, PAYMENTS_DIGESTS};
use super::support::node::{Node, edit};
use crate::support::cardano::height;

const INDEX_ENTRY: usize = 56;

fn size_of_last(blocks: usize) -> usize {
    PAYMENTS.blocks.iter().rev().take(blocks).map(|block| block.bytes.len()).sum()
}

fn cut(node: &Node, file: &str, bytes: usize) {
    edit(&node.file(file), |content| content.truncate(content.len() - bytes));
}

/// The files load to this height, and the rest follows once the node has written it.
#[track_caller]
fn assert_loads_to(expected: u64, change: impl FnOnce(&Node)) {
    let node = PAYMENTS.node();
    change(&node);
    let database = node.load();
    assert_eq!(height(&database), Some(expected));
    node.hold(&PAYMENTS.blocks);
    node.sync_into(&database).succeeds();
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
}

#[test]
fn the_immutable_folder_serves_as_well_and_its_files_are_left_untouched() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    // A node would repair this.
    edit(&node.file("00003.chunk"), |chunk| chunk.extend(&PAYMENTS.blocks[0].bytes[..100]));
    let files = || {
        let entries =
            [node.db.clone(), node.file("")].into_iter().flat_map(|folder| folder.read_dir().unwrap());
        let describe =
            |path: PathBuf| (path.metadata().unwrap().modified().unwrap(), fs::read(&path).ok(), path);
        let mut files: Vec<(SystemTime, _, _)> =
            entries.map(|entry| describe(entry.unwrap().path())).collect();
        files.sort();
        files
    };
    let before = files();
    node.chainsink.sync(&node.config, &node.db.join("immutable")).database(&database).succeeds();
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
    assert!(files() == before);
}

#[test]
fn a_torn_last_block_waits_for_the_next_run() {
    assert_loads_to(38, |node| {
        cut(node, "00003.chunk", 20);
        cut(node, "00003.secondary", INDEX_ENTRY);
    });
}

#[test]
fn a_last_block_whose_end_is_still_zeros_waits_for_the_next_run() {
    assert_loads_to(38, |node| {
        edit(&node.file("00003.chunk"), |chunk| chunk.iter_mut().rev().take(60).for_each(|byte| *byte = 0));
        cut(node, "00003.secondary", INDEX_ENTRY);
    });
}

#[test]
fn blocks_that_the_last_index_lacks_are_loaded() {
    assert_loads_to(39, |node| cut(node, "00003.secondary", 3 * INDEX_ENTRY + 10));
}

#[test]
fn a_last_chunk_without_indexes_is_loaded() {
    assert_loads_to(39, |node| {
        fs::remove_file(node.file("00003.secondary")).unwrap();
        fs::remove_file(node.file("00003.primary")).unwrap();
    });
}

#[test]
fn a_last_index_that_is_ahead_of_its_blocks_is_followed_as_far_as_they_go() {
    assert_loads_to(36, |node| cut(node, "00003.chunk", size_of_last(2) + 20));
}

#[test]
fn a_chunk_that_the_node_has_only_just_opened_is_no_error() {
    assert_loads_to(39, |node| {
        for file in ["00004.chunk", "00004.primary", "00004.secondary"] {
            fs::write(node.file(file), "").unwrap();
        }
    });
}
