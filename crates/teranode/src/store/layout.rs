//! What turns loaded rows into Teranode's tables, with its columns, defaults and names.
//!
//! A column that is the same in every row is added with that value as its default, which writes no row.

pub struct StoreLayout {
    /// The SQL schema in which the tables grow.
    pub staging: &'static str,
    /// The tables, each with a column that shows it to be Teranode's. The others refer to the first.
    pub tables: &'static [(&'static str, &'static str)],
    /// The steps of a round run at once.
    pub rounds: &'static [&'static [FinishStep]],
}

pub struct FinishStep {
    pub name: &'static str,
    /// The table that it reads, and about how many passes over it the work is worth.
    pub cost: (&'static str, u64),
    pub sql: &'static str,
    pub on_repeat: OnRepeat,
}

/// What to do if a unique index meets a key twice.
#[derive(Clone, Copy)]
pub enum OnRepeat {
    Refuse,
    /// Run this, and try again.
    Mend(&'static str),
}

const fn step(name: &'static str, cost: (&'static str, u64), sql: &'static str) -> FinishStep {
    FinishStep { name, cost, sql, on_repeat: OnRepeat::Refuse }
}

pub const STATE_TABLE: &str = "state (
    key varchar(32) PRIMARY KEY, data bytea NOT NULL,
    inserted_at timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP, updated_at timestamptz)";

/// As after Teranode's seeder, the indexes for browsing blocks are left to Teranode's first start.
pub static BLOCKS: StoreLayout = StoreLayout {
    staging: "chainsink_seed_blocks",
    tables: &[("blocks", "chain_work")],
    rounds: &[
        &[step("columns", ("blocks", 0), BLOCK_COLUMNS)],
        &[
            step("ux_blocks_hash", ("blocks", 2), "CREATE UNIQUE INDEX ux_blocks_hash ON blocks (hash)"),
            step("blocks_pkey", ("blocks", 1), "CREATE UNIQUE INDEX blocks_pkey ON blocks (id)"),
        ],
        &[step("constraints", ("blocks", 2), BLOCK_CONSTRAINTS)],
    ],
};

const BLOCK_COLUMNS: &str = r"
    CREATE SEQUENCE blocks_id_seq OWNED BY blocks.id;
    CREATE SEQUENCE blocks_parent_id_seq OWNED BY blocks.parent_id;
    ALTER TABLE blocks
        ADD subtree_count bigint NOT NULL DEFAULT 0, ADD subtrees bytea NOT NULL DEFAULT E'\\x00',
        ADD invalid boolean NOT NULL DEFAULT false, ADD mined_set boolean NOT NULL DEFAULT true,
        ADD subtrees_set boolean NOT NULL DEFAULT true, ADD on_main_chain boolean NOT NULL DEFAULT true,
        ADD inserted_at timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP, ADD processed_at timestamptz,
        ADD persisted_at timestamptz DEFAULT CURRENT_TIMESTAMP, ADD coinbase_bump bytea;
    ALTER TABLE blocks
        ALTER id SET DEFAULT nextval('blocks_id_seq'),
        ALTER parent_id SET DEFAULT nextval('blocks_parent_id_seq'),
        ALTER subtree_count DROP DEFAULT, ALTER subtrees DROP DEFAULT, ALTER persisted_at DROP DEFAULT,
        ALTER mined_set SET DEFAULT false, ALTER subtrees_set SET DEFAULT false,
        ALTER on_main_chain SET DEFAULT false, ALTER median_time_past SET DEFAULT 0";

const BLOCK_CONSTRAINTS: &str = "
    ANALYZE blocks;
    ALTER TABLE blocks ADD PRIMARY KEY USING INDEX blocks_pkey;
    ALTER TABLE blocks ADD CONSTRAINT blocks_parent_id_fkey FOREIGN KEY (parent_id) REFERENCES blocks (id);
    SELECT setval('blocks_id_seq', max(id) + 1, false) FROM blocks";

pub static UTXOS: StoreLayout = StoreLayout {
    staging: "chainsink_seed_utxos",
    tables: &[
        ("transactions", "size_in_bytes"),
        ("outputs", "utxo_hash"),
        ("inputs", "previous_transaction_hash"),
        ("block_ids", "subtree_idx"),
        ("conflicting_children", "child_transaction_id"),
    ],
    rounds: &[
        &[step("columns", ("transactions", 0), UTXO_COLUMNS)],
        UTXO_INDEXES,
        &[step("constraints", ("transactions", 0), UTXO_CONSTRAINTS)],
        &[
            step(
                "outputs_fkey",
                ("outputs", 2),
                "ANALYZE outputs; ALTER TABLE outputs VALIDATE CONSTRAINT outputs_transaction_id_fkey",
            ),
            step(
                "block_ids_fkey",
                ("block_ids", 4),
                "ANALYZE block_ids; ALTER TABLE block_ids VALIDATE CONSTRAINT block_ids_transaction_id_fkey",
            ),
            step(
                "inputs_fkey",
                ("inputs", 2),
                "ANALYZE inputs; ALTER TABLE inputs VALIDATE CONSTRAINT inputs_transaction_id_fkey",
            ),
            step("statistics", ("transactions", 0), "ANALYZE transactions"),
        ],
    ],
};

const UTXO_COLUMNS: &str = "
    CREATE SEQUENCE transactions_id_seq OWNED BY transactions.id;
    ALTER TABLE transactions
        ADD version bigint NOT NULL DEFAULT 0, ADD lock_time bigint NOT NULL DEFAULT 0,
        ADD fee bigint NOT NULL DEFAULT 0, ADD size_in_bytes bigint NOT NULL DEFAULT 0,
        ADD frozen boolean NOT NULL DEFAULT false, ADD conflicting boolean NOT NULL DEFAULT false,
        ADD locked boolean NOT NULL DEFAULT false, ADD unmined_since bigint, ADD preserve_until bigint,
        ADD inserted_at timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP, ADD conflict_owner bytea;
    ALTER TABLE transactions
        ALTER id SET DEFAULT nextval('transactions_id_seq'), ALTER coinbase SET DEFAULT false,
        ALTER version DROP DEFAULT, ALTER lock_time DROP DEFAULT,
        ALTER fee DROP DEFAULT, ALTER size_in_bytes DROP DEFAULT;
    INSERT INTO transactions (id, hash, coinbase, delete_at_height, version, lock_time, fee, size_in_bytes)
        SELECT id, hash, true, delete_at_height, version, lock_time, fee, size_in_bytes FROM recovered_coinbases;
    ALTER TABLE outputs ADD spending_data bytea, ADD frozen boolean DEFAULT false, ADD spendablein integer;
    ALTER TABLE inputs
        ADD idx bigint NOT NULL DEFAULT 0, ADD previous_tx_satoshis bigint NOT NULL DEFAULT 0,
        ADD previous_tx_script bytea;
    ALTER TABLE inputs ALTER idx DROP DEFAULT, ALTER previous_tx_satoshis DROP DEFAULT;
    ALTER TABLE block_ids ADD block_id bigint NOT NULL DEFAULT 0, ADD subtree_idx bigint NOT NULL DEFAULT 0;
    ALTER TABLE block_ids ALTER block_id DROP DEFAULT, ALTER subtree_idx DROP DEFAULT";

const UTXO_INDEXES: &[FinishStep] = &[
    FinishStep {
        on_repeat: OnRepeat::Mend(KEEP_FIRST_OF_A_TXID),
        ..step("hash", ("transactions", 8), "CREATE UNIQUE INDEX ux_transactions_hash ON transactions (hash)")
    },
    step("outputs_pkey", ("outputs", 3), "CREATE UNIQUE INDEX outputs_pkey ON outputs (transaction_id, idx)"),
    step(
        "unspent",
        ("outputs", 3),
        "CREATE INDEX px_outputs_unspent_by_parent ON outputs (transaction_id) WHERE spending_data IS NULL",
    ),
    step(
        "transactions_pkey",
        ("transactions", 3),
        "CREATE UNIQUE INDEX transactions_pkey ON transactions (id)",
    ),
    step(
        "block_ids_pkey",
        ("block_ids", 5),
        "CREATE UNIQUE INDEX block_ids_pkey ON block_ids (transaction_id, block_id)",
    ),
    step("inputs_pkey", ("inputs", 3), "CREATE UNIQUE INDEX inputs_pkey ON inputs (transaction_id, idx)"),
    step(
        "unmined_since",
        ("transactions", 1),
        "CREATE INDEX px_unmined_since_transactions ON transactions (unmined_since) WHERE unmined_since IS NOT NULL",
    ),
    step(
        "delete_at_height",
        ("transactions", 1),
        "CREATE INDEX ux_transactions_delete_at_height ON transactions (delete_at_height)
         WHERE delete_at_height IS NOT NULL",
    ),
];

/// Mainnet has two coinbases that were each mined twice.
///
/// The tables have no primary keys yet, and under a publication nothing can be deleted without a replica identity.
const KEEP_FIRST_OF_A_TXID: &str = "
    CREATE TABLE repeats AS
        SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY hash ORDER BY id) AS nth FROM transactions) AS t
        WHERE nth > 1;
    ANALYZE repeats;
    ALTER TABLE outputs REPLICA IDENTITY FULL; ALTER TABLE inputs REPLICA IDENTITY FULL;
    ALTER TABLE block_ids REPLICA IDENTITY FULL; ALTER TABLE transactions REPLICA IDENTITY FULL;
    DELETE FROM outputs WHERE transaction_id IN (TABLE repeats);
    DELETE FROM inputs WHERE transaction_id IN (TABLE repeats);
    DELETE FROM block_ids WHERE transaction_id IN (TABLE repeats);
    DELETE FROM transactions WHERE id IN (TABLE repeats);
    DROP TABLE repeats";

/// Adding a foreign key locks both tables, so they are validated apart, where they can be at once.
const UTXO_CONSTRAINTS: &str = "
    ALTER TABLE transactions ADD PRIMARY KEY USING INDEX transactions_pkey;
    ALTER TABLE outputs ADD PRIMARY KEY USING INDEX outputs_pkey, ADD CONSTRAINT outputs_transaction_id_fkey
        FOREIGN KEY (transaction_id) REFERENCES transactions (id) ON DELETE CASCADE NOT VALID;
    ALTER TABLE inputs ADD PRIMARY KEY USING INDEX inputs_pkey, ADD CONSTRAINT inputs_transaction_id_fkey
        FOREIGN KEY (transaction_id) REFERENCES transactions (id) ON DELETE CASCADE NOT VALID;
    ALTER TABLE block_ids ADD PRIMARY KEY USING INDEX block_ids_pkey, ADD CONSTRAINT block_ids_transaction_id_fkey
        FOREIGN KEY (transaction_id) REFERENCES transactions (id) ON DELETE CASCADE NOT VALID;
    CREATE TABLE conflicting_children (
        transaction_id bigint NOT NULL REFERENCES transactions (id) ON DELETE CASCADE,
        child_transaction_id bigint NOT NULL, PRIMARY KEY (transaction_id, child_transaction_id));
    SELECT setval('transactions_id_seq', coalesce(max(id), 0) + 1, false) FROM transactions";
