//! The journal has all that is needed to go on after any block, or to go back to it.

use rand::Rng;

use super::fixtures::chain::{BLOCK, grow};
use super::fixtures::files::Files;
use super::fixtures::live_sink::MemorySink;
use super::fixtures::model::{TURNOVER, rows_of};
use super::fixtures::{Random, Run, for_seeds};
use crate::journal::{self, Entry, Marked, Page};
use crate::{Point, Position, RollbackTarget, decode_state, roll_back};

/// Where the chain stood after a block, and what the block marked.
type Step = (Position, Vec<Marked>);

/// Its states are large enough to fill several pages.
fn random_journal(random: &mut Random) -> (Vec<Page>, Vec<Step>) {
    let (mut pages, mut steps) = (Vec::new(), Vec::new());
    let mut next_ids: Vec<u64> = (0..6).map(|_| random.random_range(1..1 << 40)).collect();
    for blocks in 0..100 {
        let mut entry = Entry {
            tip: (blocks > 0).then(|| Point { height: blocks, slot: 20 * blocks, hash: random.random() }),
            state: vec![random.random(); random.random_range(0..2000)],
            ..Entry::default()
        };
        for table in 0..next_ids.len() {
            if random.random() {
                entry.added.push((table, random.random_range(1..1 << 20)));
            }
            if random.random() {
                entry.marked.push(Marked { table, column: random.random_range(0..3), id: random.random() });
            }
        }
        journal::append(&mut pages, &next_ids, blocks, &entry).unwrap();
        entry.added.iter().for_each(|&(table, added)| next_ids[table] += added);
        steps.push((
            Position { blocks, tip: entry.tip, next_ids: next_ids.clone(), state: entry.state },
            entry.marked,
        ));
    }
    (pages, steps)
}

#[test]
fn each_page_gives_its_blocks_back_without_the_pages_before_it() {
    for_seeds(8, |random| {
        let (pages, steps) = random_journal(random);
        assert!(pages.len() > 1);
        let blocks = pages.iter().flat_map(|page| journal::read(&page.bytes, page.blocks).unwrap());
        assert_eq!(blocks.map(|block| (block.position, block.marked)).collect::<Vec<_>>(), steps);
        assert!(pages.iter().all(|page| page.tip == steps[page.blocks as usize].0.tip));
    });
}

#[test]
fn a_page_can_be_cut_after_any_block_but_not_inside_one() {
    for_seeds(2, |random| {
        for page in random_journal(random).0 {
            for block in journal::read(&page.bytes, page.blocks).unwrap() {
                let last_position =
                    |end: usize| journal::last_position(&page.bytes[..end], block.position.blocks);
                assert_eq!(last_position(block.end).unwrap(), block.position);
                assert!(last_position(block.end - 1).is_err());
            }
        }
    });
}

#[test]
fn a_rollback_to_any_block_gives_the_position_and_the_rows_of_a_load_up_to_it() {
    for_seeds(8, |random| {
        let (chain, sink) = (grow(&[], 20, random), MemorySink::new());
        let (files, run) = (Files::random(&chain, random), Run::random(random));
        if random.random() { run.sync(&sink, &files) } else { run.load(&sink, &mut files.read_after(0)) }
            .unwrap();
        for blocks in (0..=chain.len()).rev() {
            let (kept, straight) = (&chain[..blocks], MemorySink::new());
            Run::on_one_thread().load(&straight, &mut Files::whole(kept).read_after(0)).unwrap();
            let position = roll_back(&sink, RollbackTarget::Blocks(blocks as u64)).unwrap().unwrap();
            assert_eq!(Some(&position), straight.store.position().as_ref());
            sink.assert_holds(kept);

            let tables = rows_of(kept);
            assert_eq!(position.next_ids, tables.each_ref().map(|rows| rows.len() as u64 + 1));
            let turnover = tables[BLOCK].last().map_or(0, |block| block[TURNOVER]);
            assert_eq!(decode_state::<u64>(&position.state).unwrap(), turnover);
        }
    });
}

#[test]
fn after_a_rollback_another_fork_loads_as_if_the_first_had_never_been() {
    for_seeds(12, |random| {
        let (abandoned, sink) = (grow(&[], 30, random), MemorySink::new());
        Run::random(random).sync(&sink, &Files::random(&abandoned, random)).unwrap();
        let kept = random.random_range(0..30);
        roll_back(&sink, RollbackTarget::Blocks(kept as u64)).unwrap().unwrap();
        let winner = grow(&abandoned[..kept], 35, random);
        Run::random(random).sync(&sink, &Files::random(&winner, random)).unwrap();
        sink.assert_holds(&winner);
    });
}
