//! The write pattern of HAF's serializer in a replay: text on a connection for each of its 13 writers, flushed
//! every 1,000 blocks into tables without indexes; then each table's indexes on a connection of its own, with
//! `account_operations` clustered; then the foreign keys, unchecked.
//!
//! The text goes once as multi-row `INSERT`s, and once by `COPY`, as HAF's releases of late 2025 send it.
//!
//! What is left out only favours it: hived, which reads the blocks and makes the text; its writers' waiting for
//! each other; the parsing of each operation by its C extension; and `body`, which it does not store.

use std::rc::Rc;
use std::thread;
use std::time::Instant;

use anyhow::Result;

use super::statements::{Script, Style};
use crate::load::{Phases, Rival};
use crate::workbench::Database;

const SPEEDUP: f64 = 2.0;

pub struct Table {
    pub name: &'static str,
    columns: &'static str,
    /// The number of the block, then the columns, from a database that chainsink has loaded.
    pub rows: &'static str,
    pub writers: usize,
    indexes: &'static [&'static str],
}

const TABLES: [Table; 8] = [
    Table {
        name: "blocks",
        columns: "num int4, hash bytea, prev bytea, created_at timestamp, producer_account_id int4,
            transaction_merkle_root bytea, extensions jsonb, witness_signature bytea, signing_key text,
            hbd_interest_rate int4, total_vesting_fund_hive numeric, total_vesting_shares numeric,
            total_reward_fund_hive numeric, virtual_supply numeric, current_supply numeric,
            current_hbd_supply numeric, dhf_interval_ledger numeric",
        rows: "num, * FROM hive.blocks_view ORDER BY 1",
        writers: 1,
        indexes: &[
            "ALTER TABLE blocks ADD PRIMARY KEY (num)",
            "CREATE INDEX ON blocks (producer_account_id)",
            "CREATE INDEX ON blocks (created_at)",
        ],
    },
    Table {
        name: "transactions",
        columns:
            "block_num int4, trx_in_block int2, trx_hash bytea, ref_block_num int4, ref_block_prefix int8,
            expiration timestamp, signature bytea",
        rows: "block_num, * FROM hive.transactions_view ORDER BY 1, 3",
        writers: 2,
        indexes: &[
            "ALTER TABLE transactions ADD PRIMARY KEY (trx_hash)",
            "CREATE INDEX ON transactions (block_num, trx_in_block)",
        ],
    },
    Table {
        name: "transactions_multisig",
        columns: "trx_hash bytea, signature bytea",
        rows: "block_num, extra.* FROM hive.transactions_multisig_view extra
            JOIN hive.transactions_view USING (trx_hash) ORDER BY 1",
        writers: 1,
        indexes: &["ALTER TABLE transactions_multisig ADD PRIMARY KEY (trx_hash, signature)"],
    },
    Table {
        name: "operations",
        columns: "id int8, trx_in_block int2, op_pos int4, body_binary bytea",
        rows: "block_num, id, trx_in_block, op_pos, body_binary FROM hive.operations_view ORDER BY 2",
        writers: 5,
        indexes: &[
            "ALTER TABLE operations ADD PRIMARY KEY (id)",
            "CREATE INDEX ON operations (((id >> 32)::int4), id)",
            "CREATE INDEX ON operations (((id >> 32)::int4), trx_in_block, ((id & 255)::int4))",
            "CREATE INDEX ON operations (((id & 255)::int4), ((id >> 32)::int4))",
        ],
    },
    Table {
        name: "accounts",
        columns: "id int4, name varchar(16), block_num int4",
        rows: "coalesce(block_num, 0), id, name, block_num FROM hafd.accounts ORDER BY 2",
        writers: 1,
        indexes: &[
            "ALTER TABLE accounts ADD PRIMARY KEY (id)",
            "ALTER TABLE accounts ADD UNIQUE (name)",
            "CREATE INDEX ON accounts (block_num)",
        ],
    },
    Table {
        name: "account_operations",
        columns: "account_id int4, transacting_account_id int4, account_op_seq_no int4, operation_id int8",
        rows: "block_num, account_id, transacting_account_id, account_op_seq_no, operation_id
            FROM hive.account_operations_view ORDER BY operation_id",
        writers: 2,
        indexes: &[
            "ALTER TABLE account_operations ADD CONSTRAINT history UNIQUE (account_id, account_op_seq_no)",
            "CLUSTER account_operations USING history",
            "CREATE INDEX ON account_operations (account_id, ((operation_id & 255)::int4))",
        ],
    },
    Table {
        name: "applied_hardforks",
        columns: "hardfork_num int2, block_num int4, hardfork_vop_id int8",
        rows: "block_num, * FROM hive.applied_hardforks_view ORDER BY 2",
        writers: 1,
        indexes: &[
            "ALTER TABLE applied_hardforks ADD PRIMARY KEY (hardfork_num)",
            "CREATE INDEX ON applied_hardforks (block_num)",
        ],
    },
    Table {
        name: "operation_types",
        columns: "id int2, name text, is_virtual bool",
        rows: "0, id, name, is_virtual FROM hafd.operation_types ORDER BY 2",
        writers: 1,
        indexes: &[],
    },
];

const FOREIGN_KEYS: &str = "
    SET search_path = hafd;
    ALTER TABLE blocks ADD FOREIGN KEY (producer_account_id) REFERENCES accounts NOT VALID;
    ALTER TABLE transactions ADD FOREIGN KEY (block_num) REFERENCES blocks NOT VALID;
    ALTER TABLE transactions_multisig ADD FOREIGN KEY (trx_hash) REFERENCES transactions NOT VALID;
    ALTER TABLE accounts ADD FOREIGN KEY (block_num) REFERENCES blocks NOT VALID;
    ALTER TABLE account_operations ADD FOREIGN KEY (account_id) REFERENCES accounts NOT VALID,
        ADD FOREIGN KEY (transacting_account_id) REFERENCES accounts NOT VALID,
        ADD FOREIGN KEY (operation_id) REFERENCES operations NOT VALID;
    ALTER TABLE applied_hardforks ADD FOREIGN KEY (block_num) REFERENCES blocks NOT VALID,
        ADD FOREIGN KEY (hardfork_vop_id) REFERENCES operations NOT VALID";

pub fn rivals(finished: &Database, runs: usize) -> Result<[Rival; 2]> {
    let scripts =
        TABLES.iter().map(|table| Script::write_all(finished, table)).collect::<Result<Vec<_>>>()?;
    let scripts: Rc<[Script]> = scripts.into_iter().flatten().collect();
    Ok([("HAF's pattern by INSERT", Style::Insert), ("HAF's pattern by COPY", Style::Copy)].map(
        |(name, style)| {
            let scripts = Rc::clone(&scripts);
            Rival {
                name,
                target: SPEEDUP,
                runs,
                replay: Box::new(move |target| replay(target, &scripts, style)),
            }
        },
    ))
}

fn replay(target: &Database, scripts: &[Script], style: Style) -> Result<Phases> {
    let scripts: Vec<&Script> = scripts.iter().filter(|script| script.style == style).collect();
    scripts.iter().try_for_each(|script| script.warm())?;
    let mut session = target.session()?;
    session.run("CREATE SCHEMA hafd")?;
    for Table { name, columns, .. } in TABLES {
        session.run(&format!("CREATE TABLE hafd.{name} ({columns})"))?;
    }

    let start = Instant::now();
    all_at_once(&scripts, |script| script.play(target))?;
    let (writing, start) = (start.elapsed().as_secs_f64(), Instant::now());
    all_at_once(&TABLES, |table| {
        let (indexes, name) = (table.indexes.join(";"), table.name);
        target.session()?.run(&format!("SET search_path = hafd; {indexes}; ANALYZE {name}"))
    })?;
    session.run(FOREIGN_KEYS)?;
    Ok(vec![("writing", writing), ("indexes and clustering", start.elapsed().as_secs_f64())])
}

fn all_at_once<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let workers: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })
}
