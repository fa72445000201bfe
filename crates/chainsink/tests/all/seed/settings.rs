//! Flags as Go spells them, and Teranode's settings.

use std::fs;

use chainsink_testkit::postgres::{TcpServer, TestDatabase};

use super::support::{Export, edit, expected, own_schemas};

const AEROSPIKE: &str = "aerospike://user:secret@store.invalid:3000/utxo?set=utxo";

#[test]
fn flags_may_be_spelt_as_in_go_or_as_ours() {
    let export = Export::small();
    let hash = export.files.hash;
    for flags in [
        format!("-inputDir=. -hash={hash} -skipHeaders=false -skipUTXOs=0 -force=T -skipChecksum"),
        format!("--inputDir . --hash {hash} --skipUTXOs --skipUTXOs=false --skipChecksum=true"),
        format!(
            "--skip-checksum --input-dir . --hash {hash} --force --skip-headers=false --skip-utxos=false"
        ),
    ] {
        let database = TestDatabase::new();
        let said = export
            .chainsink
            .command(["seed"])
            .args(flags.split(' '))
            .option("-database", database.url())
            .succeeds();
        assert!(said.stderr.contains("-skipChecksum"), "{flags}");
        export.assert_seeded(&database);
    }
    export.chainsink.command(["seed", "-inputDir", "."]).is_refused("-hash", "chainsink seed -inputDir");
}

#[test]
fn the_files_give_two_databases_by_context_and_variable() {
    let (export, blockchain, utxos) = (Export::small(), TestDatabase::new(), TestDatabase::new());
    let with_variable = blockchain.url().replace(blockchain.name(), "${name}");
    let settings = format!(
        "# Stores
         DATADIR = ./elsewhere
         DATADIR.operator = ./data   # the nearest context wins
         name = ${{prefix}}{}
         prefix =
         blockchain_store = sqlite:///blockchain
         blockchain_store.operator = \"{with_variable}\"
         blockchain_store.operator.testnet = sqlite:///testnet
         utxostore.operator.regtest = {AEROSPIKE}
         blockstore = file://${{DATADIR}}/blockstore?localTTLStore=file&localTTLStorePath=${{DATADIR}}/a | ${{DATADIR}}/b
         network = mainnet
         network.operator.regtest = regtest
         workerCount = 500
         channelSize.operator = 1000
         channelSize.operator.regtest = 2000",
        blockchain.name()
    );
    fs::write(export.path("settings.conf"), settings).unwrap();
    fs::write(export.path("settings_test.conf"), "utxostore.operator.regtest = null:///").unwrap();
    let separator = if utxos.url().contains('?') { '&' } else { '?' };
    let local = format!("utxostore.operator.regtest={}{separator}expiration=5m&logging=true", utxos.url());
    fs::write(export.path("settings_local.conf"), local).unwrap();

    let said = export.seed().env("SETTINGS_CONTEXT", "operator.regtest.node1").succeeds().stderr;
    expected::assert_blocks(&export, &blockchain);
    expected::assert_state(&export, &blockchain);
    expected::assert_utxos(&export, &utxos);
    assert_eq!(
        blockchain.query("SELECT to_regclass('outputs')") + &utxos.query("SELECT to_regclass('blocks')"),
        ""
    );
    assert_eq!(own_schemas(&blockchain) + &own_schemas(&utxos), "");
    assert!(export.path("data/blockstore/lastProcessed.dat").exists());
    assert_eq!(
        ["workerCount", "channelSize", "utxoBatchSize"].map(|name| said.matches(name).count()),
        [1, 1, 0]
    );
}

#[test]
fn settings_files_may_come_from_windows() {
    let export = Export::small();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let text = "\u{feff}skipStore.dev\t=\ttrue \r\n\r\n# caf\u{e9}\r\n";
    for content in [text.into(), utf16(text), b"# caf\xe9\r\nskipStore=1".to_vec()] {
        fs::write(export.path("settings_local.conf"), content).unwrap();
        assert!(export.seed().succeeds().stderr.contains("nothing was written"));
    }
}

#[test]
fn the_environment_comes_before_the_env_file_and_that_before_the_settings() {
    let (export, database) = (Export::small(), TestDatabase::new());
    fs::write(export.path("settings.conf"), "blockchain_store = sqlite:///a\nutxostore = null:///").unwrap();
    let variables = format!("export blockchain_store='{}'\nutxostore='{AEROSPIKE}'\n", database.url());
    fs::write(export.path(".env"), variables).unwrap();
    export.seed().is_refused("aerospike", "utxostore");
    export.seed().env("utxostore", "${blockchain_store}").succeeds();
    export.assert_seeded(&database);
}

#[test]
fn a_store_that_is_not_postgresql_is_refused_by_name_only_if_it_is_needed() {
    let (export, database) = (Export::small(), TestDatabase::new());
    let seed = || export.seed().env("blockchain_store", database.url()).env("utxostore", AEROSPIKE);
    assert!(
        !seed()
            .is_refused("utxostore names a store of the kind aerospike", "teranode-cli seeder")
            .stderr
            .contains("secret")
    );
    seed()
        .env("blockchain_store", "sqlite:///b")
        .is_refused("blockchain_store names a store of the kind sqlite", "postgres://");
    seed().env("blockstore", "s3://bucket.invalid").arg("-skipUTXOs").succeeds();
    seed()
        .env("blockstore", "s3://bucket.invalid")
        .env("utxostore", database.url())
        .is_refused("blockstore is s3", "file://");
}

#[test]
fn the_database_flag_cannot_lead_away_from_the_stores_that_teranode_reads() {
    let (export, database, other) = (Export::small(), TestDatabase::new(), TestDatabase::new());
    for setting in ["utxostore", "blockchain_store"] {
        let seed = |url: &str| export.seed_into(&database).arg("-force").env(setting, url);
        seed(AEROSPIKE).is_refused("aerospike", "teranode-cli seeder");
        seed("sqlite:///store").is_refused("sqlite", "teranode-cli seeder");
        seed(&other.url()).is_refused(&format!("Teranode reads database {}", other.name()), "--database");
    }
    fs::write(export.path("settings.conf"), format!("utxostore.operator = {AEROSPIKE}")).unwrap();
    export.seed_into(&database).is_refused("not set in the context dev", "SETTINGS_CONTEXT");
    export.assert_left_nothing(&database);
    export.assert_left_nothing(&other);

    export.seed_into(&database).env("utxostore", database.url()).succeeds();
    export.assert_seeded(&database);
}

#[test]
fn what_teranode_ignores_in_an_address_cannot_choose_the_database() {
    let (export, server) = (Export::small(), TcpServer::start());
    let port = server.port();
    let seed = |url: String| export.seed().env("blockchain_store", &url).env("utxostore", &url);
    let whole = format!("postgres://teranode:secret@127.0.0.1:{port}/teranode");
    seed(format!("{whole}?dbname=other")).is_refused("parameter dbname", "HOST:PORT/DATABASE");
    seed(format!("{whole}?options=-csearch_path%3Dother")).is_refused("parameter options", "HOST:PORT");
    seed(whole.clone()).env("PGOPTIONS", "-c search_path=other").is_refused("PGOPTIONS", "ALTER ROLE");
    seed(format!("postgres://teranode:secret@127.0.0.1:{port}"))
        .env("PGDATABASE", "other")
        .is_refused("names no database", "HOST:PORT/DATABASE");
    seed(whole.replace(&format!(":{port}"), "")).env("PGPORT", port.to_string()).is_refused("PGPORT", "PORT");
}

#[test]
fn it_never_falls_back_to_the_private_server() {
    let export = Export::small();
    export.seed().is_refused("blockchain_store is not set", "--database");
    assert_eq!(fs::read_dir(export.chainsink.data_dir()).unwrap().count(), 0);
}

#[test]
fn settings_that_cannot_be_resolved_are_refused() {
    let export = Export::small();
    for (name, value, cause) in [
        ("blockchain_store", "${missing}", "${missing} is not set"),
        ("blockchain_store", "${blockchain_store}", "defined by itself"),
        ("blockchain_store", "*EHE*abcdef", "encrypted"),
        (
            "blockchain_store",
            "postgres://user:secret/more@store.invalid/name",
            "the setting blockchain_store",
        ),
        ("skipStore", "maybe", "skipStore"),
    ] {
        assert!(!export.seed().env(name, value).is_refused(cause, " ").stderr.contains("secret"));
    }
}

#[test]
fn an_ordinary_owner_can_seed_and_its_password_is_never_shown() {
    let (export, server) = (Export::small(), TcpServer::start());
    server
        .admin("CREATE ROLE teranode LOGIN PASSWORD 'right-secret'; CREATE DATABASE teranode OWNER teranode");
    let seed = |password: &str| {
        let url = format!("postgres://teranode:{password}@127.0.0.1:{}/teranode?seeder=true", server.port());
        export.seed().arg("--verbose").env("blockchain_store", &url).env("utxostore", &url)
    };
    assert!(
        !seed("wrong-secret")
            .is_refused("cannot open blockchain_store", "password")
            .stderr
            .contains("secret")
    );
    assert!(!seed("right-secret").succeeds().stderr.contains("secret"));
}

#[test]
fn skip_store_decodes_and_writes_nothing() {
    let (export, database) = (Export::small(), TestDatabase::new());
    let seed = || export.seed_into(&database).env("skipStore", "true");
    assert!(seed().succeeds().stderr.contains(&format!("read {} transactions", export.records.len())));
    export.assert_left_nothing(&database);
    edit(&export.files.set, |set| set[80] ^= 1);
    seed().is_refused("checksum mismatch", "again");
}
