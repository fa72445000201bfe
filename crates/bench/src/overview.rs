//! Every chain, source, sink, preset and command, on a small input and on one ten times as large.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_testkit::{bitcoin, cardano, flow, hive, node};

use super::chain::Chain;
use super::load::spread;
use super::workbench::{Database, Workbench, warm};
use super::{median, print_table, sync};

const GROWTH: u64 = 10;
const PRESETS: [&str; 6] = ["minimal", "utxo-only", "spo", "dapp", "everything-no-ledger", "everything"];
const ROLLED_BACK: i64 = 10;

type Measure = fn(&mut Timings<'_>, u64, u64) -> Result<()>;

/// Each chain's name, the small input's size, its unit, and how it is timed.
const CHAINS: [(&str, u64, &str, Measure); 4] = [
    ("Cardano", 20_000, "transactions", time_cardano),
    ("Bitcoin", 100_000, "outputs", time_bitcoin),
    ("Hive", 500, "blocks", time_hive),
    ("Flow", 1_000, "blocks", time_flow),
];

pub fn report(bench: &Workbench, seed: u64) -> Result<()> {
    let heading = ["Chain", "Work", "Small", "Large", "Large / small"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (name, size, unit, measure) in CHAINS {
        let [small, large] = [size, GROWTH * size].map(|size| {
            eprintln!("{name}: {size} {unit}");
            let mut timings = Timings { bench, seconds: Vec::new() };
            measure(&mut timings, seed, size).map(|()| timings.seconds)
        });
        rows.push(vec![
            name.into(),
            unit.into(),
            size.to_string(),
            (GROWTH * size).to_string(),
            String::new(),
        ]);
        rows.extend(small?.into_iter().zip(large?).map(|((work, small), (_, large))| {
            let figures = [format!("{small:.2} s"), format!("{large:.2} s"), format!("{:.1}", large / small)];
            [String::new(), work].into_iter().chain(figures).collect()
        }));
    }
    print_table("Each command, from its start to its exit; one run", rows);
    Ok(())
}

/// Times the same work on the large inputs with two binaries, the baseline first in `programs`.
pub fn compare(bench: &mut Workbench, programs: [&PathBuf; 2], seed: u64, runs: usize) -> Result<()> {
    let heading = ["Chain", "Work", "Before", "After", "After / before"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (name, size, unit, measure) in CHAINS {
        let mut turns = [Vec::new(), Vec::new()];
        for run in 1..=runs {
            // They take turns to go first, so that the order favours neither.
            for side in [(run + 1) % 2, run % 2] {
                eprintln!("{name}: run {run} of {runs}, {}", programs[side].display());
                bench.chainsink.clone_from(programs[side]);
                let mut timings = Timings { bench, seconds: Vec::new() };
                measure(&mut timings, seed, GROWTH * size)?;
                turns[side].push(timings.seconds);
            }
        }
        let size = (GROWTH * size).to_string();
        rows.push(vec![name.into(), unit.into(), size.clone(), size, String::new()]);
        for (line, (work, _)) in turns[0][0].iter().enumerate() {
            let [before, after] =
                turns.each_ref().map(|side| Vec::from_iter(side.iter().map(|run| run[line].1)));
            let ratio = median(after.iter().copied()) / median(before.iter().copied());
            rows.push(vec![
                String::new(),
                work.clone(),
                spread(&before),
                spread(&after),
                format!("{ratio:.2}"),
            ]);
        }
    }
    let [before, after] = programs.map(|program| program.display());
    print_table(
        &format!("Before is {before}, and after is {after}; median of {runs} (fastest to slowest)"),
        rows,
    );
    Ok(())
}

struct Timings<'a> {
    bench: &'a Workbench,
    seconds: Vec<(String, f64)>,
}

#[derive(Clone)]
struct Line(Vec<OsString>);

impl Line {
    fn new(words: &str) -> Self {
        Self(words.split(' ').map(OsString::from).collect())
    }

    fn and(&self, word: impl AsRef<OsStr>) -> Self {
        Self([&self.0[..], &[word.as_ref().to_owned()]].concat())
    }

    fn reading(&self, flag: &str, path: &Path) -> Result<Self> {
        warm(path).map(|()| self.and(flag).and(path))
    }

    fn words(&self) -> impl Iterator<Item = &OsStr> {
        self.0.iter().map(OsString::as_os_str)
    }
}

impl<'a> Timings<'a> {
    fn time(&mut self, work: &str, database: &Database, line: &Line) -> Result<()> {
        self.seconds.push((work.to_owned(), sync::run(database, line.words(), None)?.seconds));
        Ok(())
    }

    fn load(&mut self, work: &str, line: &Line) -> Result<Database<'a>> {
        let database = self.bench.new_database("overview")?;
        self.time(work, &database, line).map(|()| database)
    }

    /// A load into each sink, and then the commands that every chain has.
    fn all_commands(&mut self, source: &str, sync: &Line) -> Result<Database<'a>> {
        let folder = tempfile::tempdir_in(self.bench.folder.path())?;
        let to_files = sync::run_on(
            self.bench,
            sync.and("--finality=0").and("--parquet").and(folder.path()).words(),
            None,
        )?;
        self.seconds.push((format!("Load {source} to Parquet"), to_files.seconds));
        drop(folder);

        let database = self.load(&format!("Load {source}"), sync)?;
        self.bench.settle()?;
        self.time("`status`", &database, &Line::new("status"))?;
        self.time("`verify`", &database, &Line::new("verify"))?;
        let height: i64 = database.session()?.value("SELECT max(height) FROM chainsink.cursor")?;
        let rollback = Line::new(&format!("rollback --to-height {}", height - ROLLED_BACK));
        self.time(&format!("`rollback` of {ROLLED_BACK} blocks"), &database, &rollback)?;
        self.time("Restart, and load those again", &database, sync).map(|()| database)
    }
}

fn time_cardano(timings: &mut Timings<'_>, seed: u64, transactions: u64) -> Result<()> {
    let chain = Chain::generate(timings.bench, seed, transactions, None)?;
    let sync = Line::new("sync cardano --once --node-config").and(&chain.config);
    let from_files = sync.reading("--node-db", &chain.db)?;
    let database = timings.all_commands("from files", &from_files)?;
    for group in ["metadata", "ledger"] {
        timings.time(&format!("`drop {group}`"), &database, &Line::new("drop").and(group))?;
        timings.time(&format!("Back-fill `{group}`"), &database, &from_files.and("--with").and(group))?;
    }
    drop(database);
    for preset in PRESETS {
        timings.load(&format!("Load `--preset {preset}`"), &from_files.and("--preset").and(preset))?;
    }
    let node = node::MockNode::from_files(cardano::MAGIC, &chain.db)?;
    timings.load("Load from the socket", &sync.and("--socket-path").and(node.socket_path()))?;
    timings.load("Load from a peer", &sync.and("--peer").and(node.peer())).map(drop)
}

fn time_bitcoin(timings: &mut Timings<'_>, seed: u64, outputs: u64) -> Result<()> {
    const PAYMENTS: usize = 200;
    let flavour = bitcoin::Flavour::Btc;
    let (mut generator, mut blocks) =
        (bitcoin::Generator::new(seed, flavour), vec![bitcoin::forge::genesis()]);
    let mut written = 0;
    while written < outputs {
        let block = blocks.push_mut(generator.grow(PAYMENTS));
        written += block.txdata.iter().map(|tx| tx.output.len() as u64).sum::<u64>();
    }
    let folder = tempfile::tempdir_in(timings.bench.folder.path())?;
    bitcoin::BlockFiles::create(folder.path(), None)?.append(&blocks)?;
    let sync = Line::new("sync bitcoin --once --network").and(flavour.network());
    timings.all_commands("from files", &sync.reading("--blocks-dir", folder.path())?)?;
    let node = bitcoin::node::MockNode::new(bitcoin::node::Program::Core, &blocks);
    timings
        .load("Load from a node", &node.password_flags().iter().fold(sync, |line, flag| line.and(flag)))?;

    let sizes = [format!("--seed={seed}"), format!("--outputs={outputs}")];
    let set = timings.bench.generate([
        "generate-bitcoin",
        "--teranode-seed",
        "--flavour=bsv",
        &sizes[0],
        &sizes[1],
    ])?;
    let file = std::fs::read_dir(&set)?.next().context("no seed file was written")??.path();
    let hash = file.file_prefix().unwrap_or_default();
    let sync = Line::new("sync bitcoin --network").and(bitcoin::Flavour::Bsv.network());
    let snapshot = set.path().join(hash).with_extension("utxo-set");
    timings.load("Load a snapshot", &sync.reading("--snapshot", &snapshot)?)?;
    timings.load("`seed`", &Line::new("seed --hash").and(hash).reading("--input-dir", set.path())?).map(drop)
}

fn time_hive(timings: &mut Timings<'_>, seed: u64, blocks: u64) -> Result<()> {
    const TRANSACTIONS: usize = 40;
    let node = hive::node::MockNode::new(&hive::Chain::new(seed, blocks as u32, TRANSACTIONS).blocks);
    let from_api = Line::new("sync hive --once --api").and(node.url());
    timings.all_commands("from the API", &from_api)?;
    let sizes = [
        format!("--seed={seed}"),
        format!("--blocks={blocks}"),
        format!("--block-transactions={TRANSACTIONS}"),
    ];
    let log = timings.bench.generate(["generate-hive", &sizes[0], &sizes[1], &sizes[2]])?;
    timings.load("Load from a log and the API", &from_api.reading("--block-log", log.path())?)?;
    let from_log = Line::new("sync hive --no-virtual-ops").reading("--block-log", log.path())?;
    timings.load("Load from a log alone", &from_log).map(drop)
}

fn time_flow(timings: &mut Timings<'_>, seed: u64, blocks: u64) -> Result<()> {
    let chain = flow::Chain::new(flow::Spec::new(seed));
    chain.grow(blocks);
    let node = flow::node::MockNode::with(&chain, |_| ());
    timings.all_commands("from a node", &Line::new("sync flow --once --access").and(node.url())).map(drop)
}
