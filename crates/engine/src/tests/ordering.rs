//! Blocks are decoded on several threads, and still applied one at a time and in chain order.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rand::Rng;

use super::fixtures::chain::{Tx, grow};
use super::fixtures::files::{Files, Reader};
use super::fixtures::live_sink::MemorySink;
use super::fixtures::sink::{Call, Injected, fail_at};
use super::fixtures::{Delays, Random, Run, for_seeds};
use crate::load::bad_block::BadBlock;
use crate::support::turnstile::Turnstile;
use crate::{RawBlocks, Source, Stop, Stopped, describe, on_threads, pause};

const BLOCKS: usize = 40;

/// Lets a random number of threads draw 50 tickets. Returns the turns that happened, and how the series ended.
fn take_turns(
    random: &mut Random,
    turn: impl Fn(u64) -> Result<ControlFlow<()>> + Sync,
) -> (Vec<u64>, Result<()>) {
    let (mut taken, delays) = (Vec::new(), Delays::random(random));
    let (turnstile, numbers) = (Turnstile::new(&mut taken), Mutex::new(0..50));
    let draw = || numbers.lock().next();
    let work = || {
        while let Some(number) = draw() {
            delays.wait_at(number);
            _ = turnstile.ticket(number).take(|taken| {
                taken.push(number);
                turn(number)
            });
        }
        Ok(())
    };
    on_threads(random.random_range(2..=6), work).unwrap();
    let outcome = turnstile.finish();
    (taken, outcome)
}

#[test]
fn turns_happen_in_order_and_none_after_one_that_ends_the_series() {
    for_seeds(12, |random| {
        let (last, fails) = (random.random_range(0..50), random.random());
        let (taken, outcome) = take_turns(random, |number| match (number == last, fails) {
            (false, _) => Ok(ControlFlow::Continue(())),
            (true, false) => Ok(ControlFlow::Break(())),
            (true, true) => Err(Injected.into()),
        });
        assert_eq!(taken, Vec::from_iter(0..=last));
        assert_eq!(outcome.is_err_and(|error| error.is::<Injected>()), fails);
    });
}

#[test]
fn a_thread_that_panics_with_a_ticket_lets_the_others_go() {
    for_seeds(1, |_| {
        let turnstile = Turnstile::new(());
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| turnstile.ticket(1).take(|()| Ok(ControlFlow::Continue(()))));
            let panicking = scope.spawn(|| {
                let _ticket = turnstile.ticket(0);
                panic!("a panic that the test has injected");
            });
            assert!(panicking.join().is_err());
            assert!(waiting.join().unwrap().is_break());
        });
    });
}

#[test]
fn rows_and_ids_depend_neither_on_threads_nor_on_batches_nor_on_a_look_ahead() {
    for_seeds(16, |random| {
        let chain = grow(&[], BLOCKS, random);
        let [straight, parallel, looking_ahead] = [(); 3].map(|()| MemorySink::new());
        Run::on_one_thread().load(&straight, &mut Files::whole(&chain).read_after(0)).unwrap();
        let files = Files::random(&chain, random);
        Run::random(random).load(&parallel, &mut files.read_after(0)).unwrap();
        Run::random(random).sync(&looking_ahead, &files).unwrap();
        for sink in [&straight, &parallel, &looking_ahead] {
            sink.assert_holds(&chain);
            assert_eq!(sink.store.position(), straight.store.position());
        }
    });
}

#[test]
fn a_damaged_block_ends_the_load_with_exactly_the_blocks_before_it() {
    for_seeds(12, |random| {
        let (chain, sink) = (grow(&[], BLOCKS, random), MemorySink::new());
        let (mut files, bad) = (Files::random(&chain, random), random.random_range(0..BLOCKS));
        files.blocks[bad][0].truncate(10);
        let error = Run::random(random).load(&sink, &mut files.read_after(0)).unwrap_err();
        assert!(error.is::<BadBlock>(), "{error:#}");
        sink.assert_holds(&chain[..bad]);
    });
}

#[test]
fn a_missing_block_ends_the_load_with_exactly_the_blocks_before_it() {
    for_seeds(12, |random| {
        let (chain, sink) = (grow(&[], BLOCKS, random), MemorySink::new());
        let (mut files, missing) = (Files::random(&chain, random), random.random_range(0..BLOCKS - 1));
        files.blocks.remove(missing);
        let error = Run::random(random).load(&sink, &mut files.read_after(0)).unwrap_err();
        let complaint = format!("{} does not follow", chain[missing + 1].point);
        assert!(describe(&error).contains(&complaint), "{error:#}");
        sink.assert_holds(&chain[..missing]);
    });
}

/// Such a block has already written rows to the open batch, so the good blocks of that batch are lost with it.
#[test]
fn a_block_that_fails_half_way_leaves_none_of_its_rows() {
    for_seeds(12, |random| {
        let (mut chain, sink) = (grow(&[], BLOCKS, random), MemorySink::new());
        let bad = random.random_range(0..BLOCKS);
        chain[bad].txs.push(Tx { spends: vec![0], outputs: Vec::new() });
        let files = Files::random(&chain, random);
        let error = Run::random(random).load(&sink, &mut files.read_after(0)).unwrap_err();
        assert!(
            error.is::<BadBlock>() && describe(&error).contains(&chain[bad].point.to_string()),
            "{error:#}"
        );
        sink.assert_holds_a_prefix_of(&chain[..bad]);
    });
}

/// A source that never ends. After its last block it waits for more, as a quiet node does.
struct Endless(Reader);

impl Source for Endless {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        self.0.read(blocks, bytes, stop)?;
        if blocks.ends.is_empty() { pause(Duration::from_secs(3600), stop) } else { Ok(()) }
    }
}

#[test]
fn a_stop_ends_a_load_whose_source_never_ends_and_leaves_whole_blocks() {
    for_seeds(12, |random| {
        let (chain, mut run) = (grow(&[], BLOCKS, random), Run::random(random));
        // Every block must reach the sink, although the source never asks for a flush.
        run.budget.batch_bytes = 1;
        let (stop, stopping_call, height) =
            (run.stop.clone(), Call::random(random), random.random_range(1..=BLOCKS));
        let sink = MemorySink::new().with_hook(move |call, blocks| {
            if call == stopping_call && blocks >= height as u64 {
                stop.cancel();
            }
            Ok(())
        });
        let error = run.load(&sink, &mut Endless(Files::random(&chain, random).read_after(0))).unwrap_err();
        assert!(error.is::<Stopped>(), "{error:#}");
        assert!(sink.store.blocks() >= height);
        sink.assert_holds_a_prefix_of(&chain);
    });
}

#[test]
fn a_writer_that_fails_wakes_a_source_that_waits() {
    for_seeds(4, |random| {
        let (chain, mut run) = (grow(&[], 5, random), Run::random(random));
        run.budget.batch_bytes = 1;
        let sink = MemorySink::new().with_hook(fail_at(Call::Commit, 5));
        let error = run.load(&sink, &mut Endless(Files::whole(&chain).read_after(0))).unwrap_err();
        assert!(error.is::<Injected>(), "{error:#}");
        sink.assert_holds(&chain[..4]);
    });
}
