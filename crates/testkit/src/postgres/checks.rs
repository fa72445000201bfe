//! Has PostgreSQL's own tools judge a database's files.

use std::process::Command;

use chainsink_server::PrivateServer;

use super::psql;

/// Prints a line for each relation whose visibility map claims too much.
const VISIBILITY: &str = "
    SELECT format('the visibility map of %s is wrong', oid::regclass) FROM pg_class
    WHERE relkind IN ('r', 't') AND oid >= 16384 AND relpersistence = 'p'
        AND EXISTS (SELECT FROM checks.pg_check_frozen(oid) UNION ALL SELECT FROM checks.pg_check_visible(oid));";

/// `amcheck` does not know SP-GiST. So each key is looked up, and must lead to the rows that a scan of the table finds.
/// A scan of the whole index must find no more than those.
const SP_GIST: &str = r"
    SELECT format($$
        SET enable_seqscan = on; SET enable_indexscan = off; SET enable_bitmapscan = off;
        CREATE TEMP TABLE keys AS SELECT %2$I AS key, array_agg(ctid ORDER BY ctid) AS rows FROM %1$s GROUP BY 1;
        SET enable_seqscan = off; SET enable_indexscan = on;
        CREATE TEMP TABLE faults AS
            SELECT key FROM keys WHERE rows <> array(SELECT ctid FROM %1$s WHERE %2$I = keys.key ORDER BY 1)
            UNION ALL SELECT 'all' WHERE (SELECT count(*) FROM %1$s WHERE %2$I ~>=~ '')
                <> (SELECT coalesce(sum(cardinality(rows)), 0) FROM keys);
        $$, indrelid::regclass, attname),
        format($$SELECT 'the index %s gives wrong rows for ' || left(key, 100) FROM faults LIMIT 3$$, indexrelid::regclass),
        'DROP TABLE keys, faults'
    FROM pg_index JOIN pg_class ON oid = indexrelid JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
    WHERE relam = (SELECT oid FROM pg_am WHERE amname = 'spgist') \gexec";

/// Panics if a table, a visibility map or an index is damaged, or if they disagree.
#[track_caller]
pub fn assert_sound(server: &PrivateServer, database: &str) {
    let install = "SET client_min_messages = warning; CREATE SCHEMA IF NOT EXISTS checks;
        CREATE EXTENSION IF NOT EXISTS amcheck SCHEMA checks; CREATE EXTENSION IF NOT EXISTS pg_visibility SCHEMA checks;";
    let faults = psql(server, database, &[install, VISIBILITY, SP_GIST].concat()).expect("the checks run");
    assert_eq!(faults, "");

    let mut amcheck = Command::new(server.installation().program("pg_amcheck"));
    amcheck.args(["--heapallindexed", "--parent-check", "--rootdescend", "--no-strict-names"]);
    amcheck.args([
        "--exclude-schema=pg_catalog",
        "--exclude-schema=information_schema",
        &server.url(database),
    ]);
    assert_succeeds(&mut amcheck);
}

/// Stops the server, of which this must be the last handle, and panics if a page's checksum is wrong.
#[track_caller]
pub fn stop_and_check_checksums(server: PrivateServer) {
    assert_eq!(server.query("postgres", "SHOW data_checksums").expect("the setting"), "on");
    let mut checksums = Command::new(server.installation().program("pg_checksums"));
    checksums.arg("--check").arg(server.cluster_dir());
    drop(server);
    assert_succeeds(&mut checksums);
}

#[track_caller]
fn assert_succeeds(command: &mut Command) {
    let output = command.output().expect("the program runs");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}:\n{said}");
}
