//! Typical queries on our database, against the same rows with cardano-db-sync's indexes.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::chain::Chain;
use super::contents::Contents;
use super::recipe::Recipe;
use super::session::Session;
use super::sync::Input;
use super::workbench::Workbench;
use super::{median, print_table, verdict};

const KEYS: usize = 25;
const ROUNDS: usize = 4;
/// Two runs of one plan differ by about this much.
const NOISE: f64 = 1.1;

/// `query` has `$key` wherever a value of `key`, from a row of `table`, goes.
struct Lookup {
    name: &'static str,
    table: &'static str,
    key: &'static str,
    query: &'static str,
}

const ADDRESS: Lookup = Lookup {
    name: "address's unspent outputs",
    table: "tx_out",
    key: "quote_literal(address)",
    query: "SELECT tx_id, index, value FROM tx_out WHERE address = $key AND consumed_by_tx_id IS NULL",
};

const LOOKUPS: [Lookup; 9] = [
    Lookup {
        name: "transaction with inputs and outputs",
        table: "tx",
        key: "quote_literal(hash)",
        query: "SELECT 'in', o.address, o.value FROM tx JOIN tx_in i ON i.tx_in_id = tx.id
                JOIN tx_out o ON o.tx_id = i.tx_out_id AND o.index = i.tx_out_index WHERE tx.hash = $key
                UNION ALL
                SELECT 'out', o.address, o.value FROM tx JOIN tx_out o ON o.tx_id = tx.id WHERE tx.hash = $key",
    },
    Lookup {
        name: "block by hash",
        table: "block",
        key: "quote_literal(hash)",
        query: "SELECT b.*, tx.hash FROM block b LEFT JOIN tx ON tx.block_id = b.id WHERE b.hash = $key",
    },
    Lookup {
        name: "block by number",
        table: "block",
        key: "block_no",
        query: "SELECT b.*, tx.hash FROM block b LEFT JOIN tx ON tx.block_id = b.id WHERE b.block_no = $key",
    },
    ADDRESS,
    Lookup {
        name: "asset with its mints",
        table: "multi_asset",
        key: "format('(%L, %L)', policy, name)",
        query: "SELECT m.tx_id, m.quantity FROM multi_asset a JOIN ma_tx_mint m ON m.ident = a.id
                WHERE (a.policy, a.name) = $key",
    },
    Lookup {
        name: "asset with its holders",
        table: "multi_asset",
        key: "format('(%L, %L)', policy, name)",
        query: "SELECT o.address, sum(m.quantity) FROM multi_asset a JOIN ma_tx_out m ON m.ident = a.id
                JOIN tx_out o ON o.id = m.tx_out_id
                WHERE (a.policy, a.name) = $key AND o.consumed_by_tx_id IS NULL GROUP BY o.address",
    },
    Lookup {
        name: "stake account by view",
        table: "stake_address",
        key: "quote_literal(view)",
        query: "SELECT * FROM stake_address WHERE view = $key",
    },
    Lookup {
        name: "stake account's delegations",
        table: "stake_address",
        key: "quote_literal(view)",
        query: "SELECT p.view, d.active_epoch_no FROM stake_address s JOIN delegation d ON d.addr_id = s.id
                JOIN pool_hash p ON p.id = d.pool_hash_id WHERE s.view = $key",
    },
    Lookup {
        name: "stake account's outputs",
        table: "stake_address",
        key: "quote_literal(view)",
        query: "SELECT o.tx_id, o.index, o.value FROM stake_address s JOIN tx_out o ON o.stake_address_id = s.id
                WHERE s.view = $key AND o.consumed_by_tx_id IS NULL",
    },
];

pub fn report(bench: &Workbench, chain: &Chain) -> Result<()> {
    eprintln!("{}: loading for look-ups", chain.label);
    let ours = bench.new_database("chainsink")?;
    chain.load(&ours, None)?;
    let contents = Contents::of(&ours, chain.checksum())?;
    let classic = bench.new_database("recipe")?;
    Recipe::of(&ours, &contents)?.replay(&classic)?;
    contents.expect_in(&classic)?;

    let mut sessions = [ours.session()?, classic.session()?];
    for session in &mut sessions {
        // Or autovacuum would reach one of them first, in the middle of the timing.
        session.run("VACUUM")?;
    }
    let mut rows = vec![["", "chainsink", "classic's indexes", "ratio"].map(String::from).to_vec()];
    for lookup in &LOOKUPS {
        bench.check_interrupt()?;
        let queries = lookup.queries(&mut sessions[0])?;
        if queries.is_empty() {
            rows.push([lookup.name, "-", "-", "none in this chain"].map(String::from).to_vec());
            continue;
        }
        let [ours, classic] = median_milliseconds(&mut sessions, &queries)?;
        let ratio = format!("{:.2}x, {}", ours / classic, verdict(ours <= classic * NOISE));
        rows.push(vec![lookup.name.to_owned(), format!("{ours:.3} ms"), format!("{classic:.3} ms"), ratio]);
    }
    let title = format!("Look-ups: {}; median over up to {KEYS} keys; {NOISE}x counts as equal", chain.label);
    print_table(&title, rows);
    report_address_plans(&mut sessions[0])
}

impl Lookup {
    /// The query for each of some keys, spread over the table and the same on every run.
    fn queries(&self, session: &mut Session) -> Result<Vec<String>> {
        let Self { table, key, query, .. } = self;
        let keys = session.column(&format!(
            "SELECT {key} FROM (SELECT * FROM {table} WHERE {key} IS NOT NULL
             ORDER BY hashint8(id) LIMIT {KEYS}) AS sample"
        ))?;
        Ok(keys.iter().map(|key| query.replace("$key", key)).collect())
    }
}

fn median_milliseconds(sessions: &mut [Session; 2], queries: &[String]) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for query in queries {
        // Comparing the answers also warms both caches.
        let mut answers = [sessions[0].rows(query)?, sessions[1].rows(query)?];
        answers.iter_mut().for_each(|rows| rows.sort());
        ensure!(answers[0] == answers[1], "the two databases answer `{query}` differently");
        for round in 0..ROUNDS {
            for side in [round % 2, 1 - round % 2] {
                let start = Instant::now();
                sessions[side].run(query)?;
                times[side].push(start.elapsed().as_secs_f64() * 1e3);
            }
        }
    }
    Ok(times.map(median))
}

fn report_address_plans(ours: &mut Session) -> Result<()> {
    let queries = ADDRESS.queries(ours)?;
    let mut indexed = 0;
    for query in &queries {
        let plan = ours.column(&format!("EXPLAIN {query}"))?;
        indexed += usize::from(plan.iter().any(|step| step.contains("idx_tx_out_address")));
    }
    let count = queries.len();
    println!("\n{indexed} of {count} address look-ups use the address index, {}", verdict(indexed == count));
    Ok(())
}
