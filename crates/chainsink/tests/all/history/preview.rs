//! The real preview chain, against an independent loader's rows and against published figures.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use chainsink_testkit::dolos::Dolos;
use chainsink_testkit::outside::{cardano_data, named_by, say, shared};
use chainsink_testkit::postgres::TestDatabase;

use super::support::{blockfrost, passes, read_json};
use crate::support::chainsink;

/// Tests that overlap share one load.
fn preview(data: &Path) -> Arc<TestDatabase> {
    static LOADED: Mutex<Weak<TestDatabase>> = Mutex::new(Weak::new());
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    loaded.upgrade().unwrap_or_else(|| {
        let (database, chainsink) = (Arc::new(TestDatabase::new()), chainsink());
        let sync = chainsink.sync(&data.join("preview/config.json"), &data.join("preview/db"));
        sync.database(&database).args(["--with", "cbor"]).succeeds();
        *loaded = Arc::downgrade(&database);
        database
    })
}

#[test]
fn all_rows_are_those_of_the_independent_loader() {
    let Some((data, expected)) = cardano_data().zip(shared("cardano/expected")) else { return };
    let database = preview(&data);
    // The script passes over an empty `tx_cbor`.
    assert_eq!(database.query("SELECT count(*) FROM tx_cbor"), "21299");
    passes(&expected.join("compare"), &database);
}

#[test]
fn every_block_is_there_to_the_end_of_the_last_chunk() {
    let Some(data) = cardano_data() else { return };
    let counts = preview(&data).query(
        "SELECT count(*), max(block_no), max(slot_no), sum(tx_count) FROM block WHERE block_no IS NOT NULL;
         SELECT count(*), count(*) FILTER (WHERE NOT valid_contract) FROM tx WHERE size > 0",
    );
    assert_eq!(counts, "59315|59314|1295990|21299\n21299|19");
}

#[test]
fn fees_utxo_and_deposits_are_those_of_the_published_pots() {
    let Some(data) = cardano_data() else { return };
    let published = std::fs::read_to_string(data.join("ground-truth/preview-ada-pots.csv")).unwrap();
    let without_ledger_pots = |line: &str| {
        let fields: Vec<&str> = line.split(',').collect();
        [fields[0], fields[3], fields[4], fields[4], fields[5]].join("|")
    };
    let expected: Vec<String> = published.lines().skip(1).map(without_ledger_pots).collect();
    // Deposits come twice: from the transactions' balances, and from their certificates.
    let found = preview(&data).query(
        "CREATE TEMP TABLE dated AS
             SELECT tx.id, fee, deposit, coalesce(epoch_no, -1) AS epoch FROM tx JOIN block b ON b.id = block_id;
         CREATE TEMP TABLE outputs AS
             SELECT made.epoch AS made, spent.epoch AS spent, sum(value) AS value FROM tx_out
             JOIN dated made ON made.id = tx_id LEFT JOIN dated spent ON spent.id = consumed_by_tx_id GROUP BY 1, 2;
         CREATE TEMP TABLE paid AS SELECT epoch, certificate.deposit FROM dated JOIN (
             SELECT tx_id, deposit FROM stake_registration
             UNION ALL SELECT tx_id, -2000000 FROM stake_deregistration
             UNION ALL SELECT registered_tx_id, deposit FROM pool_update) certificate ON id = tx_id;
         SELECT n, (SELECT coalesce(sum(fee), 0) FROM dated WHERE epoch = n - 1),
             (SELECT sum(deposit) FROM dated WHERE epoch < n) - returned,
             (SELECT sum(deposit) FROM paid WHERE epoch < n) - returned,
             (SELECT sum(value) FROM outputs WHERE made < n AND (spent IS NULL OR spent >= n))
         FROM generate_series(1, 12) n,
             LATERAL (SELECT 500000000 * count(*) AS returned FROM pool_retire WHERE retiring_epoch <= n) pools
         ORDER BY n",
    );
    assert_eq!(found, expected.join("\n"));
}

#[test]
fn blockfrost_would_give_its_published_replies() {
    let Some(data) = cardano_data() else { return };
    let database = preview(&data);
    let mut fixtures = read_json(&data.join("ground-truth/preview-blockfrost.json"));
    let fixtures = fixtures.as_array_mut().unwrap();
    let is_loaded =
        |hash: &str| database.query(&format!("SELECT count(*) FROM tx WHERE hash = '\\x{hash}'")) == "1";
    for fixture in fixtures.iter_mut() {
        // A pool's first registration is in these epochs, and its later ones need not be.
        if let Some(registrations) = fixture.pointer_mut("/response/registration") {
            let mut later = registrations.as_array_mut().unwrap().split_off(1);
            later.retain(|hash| is_loaded(hash.as_str().unwrap()));
            registrations.as_array_mut().unwrap().append(&mut later);
        }
    }
    fixtures.iter().for_each(|fixture| blockfrost::check(&database, fixture));
    assert_eq!(fixtures.len(), 43);
}

#[test]
fn every_reward_is_the_one_that_dolos_computes() {
    let Some((program, data)) = named_by("CHAINSINK_DOLOS").zip(cardano_data()) else { return };
    let (config, db) = (data.join("preview/config.json"), data.join("preview/db"));
    let dolos = Dolos::new(&program, &config, &db, &std::env::temp_dir()).unwrap();
    let [_, dump] = [dolos.import(), dolos.dump_rewards()].map(|mut command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    });
    let theirs: BTreeSet<&str> = dump.lines().skip(1).collect();
    // Dolos lists no reward of zero, and dates a refund as it dates a reward: two epochs before its payment.
    let ours = preview(&data).query(
        "SELECT concat_ws(',', s.view, p.view, amount, replace(type::text, 'refund', 'pool_deposit_refund'),
             spendable_epoch - 2)
         FROM reward JOIN stake_address s ON s.id = addr_id JOIN pool_hash p ON p.id = pool_id WHERE amount > 0",
    );
    let ours: BTreeSet<&str> = ours.lines().collect();
    say(&format!(
        "{} of Dolos's {} rewards agree; we have {}",
        (&ours & &theirs).len(),
        theirs.len(),
        ours.len()
    ));
    assert!(!theirs.is_empty());
    assert_eq!((&ours - &theirs, &theirs - &ours), Default::default(), "ours alone, and Dolos's alone");
}

#[test]
fn look_ups_go_by_index() {
    let Some(data) = cardano_data() else { return };
    let database = preview(&data);
    for (table, columns) in [
        ("tx", "hash"),
        ("block", "hash"),
        ("block", "block_no"),
        ("tx_out", "address"),
        ("tx_out", "payment_cred"),
        ("tx_out", "stake_address_id"),
        ("tx_out", "tx_id"),
        ("multi_asset", "policy, name"),
        ("stake_address", "view"),
    ] {
        let wanted =
            format!("SELECT {columns} FROM {table} WHERE ({columns}) IS NOT NULL ORDER BY id LIMIT 1");
        let plan = database.query(&format!("EXPLAIN SELECT * FROM {table} t WHERE ({columns}) = ({wanted})"));
        assert!(plan.contains("Index Cond") && !plan.contains(&format!("Seq Scan on {table} t")), "{plan}");
    }
}
