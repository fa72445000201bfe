//! chainsink, with a fifth chain that is added from outside: a text file with one block a line.
//!
//! ```text
//! alice>bob:5 bob>carol:2
//! carol>alice:1
//! ```
//!
//! Run `toy-chain sync toy --file blocks.txt`, and append a line to add a block. A block's hash covers its line and its
//! parent's hash, so changing one of the last lines makes a fork.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use chainsink::anyhow::Context;
use chainsink::cli::{ChainCommand, Job, Run, SyncArgs};
use chainsink::engine::{
    Chain, Detail, Feed, FeedEvent, Hash, Header, History, Identity, Located, Node, NodeSet, Point,
    RawBlocks, Rows, Source, Stop, TipRule,
};
use chainsink::keys::{KeySpace, Part};
use chainsink::schema::{BigInt, Bytea, FlagNames, Group, Id, Numeric64, Row, Schema, Text};
use chainsink::{Result, clap, table};

/// A fork can undo at most this many blocks.
const FINALITY: u64 = 10;

// The tables. Their SQL, their Parquet columns and their rollback all derive from these declarations.

pub static CORE: Group = Group { name: "core", about: "Blocks and payments.", by_default: true, growth: 8.0 };

table! {
    /// A line of the file.
    BlockRow = block in CORE {
        height: BigInt,
        hash: Bytea,
    }
}

table! {
    /// Someone who has paid or been paid.
    Account = account in CORE {
        name: Text,
    }
    indexes { account_name: Unique(name) }
}

table! {
    /// An amount that went from one account to another.
    Payment = payment in CORE {
        block_id: Id => block,
        payer_id: Id => account,
        payee_id: Id => account,
        amount: Numeric64,
    }
}

/// Finds an account's id by its name. The engine reads these keys back from the table after a restart or a fork.
static ACCOUNTS: KeySpace = KeySpace::ids("account", &[Part::Name("name")]);

fn schema() -> Schema {
    let tables = vec![BlockRow::table(), Account::table(), Payment::table()];
    Schema {
        key_spaces: vec![&ACCOUNTS],
        flags: FlagNames { network: "--file", files: Some("--file") },
        ..Schema::of_tables(tables)
    }
}

// The chain, which says what a block's bytes mean.

#[derive(Clone)]
pub struct Toy {
    schema: Schema,
}

pub struct Block<'a> {
    header: Header,
    /// The payer, the payee and the amount of each payment.
    pub payments: Vec<(&'a str, &'a str, u64)>,
}

/// A block's bytes are its height, its parent's hash and its line. The first block has the height 1.
fn split_block(bytes: &[u8]) -> Result<(Header, &str)> {
    let (height, rest) = bytes.split_first_chunk().context("the block has no height")?;
    let (parent, line) = rest.split_first_chunk().context("the block has no parent")?;
    let height = u64::from_be_bytes(*height);
    let hash = blake2b_simd::Params::new().hash_length(32).hash(bytes).as_bytes().try_into()?;
    let point = Point { height, slot: height, hash };
    Ok((Header { point, parent: (height > 1).then_some(*parent) }, str::from_utf8(line)?))
}

fn parse_payment(word: &str) -> Option<(&str, &str, u64)> {
    let (payer, rest) = word.split_once('>')?;
    let (payee, amount) = rest.split_once(':')?;
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (is_name(payer) && is_name(payee)).then_some((payer, payee, amount.parse().ok()?))
}

impl Chain for Toy {
    type Block<'a> = Block<'a>;
    type State = ();

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn identity(&self) -> Identity {
        Identity { chain: "toy".to_owned(), network: "local".to_owned(), genesis: Hash::default() }
    }

    fn genesis(&self, _: &mut Rows) -> Result<()> {
        Ok(())
    }

    fn decode<'a>(&self, raw: &'a RawBlocks, _: Detail, blocks: &mut Vec<Block<'a>>) -> Result<()> {
        for bytes in raw.iter() {
            let (header, line) = split_block(bytes)?;
            let parse = |word| parse_payment(word).with_context(|| format!("{word:?} is not a payment"));
            let payments = line.split_whitespace().map(parse).collect::<Result<_>>()?;
            blocks.push(Block { header, payments });
        }
        Ok(())
    }

    fn header(&self, block: &Block<'_>) -> Header {
        block.header
    }

    fn apply(&self, block: &Block<'_>, _: &mut (), rows: &mut Rows) -> Result<()> {
        let Point { height, hash, .. } = block.header.point;
        let block_id = rows.push(BlockRow { height, hash: &hash });
        for &(payer, payee, amount) in &block.payments {
            let [payer_id, payee_id] = [payer, payee]
                .map(|name| rows.intern(&ACCOUNTS, name.as_bytes(), |rows| rows.push(Account { name })));
            rows.push(Payment { block_id, payer_id, payee_id, amount });
        }
        Ok(())
    }
}

// The sources. The file's final blocks are the history, and the whole file, read again and again, is the node.

#[derive(Clone)]
struct BlockFile(PathBuf);

type RawBlock = (Header, Vec<u8>);

impl BlockFile {
    fn read(&self) -> Result<Vec<RawBlock>> {
        let text = std::fs::read_to_string(&self.0).with_context(|| format!("cannot read {self}"))?;
        let (mut blocks, mut parent) = (Vec::new(), Hash::default());
        // A line without its newline is still being written.
        for (line, height) in text.split_inclusive('\n').filter(|line| line.ends_with('\n')).zip(1_u64..) {
            let bytes = [&height.to_be_bytes()[..], &parent, line.as_bytes()].concat();
            let (header, _) = split_block(&bytes)?;
            parent = header.point.hash;
            blocks.push((header, bytes));
        }
        Ok(blocks)
    }
}

impl fmt::Display for BlockFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

/// Where the block after `point` stands, if `point` is on this chain. `None` is genesis, which is on every chain.
fn index_after(blocks: &[RawBlock], point: Option<&Point>) -> Option<usize> {
    let Some(point) = point else { return Some(0) };
    blocks.iter().position(|(header, _)| header.point == *point).map(|index| index + 1)
}

impl History for BlockFile {
    fn after(&self, tip: Option<&Point>) -> Result<Located> {
        let mut blocks = self.read()?;
        blocks.truncate(blocks.len().saturating_sub(FINALITY as usize));
        Ok(match index_after(&blocks, tip) {
            Some(next) => {
                let rest = blocks.split_off(next);
                let bytes = rest.iter().map(|(_, bytes)| bytes.len() as u64).sum();
                Located::Found { source: Box::new(FinalBlocks(rest.into_iter())), bytes }
            }
            None if tip.is_some_and(|tip| tip.height > blocks.len() as u64) => Located::Behind,
            None => Located::Forked,
        })
    }
}

struct FinalBlocks(std::vec::IntoIter<RawBlock>);

impl Source for FinalBlocks {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, _: &Stop) -> Result<()> {
        while blocks.bytes.len() < bytes
            && let Some((_, block)) = self.0.next()
        {
            blocks.push(&block);
        }
        Ok(())
    }
}

impl Node for BlockFile {
    fn connect(&self, known: &[Option<Point>], _: &Stop) -> Result<Box<dyn Feed>> {
        let blocks = self.read()?;
        let next = known.iter().find_map(|point| index_after(&blocks, point.as_ref()));
        Ok(Box::new(FileFeed { file: self.clone(), blocks, next }))
    }

    fn is_trusted(&self) -> bool {
        true
    }
}

struct FileFeed {
    file: BlockFile,
    blocks: Vec<RawBlock>,
    /// The index of the block to give next, or `None` if the file has none of the known points.
    next: Option<usize>,
}

impl Feed for FileFeed {
    fn next(&mut self, wait: Duration) -> Result<FeedEvent<'_>> {
        let Some(next) = &mut self.next else { return Ok(FeedEvent::NoCommonPoint) };
        if *next == self.blocks.len() {
            std::thread::sleep(wait);
            let before = std::mem::replace(&mut self.blocks, self.file.read()?);
            // The feed goes on where the two readings part. The engine sees a fork in that block's parent.
            *next = before.iter().zip(&self.blocks).take_while(|(old, new)| old.1 == new.1).count();
        }
        let Some((header, bytes)) = self.blocks.get(*next) else { return Ok(FeedEvent::AtTip) };
        *next += 1;
        Ok(FeedEvent::Block(*header, bytes))
    }

    fn node_height(&self) -> u64 {
        self.blocks.len() as u64
    }
}

// The command, `sync toy`. All other commands and flags come with chainsink.

/// A toy chain of payments, in a text file
#[derive(clap::Parser)]
#[command(name = "toy")]
pub struct SyncToy {
    /// The file, with one block a line
    #[arg(long, value_name = "PATH")]
    file: PathBuf,
}

impl ChainCommand for SyncToy {
    type Chain = Toy;

    fn schema(_layout: &str) -> Result<Schema> {
        Ok(schema())
    }

    fn job(&self, sync: &SyncArgs, _: &mut Run<'_>) -> Result<Job<Toy>> {
        let file = BlockFile(self.file.clone());
        let nodes = NodeSet {
            nodes: vec![Box::new(file.clone())],
            finality: FINALITY,
            tip_rule: TipRule::NewestBlocks(FINALITY),
            once: sync.once,
        };
        Ok(Job::new(Toy { schema: schema() }, Some(Box::new(file)), Some(nodes)))
    }
}

fn main() -> ExitCode {
    chainsink::program().chain::<SyncToy>().run()
}
