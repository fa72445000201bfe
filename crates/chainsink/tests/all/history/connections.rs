//! Someone else's server: the ways to name it, and what a user who only owns a database can do.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use chainsink_testkit::command::{Invocation, Outcome, assert_same, digests_on};
use chainsink_testkit::postgres::{TcpServer, TestDatabase};

use super::support::forge::{PAYMENTS, PAYMENTS_DIGESTS};
use super::support::sample::SAMPLE;

const PASSWORD: &str = "s3same:@/#% é";
const IN_A_URL: &str = "s3same%3A%40%2F%23%25%20%C3%A9";

/// A server with a role that has no rights but over its database `chain`.
fn server_with_owner(role: &str) -> TcpServer {
    let server = TcpServer::start();
    server.admin(&format!(
        "CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; CREATE DATABASE chain OWNER {role}"
    ));
    server
}

fn url(server: &TcpServer, role: &str, database: &str) -> String {
    format!("postgresql://{role}:{IN_A_URL}@127.0.0.1:{}/{database}", server.port())
}

#[track_caller]
fn run_discreetly(invocation: Invocation) -> Outcome {
    let outcome = invocation.arg("--verbose").run();
    assert!(!format!("{outcome:?}").contains("s3same"), "the password shows: {outcome:?}");
    outcome
}

#[test]
fn a_url_variables_pgpass_and_tls_all_reach_the_database() {
    let (server, node) = (server_with_owner("ada"), PAYMENTS.node());
    let (port, ca_file) = (server.port().to_string(), server.ca_file());
    let mut stop = 0;
    let mut loads_more = |sync: Invocation| {
        stop += 5;
        run_discreetly(sync.option("--stop-at-height", stop)).success();
        assert_eq!(digests_on(server.server(), "chain")["block"].0, stop + 3);
    };
    let by_variables = || {
        node.sync()
            .option("--database", "postgresql://")
            .env("PGHOST", "127.0.0.1")
            .env("PGPORT", &port)
            .env("PGUSER", "ada")
            .env("PGDATABASE", "chain")
    };
    let without_password = format!("postgresql://ada@127.0.0.1:{port}/chain");
    let verified = format!("postgres://ada:{IN_A_URL}@localhost:{port}/chain?sslmode=verify-full");

    loads_more(node.sync().option("--database", url(&server, "ada", "chain")));
    loads_more(node.sync().env("CHAINSINK_DATABASE", url(&server, "ada", "chain")));
    loads_more(by_variables().env("PGPASSWORD", PASSWORD));
    loads_more(node.sync().option("--database", format!("{without_password}?password={IN_A_URL}")));
    loads_more(node.sync().option("--database", format!("{verified}&sslrootcert={}", ca_file.display())));
    loads_more(node.sync().option("--database", &verified).env("PGSSLROOTCERT", &ca_file));

    let pgpass = node.chainsink.home().join(".pgpass");
    let escaped = PASSWORD.replace(':', "\\:");
    fs::write(&pgpass, format!("# A comment\nbroken s3same\n127.0.0.1:{port}:*:ada:{escaped}\n")).unwrap();
    fs::set_permissions(&pgpass, fs::Permissions::from_mode(0o600)).unwrap();
    loads_more(node.sync().option("--database", &without_password));
    run_discreetly(by_variables()).success();

    assert_same(&digests_on(server.server(), "chain"), &PAYMENTS_DIGESTS);
    assert!(!node.chainsink.data_dir().join("postgres").exists(), "no private server was made");
}

#[test]
fn a_failed_login_says_why_and_never_shows_the_password() {
    let (server, node) = (server_with_owner("ada"), PAYMENTS.node());
    let (right, ca_file) = (url(&server, "ada", "chain"), server.ca_file());
    for (url, cause) in [
        (right.replace(IN_A_URL, "s3same-wrong"), "password authentication failed"),
        (right.replace(IN_A_URL, "s3same/bare"), "URL"),
        (right.replace("postgresql:", "mysql:"), "URL"),
        // The certificate is for localhost.
        (format!("{right}?sslmode=verify-full&sslrootcert={}", ca_file.display()), "certificate"),
        // Its authority is not among the system's.
        (format!("{}?sslmode=verify-full", right.replace("127.0.0.1", "localhost")), "certificate"),
    ] {
        run_discreetly(node.sync().option("--database", url)).refusal(cause, "");
    }
    run_discreetly(node.chainsink.command(["sync", "--help"]).env("CHAINSINK_DATABASE", &right)).success();
    assert!(digests_on(server.server(), "chain").is_empty());
    let query =
        node.chainsink.command(["sql", "SELECT 'I am ' || current_user"]).option("--database", &right);
    assert!(run_discreetly(query).success().stdout.contains("I am ada"));
}

#[test]
fn an_owner_named_chainsink_with_two_connections_gets_the_tables_in_public() {
    let (server, node) = (server_with_owner("chainsink"), PAYMENTS.node());
    server
        .admin("ALTER ROLE chainsink CONNECTION LIMIT 2; ALTER ROLE chainsink SET statement_timeout = '10s'");
    let url = url(&server, "chainsink", "chain");
    node.sync().option("--database", &url).option("--connections", 2).succeeds();
    assert_same(&digests_on(server.server(), "chain"), &PAYMENTS_DIGESTS);
    // This role's default search path has our own schema before `public`.
    let query = node.chainsink.command(["sql", "SELECT 'found ' || count(start_time) FROM meta"]);
    assert!(query.option("--database", &url).succeeds().stdout.contains("found 1"));
}

#[test]
fn a_missing_database_is_created_only_if_the_user_may() {
    let (server, node) = (server_with_owner("ada"), PAYMENTS.node());
    let sync = || run_discreetly(node.sync().option("--database", url(&server, "ada", "New-Chain")));
    sync().refusal("does not exist", r#"CREATE DATABASE "New-Chain" OWNER "ada""#);
    server.admin("ALTER ROLE ada CREATEDB");
    sync().success();
    assert_same(&digests_on(server.server(), "New-Chain"), &PAYMENTS_DIGESTS);

    server.admin("CREATE DATABASE others");
    run_discreetly(node.sync().option("--database", url(&server, "ada", "others")))
        .refusal("permission", "owner");
}

#[test]
fn slow_settings_and_disk_space_are_named_once() {
    let (node, database) = (SAMPLE.node(), TestDatabase::new());
    database.query(&format!("ALTER DATABASE {} SET maintenance_work_mem = '16MB'", database.name()));
    let mentions = || {
        let said = node.sync_into(&database).succeeds().stderr;
        ["maintenance_work_mem is 16MB", "of disk"].map(|advice| said.matches(advice).count())
    };
    assert_eq!(mentions(), [1, 1]);
    assert_eq!(mentions(), [0, 0], "a finished database needs no advice");
}
