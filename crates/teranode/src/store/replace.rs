//! Publishing by renaming, where Teranode's tables are absent or empty.

use anyhow::Result;
use chainsink_postgres::{Connection, HAS_DEPENDENTS, args};
use itertools::Itertools;

use super::layout::StoreLayout;

/// Whether one of the tables `$2` in the schema `$1` is in a publication.
const IS_PUBLISHED: &str = "
    SELECT EXISTS (SELECT FROM pg_publication_tables WHERE quote_ident(schemaname) = $1 AND tablename = ANY ($2))";

/// Statements that undo what only served the load, in the schema `$1`.
const RESET_OPTIONS: &str = "
    SELECT format('ALTER TABLE %s RESET (autovacuum_enabled)', oid::regclass) FROM pg_class
    WHERE relnamespace = $1::regnamespace AND relkind = 'r' AND reloptions IS NOT NULL
    UNION ALL
    SELECT format('ALTER TABLE %s REPLICA IDENTITY DEFAULT', oid::regclass) FROM pg_class
    WHERE relnamespace = $1::regnamespace AND relkind = 'r' AND relreplident <> 'd'
    UNION ALL
    SELECT format('ALTER TABLE %s ALTER %I SET STATISTICS -1', attrelid::regclass, attname)
    FROM pg_attribute JOIN pg_class ON oid = attrelid
    WHERE relnamespace = $1::regnamespace AND relkind = 'r' AND attnum > 0 AND attstattarget = 0";

/// Statements that give the tables and sequences in `$1` the owners and grants of those they replace in `$2`.
const KEEP_RIGHTS: &str = "
    WITH replaced AS (
        SELECT old.* FROM pg_class AS new JOIN pg_class AS old USING (relname, relkind)
        WHERE new.relnamespace = $1::regnamespace AND old.relnamespace = $2::regnamespace
          AND (relname = ANY ($3) OR relkind = 'S'))
    SELECT sql FROM (
        SELECT 1, format('GRANT %s ON %s.%I TO %s', privilege_type, $2, relname,
                         CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM replaced, aclexplode(relacl) WHERE grantee <> relowner
        UNION ALL
        SELECT 2, format('ALTER TABLE %s.%I OWNER TO %s', $2, relname, relowner::regrole)
        FROM replaced WHERE relkind = 'r'
    ) AS statements (turn, sql) ORDER BY turn";

/// `false`, with nothing changed, if the `existing` tables must stay. `home` is quoted.
pub fn run(connection: &mut Connection, layout: &StoreLayout, home: &str, existing: &[&str]) -> Result<bool> {
    let names = layout.tables.iter().map(|(name, _)| *name).collect_vec();
    let rights = statements(connection.all(KEEP_RIGHTS, args![layout.staging, home, &names])?);
    if !existing.is_empty() {
        // A subscriber is sent the rows that are inserted, and nothing of a table that is swapped in.
        if connection.one::<(bool,)>(IS_PUBLISHED, args![home, existing])?.0 {
            return Ok(false);
        }
        let tables = existing.iter().map(|name| format!("{home}.{name}")).collect_vec();
        let any_row = tables.iter().map(|table| format!("EXISTS (TABLE {table})")).join(" OR ");
        // The lock keeps a row from arriving between the look and the drop.
        connection.run(&format!("LOCK {} IN EXCLUSIVE MODE; SAVEPOINT kept", tables.join(", ")))?;
        if connection.one::<(bool,)>(&format!("SELECT {any_row}"), args![])?.0 {
            return Ok(false);
        }
        // Without CASCADE, a view on one of them or a table that inherits from one makes this fail.
        if connection.run_expecting(&format!("DROP TABLE {}", tables.join(", ")), HAS_DEPENDENTS)?.is_some() {
            return connection.run("ROLLBACK TO kept").map(|_| false);
        }
    }
    let resets = statements(connection.all(RESET_OPTIONS, args![layout.staging])?);
    let moves = names.iter().map(|name| format!("ALTER TABLE {name} SET SCHEMA {home};")).join(" ");
    connection.run(&format!("{resets} {moves} {rights}")).map(|_| true)
}

fn statements(rows: Vec<(String,)>) -> String {
    rows.into_iter().map(|(sql,)| sql + ";").join(" ")
}
