//! An older database is brought up to date in place.

use chainsink_cardano::config::Genesis;
use chainsink_cardano::{Cardano, tables};
use chainsink_engine::schema::{Migrations, Schema};
use chainsink_engine::{Chain, Stop, describe};
use chainsink_postgres::{Database, Settings, Target};
use chainsink_testkit::command::digests;
use chainsink_testkit::postgres::TestDatabase;

use super::support::forge::{PAYMENTS, PAYMENTS_DIGESTS};

const RENAME: &str = "ALTER TABLE tx RENAME paid TO fee";
const VERSION: &str = "SELECT schema_version FROM chainsink.state";

/// Opens the database as a later release with these migrations would.
fn open_with(later: &[&'static str], database: &TestDatabase) -> Result<(), String> {
    let identity = Cardano::new(Genesis::read(&PAYMENTS.node().config).unwrap()).identity();
    let settings = Settings { target: &Target::from_url(&database.url()).unwrap(), connections: 1 };
    let released = tables::schema().migrations;
    let migrations = Migrations { steps: [released.steps, later].concat().leak(), ..released };
    let schema = Schema { migrations, ..tables::schema() };
    Database::open(&settings, &schema, identity, &Stop::new()).map(drop).map_err(|error| describe(&error))
}

#[test]
fn a_migration_is_all_or_nothing_runs_once_and_keeps_what_users_built() {
    let database = PAYMENTS.node().load();
    // The older release had another name for a column, and its user built on that.
    database.query(
        "ALTER TABLE tx RENAME fee TO paid;
         CREATE INDEX my_index ON tx (paid); CREATE VIEW my_view AS SELECT sum(paid) AS fees FROM tx",
    );
    let version: u32 = database.query(VERSION).parse().unwrap();
    let fees = database.query("SELECT fees FROM my_view");

    let failure = open_with(&[RENAME, "SELECT 1 / 0"], &database).unwrap_err();
    assert!(failure.contains("cannot migrate"), "{failure}");
    assert_eq!(database.query(VERSION), version.to_string());
    assert_eq!(database.query("SELECT sum(paid) FROM tx"), fees);

    for _ in 0..2 {
        open_with(&[RENAME], &database).unwrap();
        assert_eq!(database.query(VERSION), (version + 1).to_string());
    }
    assert_eq!(digests(&database), *PAYMENTS_DIGESTS);
    assert_eq!(database.query("SELECT fees FROM my_view"), fees);
    assert_eq!(
        database.query("SELECT indrelid::regclass FROM pg_index WHERE indexrelid = 'my_index'::regclass"),
        "tx"
    );
    assert!(open_with(&[], &database).unwrap_err().contains("newer release"));
}
