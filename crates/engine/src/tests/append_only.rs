//! A sink that implements only [`Sink`] can be loaded, cut off and resumed, with or without a look-ahead.

use rand::Rng;

use super::fixtures::chain::{Block, OUTPUT, archive_scope, grow, whole_scope};
use super::fixtures::files::Files;
use super::fixtures::model::{archived_rows_of, rows_of};
use super::fixtures::sink::{AppendOnlySink, Call, Injected, fail_at};
use super::fixtures::{Random, Run, for_seeds};
use crate::load::bad_block::BadBlock;
use crate::{Scope, Sink};

const BLOCKS: usize = 40;

fn sink_with_random_checkpoints(scope: Scope, random: &mut Random) -> AppendOnlySink {
    let mut sink = AppendOnlySink::new(scope);
    sink.checkpoint_interval = random.random_ratio(3, 4).then(|| random.random_range(1..15));
    sink
}

/// Makes runs that fail somewhere, each with a height limit of its own, and then one run to the end.
fn load_with_cuts(sink: &AppendOnlySink, files: &Files, mut limits: [u64; 3], random: &mut Random) {
    limits.sort_unstable();
    for limit in limits {
        let failing = sink.with_hook(fail_at(Call::random(random), random.random_range(1..=limit + 10)));
        let run = Run { stop_at_height: Some(limit), ..Run::random(random) };
        match run.archiver(&failing).sync(Some(files), None) {
            Ok(()) => assert_eq!(sink.blocks() as u64, limit),
            Err(error) => assert!(error.is::<Injected>(), "{error:#}"),
        }
    }
    Run::random(random).archiver(sink).sync(Some(files), None).unwrap();
    assert_eq!(sink.blocks(), BLOCKS);
    assert_eq!(sink.stored().unwrap().unwrap().horizon, None);
}

fn random_limits(random: &mut Random) -> [u64; 3] {
    [(); 3].map(|()| random.random_range(1..=BLOCKS as u64))
}

#[test]
fn without_a_look_ahead_cuts_leave_no_trace() {
    for_seeds(20, |random| {
        let (chain, sink) =
            (grow(&[], BLOCKS, random), sink_with_random_checkpoints(archive_scope(), random));
        load_with_cuts(&sink, &Files::random(&chain, random), random_limits(random), random);
        assert_eq!(sink.tables(), archived_rows_of(&chain));
    });
}

#[test]
fn with_a_look_ahead_cuts_leave_no_trace_and_each_output_is_written_with_its_spender() {
    for_seeds(20, |random| {
        let (chain, sink) = (grow(&[], BLOCKS, random), sink_with_random_checkpoints(whole_scope(), random));
        load_with_cuts(&sink, &Files::random(&chain, random), [BLOCKS as u64; 3], random);
        assert_eq!(sink.tables(), rows_of(&chain));
        assert!(sink.contents.lock().marks.keys().all(|marked| marked.table != OUTPUT));
    });
}

#[test]
fn with_a_look_ahead_a_later_run_goes_past_the_horizon_of_an_earlier_one() {
    for_seeds(20, |random| {
        let (chain, sink) = (grow(&[], BLOCKS, random), sink_with_random_checkpoints(whole_scope(), random));
        load_with_cuts(&sink, &Files::random(&chain, random), random_limits(random), random);
        assert_eq!(sink.tables(), rows_of(&chain));
    });
}

#[test]
fn outputs_that_are_read_again_for_their_keys_still_get_the_spenders_of_new_blocks() {
    for_seeds(2, |random| {
        let (chain, sink) = (grow(&[], BLOCKS, random), AppendOnlySink::new(whole_scope()));
        for length in [BLOCKS / 2, BLOCKS] {
            Run::random(random).archiver(&sink).sync(Some(&Files::whole(&chain[..length])), None).unwrap();
            assert_eq!(sink.tables(), rows_of(&chain[..length]));
        }
    });
}

#[test]
fn a_block_that_is_read_again_for_its_keys_and_breaks_off_reaches_no_writer() {
    for_seeds(2, |random| {
        let (chain, sink) = (grow(&[], BLOCKS, random), AppendOnlySink::new(archive_scope()));
        Run::random(random).archiver(&sink).sync(Some(&Files::whole(&chain[..30])), None).unwrap();
        let mut files = Files::in_pieces(&chain);
        files.blocks.iter_mut().find(|pieces| pieces.len() > 1).unwrap()[1].truncate(10);
        let refusing = sink.with_hook(fail_at(Call::Stage, 0));
        let error = Run::random(random).archiver(&refusing).sync(Some(&files), None).unwrap_err();
        assert!(error.is::<BadBlock>(), "{error:#}");
        assert_eq!(sink.tables(), archived_rows_of(&chain[..30]));
    });
}

/// Loads 20 blocks, and keeps a checkpoint after them.
fn half_loaded(chain: &[Block], random: &mut Random) -> AppendOnlySink {
    let mut sink = AppendOnlySink::new(archive_scope());
    sink.checkpoint_interval = Some(1000);
    Run::random(random).archiver(&sink).sync(Some(&Files::whole(&chain[..20])), None).unwrap();
    sink
}

#[test]
fn the_blocks_before_a_checkpoint_are_not_read_again() {
    for_seeds(2, |random| {
        let chain = grow(&[], BLOCKS, random);
        let (sink, mut files) = (half_loaded(&chain, random), Files::whole(&chain));
        files.blocks[..20].fill(vec![b"damaged".to_vec()]);
        Run::random(random).archiver(&sink).sync(Some(&files), None).unwrap();
        assert_eq!(sink.tables(), archived_rows_of(&chain));
    });
}

#[test]
fn the_blocks_take_the_place_of_a_checkpoint_that_is_cut_short() {
    for_seeds(4, |random| {
        let chain = grow(&[], BLOCKS, random);
        let sink = half_loaded(&chain, random);
        let (position, mut bytes) = sink.contents.lock().checkpoint.take().unwrap();
        bytes.truncate(random.random_range(0..bytes.len()));
        sink.contents.lock().checkpoint = Some((position, bytes));
        Run::random(random).archiver(&sink).sync(Some(&Files::whole(&chain)), None).unwrap();
        assert_eq!(sink.tables(), archived_rows_of(&chain));
    });
}
