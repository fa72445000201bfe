//! A file of the toy chain, and the programs that read it.

use std::fs;
use std::ops::RangeInclusive;

use chainsink_testkit::command::{Chainsink, Digests, Invocation, digests};
use chainsink_testkit::postgres::TestDatabase;

/// A block for each height, with up to three payments. Each branch has accounts of its own, and shares the payers.
pub fn lines(branch: &str, heights: RangeInclusive<u64>) -> String {
    let line = |height: u64| {
        let payment = |n| format!("payer{}>{branch}{}:{} ", (height + n) % 7, height / 3, height * 10 + n);
        (0..height % 4).map(payment).collect::<String>() + "\n"
    };
    heights.map(line).collect()
}

/// A program that knows the toy chain, with a file of its own.
pub struct ToyProgram(pub Chainsink);

impl ToyProgram {
    pub fn example() -> Self {
        Self(Chainsink::new(env!("CARGO_BIN_EXE_toy-chain")))
    }

    /// See `next_release.rs`.
    pub fn next_release() -> Self {
        Self(Chainsink::new(env!("CARGO_BIN_EXE_toy-chain-next-release")))
    }

    /// Replaces the file in one step, since a sync may be reading it.
    pub fn write(&self, lines: &str) {
        let draft = self.0.home().join("draft.txt");
        fs::write(&draft, lines).unwrap();
        fs::rename(draft, self.0.home().join("blocks.txt")).unwrap();
    }

    /// Writes the file, and gives the command that follows it, still without a sink.
    pub fn follow(&self, lines: &str) -> Invocation {
        self.write(lines);
        self.0.command(["sync", "toy", "--file", "blocks.txt"])
    }

    pub fn sync(&self, lines: &str, database: &TestDatabase) -> Invocation {
        self.follow(lines).arg("--once").database(database)
    }

    pub fn command(&self, args: &[&str], database: &TestDatabase) -> Invocation {
        self.0.command(args).database(database)
    }

    /// What a load into an empty database gives.
    pub fn straight_load(&self, lines: &str, args: &[&str]) -> Digests {
        let database = TestDatabase::new();
        self.sync(lines, &database).args(args).succeeds();
        digests(&database)
    }
}
