//! Batches are staged in parallel and committed in order, so that whatever fails, a prefix of the chain is stored.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use rand::Rng;

use super::fixtures::chain::grow;
use super::fixtures::files::Files;
use super::fixtures::live_sink::MemorySink;
use super::fixtures::sink::{Call, Injected, fail_at};
use super::fixtures::{Delays, Run, for_seeds};

const BLOCKS: usize = 40;

/// The calls that a sink has had, each with its batch's last block.
#[derive(Default)]
struct CallLog {
    calls: Mutex<Vec<(Call, u64)>>,
    changed: Condvar,
}

impl CallLog {
    fn note(&self, call: Call, blocks: u64) {
        self.calls.lock().push((call, blocks));
        self.changed.notify_all();
    }

    fn wait_for(&self, call: Call, blocks: u64) {
        self.changed.wait_while(&mut self.calls.lock(), |calls| !calls.contains(&(call, blocks)));
    }

    fn batches_of(&self, wanted: Call) -> Vec<u64> {
        self.calls.lock().iter().filter(|(call, _)| *call == wanted).map(|(_, blocks)| *blocks).collect()
    }
}

/// A run in which each block is a batch.
fn run_with_writers(writers: usize) -> Run {
    let mut run = Run::on_one_thread();
    (run.budget.writers, run.budget.batch_bytes) = (writers, 1);
    run
}

#[test]
fn batches_that_are_staged_in_reverse_order_commit_in_chain_order() {
    for_seeds(6, |random| {
        let (chain, writers) = (grow(&[], 12, random), random.random_range(2..=6));
        let log = Arc::new(CallLog::default());
        let hook_log = log.clone();
        // Each of the first batches waits for the next one, which can only end if all writers stage at once.
        let sink = MemorySink::new().with_hook(move |call, blocks| {
            if call == Call::Stage && blocks < writers {
                hook_log.wait_for(Call::Stage, blocks + 1);
            }
            hook_log.note(call, blocks);
            Ok(())
        });
        run_with_writers(writers as usize).load(&sink, &mut Files::whole(&chain).read_after(0)).unwrap();
        assert_eq!(log.batches_of(Call::Stage)[..writers as usize], Vec::from_iter((1..=writers).rev()));
        assert_eq!(log.batches_of(Call::Commit), Vec::from_iter(1..=12));
        sink.assert_holds(&chain);
    });
}

#[test]
fn a_waiting_batch_that_is_in_somebodys_way_is_let_go_and_staged_again() {
    for_seeds(1, |random| {
        let (chain, log) = (grow(&[], 2, random), Arc::new(CallLog::default()));
        let hook_log = log.clone();
        // The first batch stands behind a user, who waits for a lock of the second.
        let sink = MemorySink::new().with_hook(move |call, blocks| {
            if (call, blocks) == (Call::Stage, 1) {
                hook_log.wait_for(Call::EnsureNobodyWaits, 2);
            }
            hook_log.note(call, blocks);
            fail_at(Call::EnsureNobodyWaits, 2)(call, blocks)
        });
        run_with_writers(2).load(&sink, &mut Files::whole(&chain).read_after(0)).unwrap();
        assert_eq!(log.batches_of(Call::Stage), [2, 1, 2]);
        sink.assert_holds(&chain);
    });
}

#[test]
fn a_failure_at_any_call_leaves_a_prefix_from_which_the_load_resumes() {
    for_seeds(24, |random| {
        let (chain, sink) = (grow(&[], BLOCKS, random), MemorySink::new());
        let (files, looks_ahead) = (Files::random(&chain, random), random.random());
        let load = |run: Run, sink: &MemorySink| match looks_ahead {
            true => run.sync(sink, &files),
            false => run.load(sink, &mut files.read_after(sink.store.blocks())),
        };
        for _ in 0..3 {
            let before = sink.store.blocks();
            if before == BLOCKS {
                break;
            }
            let (failing_call, height) = (Call::random(random), random.random_range(before + 1..=BLOCKS));
            let delays = Delays::random(random);
            let failing = sink.with_hook(move |call, blocks| {
                delays.wait_at(blocks);
                fail_at(failing_call, height as u64)(call, blocks)
            });
            let error = load(Run::random(random), &failing).unwrap_err();
            assert!(error.is::<Injected>(), "{error:#}");
            assert!(sink.store.blocks() >= before);
            assert_eq!(sink.store.blocks() >= height, failing_call == Call::Acknowledge);
            sink.assert_holds_a_prefix_of(&chain);
        }
        load(Run::random(random), &sink).unwrap();
        sink.assert_holds(&chain);
    });
}

#[test]
fn a_load_that_is_cut_off_and_resumed_with_other_files_keeps_no_mark_from_the_first() {
    for_seeds(12, |random| {
        let (chain, sink) = (grow(&[], BLOCKS, random), MemorySink::new());
        let failing = sink.with_hook(fail_at(Call::Commit, random.random_range(15..30)));
        assert!(Run::random(random).sync(&failing, &Files::whole(&chain)).unwrap_err().is::<Injected>());
        // The other files end before the horizon or after it, on a fork that begins at the cursor.
        let other = grow(&chain[..sink.store.blocks()], if random.random() { 35 } else { 45 }, random);
        Run::random(random).sync(&sink, &Files::whole(&other)).unwrap();
        sink.assert_holds(&other);
    });
}
