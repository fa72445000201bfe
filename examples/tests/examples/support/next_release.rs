//! The toy chain as a later release might have it, with one more table at the end of its list.
//!
//! The table is in a new group, which `--with-totals` switches on. If `TOTALS_IN_CORE` is set, it is in the group that
//! every database holds instead.

#[allow(dead_code, reason = "this program has a main of its own")]
#[path = "../../../toy_chain.rs"]
mod toy_chain;

use chainsink::cli::{ChainCommand, Job, Run, SyncArgs};
use chainsink::engine::{Chain, Detail, Header, Identity, RawBlocks, Rows};
use chainsink::schema::{Group, Id, Numeric64, Row, Schema};
use chainsink::{Result, clap, table};
use toy_chain::{Block, BlockRow, CORE, SyncToy, Toy};

static TOTALS: Group = Group { name: "totals", about: "Sums of payments.", by_default: false, growth: 1.0 };

table! {
    /// What was paid in a block that has payments.
    Total = total in TOTALS {
        block_id: Id => block,
        amount: Numeric64,
    }
    indexes { total_block_id: Unique(block_id) }
}

table! {
    /// The same table, in the old group.
    CoreTotal = total in CORE {
        block_id: Id => block,
        amount: Numeric64,
    }
}

fn is_in_core() -> bool {
    std::env::var_os("TOTALS_IN_CORE").is_some()
}

#[derive(Clone)]
struct NextToy {
    toy: Toy,
    schema: Schema,
}

impl Chain for NextToy {
    type Block<'a> = Block<'a>;
    type State = ();

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn identity(&self) -> Identity {
        self.toy.identity()
    }

    fn genesis(&self, rows: &mut Rows) -> Result<()> {
        self.toy.genesis(rows)
    }

    fn decode<'a>(&self, raw: &'a RawBlocks, detail: Detail, blocks: &mut Vec<Block<'a>>) -> Result<()> {
        self.toy.decode(raw, detail, blocks)
    }

    fn header(&self, block: &Block<'_>) -> Header {
        self.toy.header(block)
    }

    fn apply(&self, block: &Block<'_>, state: &mut (), rows: &mut Rows) -> Result<()> {
        let block_id = rows.next_id::<BlockRow>();
        self.toy.apply(block, state, rows)?;
        if block.payments.is_empty() {
            return Ok(());
        }
        let amount = block.payments.iter().map(|(_, _, amount)| amount).sum();
        if is_in_core() {
            rows.push(CoreTotal { block_id, amount });
        } else {
            rows.push(Total { block_id, amount });
        }
        Ok(())
    }
}

#[derive(clap::Parser)]
#[command(name = "toy")]
struct SyncNextToy {
    #[command(flatten)]
    toy: SyncToy,

    #[arg(long)]
    with_totals: bool,
}

impl ChainCommand for SyncNextToy {
    type Chain = NextToy;

    fn schema(layout: &str) -> Result<Schema> {
        let mut schema = SyncToy::schema(layout)?;
        schema.tables.push(if is_in_core() { CoreTotal::table() } else { Total::table() });
        Ok(schema)
    }

    fn job(&self, sync: &SyncArgs, run: &mut Run<'_>) -> Result<Job<NextToy>> {
        let Job { chain: toy, history, nodes, .. } = self.toy.job(sync, run)?;
        let schema = Self::schema("{}")?;
        let groups = if self.with_totals { vec![CORE.name, TOTALS.name] } else { vec![CORE.name] };
        let groups: Vec<String> = groups.into_iter().map(str::to_owned).collect();
        let mut job = Job::new(NextToy { toy, schema }, history, nodes);
        job.resolve_profile = Some(Box::new(move |chain: &NextToy, _| Ok((chain.clone(), groups.clone()))));
        Ok(job)
    }
}

fn main() -> std::process::ExitCode {
    chainsink::Program::default().chain::<SyncNextToy>().run()
}
