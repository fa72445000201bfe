//! Runs a parser on damaged inputs. It may refuse them, but not panic, hang or take much memory.

mod damage;
pub mod nowhere;

use std::alloc::System;
use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::Result;
use cap::Cap;
use chainsink_engine::describe;
use chainsink_testkit::command::Invocation;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// For all tests together. Asking for more ends the program.
#[global_allocator]
static MEMORY: Cap<System> = Cap::new(System, 256 << 20);

/// For one input, which takes milliseconds.
const PATIENCE: Duration = Duration::from_secs(120);

fn setting(name: &str) -> u64 {
    env::var(name).map_or(1, |value| value.parse().expect(name))
}

/// Emptying a file first would make some file systems wait for the disk.
pub fn overwrite(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(false).open(path)?;
    file.write_all(bytes).and_then(|()| file.set_len(bytes.len() as u64))
}

/// For a parser that only the command reaches. It may succeed or refuse, but not crash.
pub fn said_by(command: Invocation) -> String {
    let outcome = command.run();
    assert!(matches!(outcome.status.code(), Some(0 | 1)), "{}:\n{}", outcome.status, outcome.stderr);
    outcome.stderr
}

/// Tries `count` inputs for each of `FUZZ_ROUNDS`, chosen by `FUZZ_SEED`. Each is in a file too, where it
/// stays if it ends the test.
pub fn fuzz(
    name: &str,
    count: u64,
    sound: Vec<Vec<u8>>,
    mut parse: impl FnMut(&[u8], &Path) -> Result<()> + Send + 'static,
) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bad_input");
    fs::create_dir_all(&folder).unwrap();
    let (count, file) = (count * setting("FUZZ_ROUNDS"), folder.join(name));
    let (kept, (done, progress)) = (file.clone(), mpsc::channel());
    let work = move || {
        let mut random = ChaCha8Rng::seed_from_u64(setting("FUZZ_SEED"));
        let mut parse = |input: &[u8]| {
            overwrite(&file, input).unwrap();
            done.send(()).unwrap();
            parse(input, &file)
        };
        sound.iter().for_each(|input| parse(input).map_err(|error| describe(&error)).expect("a sound input"));
        (0..count).filter(|_| parse(&damage::one_of(&sound, &mut random)).is_err()).count()
    };
    let worker = thread::Builder::new().name(name.to_owned()).spawn(work).unwrap();
    let end = std::iter::repeat_with(|| progress.recv_timeout(PATIENCE)).find_map(Result::err);
    assert!(end != Some(RecvTimeoutError::Timeout), "it hangs on {}", kept.display());
    let refused = worker.join().unwrap_or_else(|_| panic!("it panics on {}", kept.display()));
    fs::remove_file(kept).unwrap();
    // Not `eprintln!`, whose output the test harness hides.
    _ = writeln!(std::io::stderr(), "{name}: {count} inputs, {refused} refused");
}
