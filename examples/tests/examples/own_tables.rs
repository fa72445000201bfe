//! The examples, held to what SQL makes of chainsink's own tables.

use std::path::PathBuf;
use std::sync::LazyLock;

use chainsink_testkit::cardano::{Block, Chain, ChainSpec, MAGIC, Network};
use chainsink_testkit::command::{Chainsink, Invocation, Outcome, assert_same, digests};
use chainsink_testkit::node::MockNode;
use chainsink_testkit::postgres::TestDatabase;

const TOKENS: &str = env!("CARGO_BIN_EXE_token-metadata");
const CONTRACTS: &str = env!("CARGO_BIN_EXE_contract-activity");
const FORK_DEPTH: usize = 20;

const TOKEN_ROWS: &str = "SELECT ident, tx_id, name, image, json FROM token_metadata ORDER BY id";
const EXPECTED_TOKEN_ROWS: &str = "
    SELECT ident, tx_id, about ->> 'name', about ->> 'image', about
    FROM ma_tx_mint m JOIN multi_asset a ON a.id = ident JOIN tx_metadata USING (tx_id),
        jsonb_extract_path(json, encode(policy, 'hex'), encode(name, 'escape')) AS about
    WHERE key = 721 AND quantity > 0 AND about IS NOT NULL ORDER BY m.id";
const CONTRACT_ROWS: &str = "
    SELECT tx_hash, index, script, lovelace, tx_id
    FROM contract_lock l LEFT JOIN contract_unlock ON lock_id = l.id ORDER BY l.id";
const EXPECTED_CONTRACT_ROWS: &str = "
    SELECT hash, index, payment_cred, value, consumed_by_tx_id
    FROM tx_out o JOIN tx ON tx.id = tx_id WHERE address_has_script ORDER BY o.id";

fn generator() -> Chain {
    Chain::new(&ChainSpec::new(11, 1_500))
}

/// The generator's chain, and then so many full blocks on one of its forks.
fn branch(number: u64, length: usize) -> Vec<Block> {
    let mut chain = generator();
    let mut blocks: Vec<_> = chain.by_ref().collect();
    let mut fork = chain.fork(number);
    blocks.extend((0..length).map(|_| fork.grow(20)));
    blocks
}

static BLOCKS: LazyLock<Vec<Block>> = LazyLock::new(|| branch(1, FORK_DEPTH));
static RIVAL: LazyLock<Vec<Block>> = LazyLock::new(|| branch(2, FORK_DEPTH + 1));

struct Program(Chainsink, PathBuf);

impl Program {
    fn new(path: &str) -> Self {
        let program = Chainsink::new(path);
        let network = Network { deepest_fork: Some(FORK_DEPTH as u64), ..generator().network().clone() };
        let config = network.write_config(program.home()).unwrap();
        Self(program, config)
    }

    fn command(&self, args: &[&str], database: &TestDatabase) -> Invocation {
        self.0.command(args).database(database)
    }

    fn sync(&self, blocks: &[Block], database: &TestDatabase, args: &[&str]) -> Outcome {
        let node = MockNode::new(MAGIC, blocks);
        let sync = self.command(&["sync", "cardano", "--once"], database).args(args);
        sync.arg("--node-config").arg(&self.1).arg("--socket-path").arg(node.socket_path()).run()
    }
}

#[track_caller]
fn assert_agree(database: &TestDatabase, rows: &str, expected: &str) {
    let expected = database.query(expected);
    assert!(expected.lines().count() > 10, "{expected}");
    assert_eq!(database.query(rows), expected);
}

#[test]
fn own_tables_follow_a_fork() {
    for (path, rows, expected) in
        [(TOKENS, TOKEN_ROWS, EXPECTED_TOKEN_ROWS), (CONTRACTS, CONTRACT_ROWS, EXPECTED_CONTRACT_ROWS)]
    {
        let (program, database) = (Program::new(path), TestDatabase::new());
        program.sync(&BLOCKS, &database, &[]).success();
        assert_agree(&database, rows, expected);
        let abandoned = database.query(rows);

        let log = program.sync(&RIVAL, &database, &[]).success().stderr;
        assert!(log.contains(&format!("rolled back {FORK_DEPTH} blocks")), "{log}");
        assert_agree(&database, rows, expected);
        assert!(!database.query(rows).starts_with(&abandoned), "the fork undid none of the rows");
        program.command(&["verify"], &database).succeeds();
    }
}

#[test]
fn own_tables_are_added_to_a_synced_database_and_dropped_again() {
    let (tokens, contracts, database) = (Program::new(TOKENS), Program::new(CONTRACTS), TestDatabase::new());
    let earlier = &BLOCKS[..BLOCKS.len() - FORK_DEPTH];
    contracts.sync(earlier, &database, &[]).success();

    // A program that does not fill a table must not move on without it.
    tokens.sync(&BLOCKS, &database, &[]).refusal("has the table contract_lock", "chainsink drop contracts");
    tokens
        .command(&["rollback", "--to-height", "5"], &database)
        .is_refused("contract_lock", "drop contracts");
    tokens.command(&["drop", "contracts"], &database).succeeds();

    let log = tokens.sync(&BLOCKS, &database, &[]).success().stderr;
    assert!(log.contains("back-filled tokens"), "{log}");
    let straight = TestDatabase::new();
    tokens.sync(&RIVAL, &straight, &[]).success();
    tokens.sync(&RIVAL, &database, &[]).success();
    assert_same(&digests(&database), &digests(&straight));
    let verified = |database| tokens.command(&["verify"], database).succeeds().stdout;
    assert_eq!(verified(&database), verified(&straight));
    assert!(tokens.command(&["status"], &database).succeeds().stdout.contains("token_metadata"));

    tokens.sync(earlier, &database, &["--resync-from-genesis"]).success();
    assert_agree(&database, TOKEN_ROWS, EXPECTED_TOKEN_ROWS);
}

#[test]
fn the_function_sees_whole_blocks_whatever_the_profile() {
    let (tokens, slim, full) = (Program::new(TOKENS), TestDatabase::new(), TestDatabase::new());
    tokens
        .sync(&BLOCKS, &slim, &["--preset", "minimal"])
        .refusal("tokens needs multi_asset", "--with multi_asset");
    tokens.sync(&BLOCKS, &slim, &["--preset", "minimal", "--with", "multi_asset,utxo"]).success();
    tokens.sync(&BLOCKS, &full, &["--preset", "dapp"]).success();
    assert_eq!(slim.query("SELECT count(*) FROM tx_metadata"), "0");
    assert_eq!(slim.query(TOKEN_ROWS), full.query(EXPECTED_TOKEN_ROWS));
}

#[test]
fn own_tables_go_to_parquet_too_and_keep_their_keys_between_runs() {
    let (contracts, database) = (Program::new(CONTRACTS), TestDatabase::new());
    contracts.sync(&BLOCKS, &database, &[]).success();
    for blocks in [&BLOCKS[..BLOCKS.len() - FORK_DEPTH], &BLOCKS] {
        let node = MockNode::new(MAGIC, blocks);
        let sync =
            contracts.0.command(["sync", "cardano", "--once", "--parquet", "files", "--finality", "0"]);
        sync.arg("--node-config").arg(&contracts.1).arg("--socket-path").arg(node.socket_path()).succeeds();
    }
    let status = contracts.0.command(["status", "--json", "--parquet", "files"]).succeeds().stdout;
    let status: serde_json::Value = serde_json::from_str(&status).unwrap();
    for table in ["contract_lock", "contract_unlock"] {
        let rows = database.query(&format!("SELECT count(*) FROM {table}"));
        assert_eq!(status["tables"][table]["rows"].to_string(), rows);
    }
}
