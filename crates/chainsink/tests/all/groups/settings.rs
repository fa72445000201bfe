//! Flags, variables and the settings file.

use std::fs;

use chainsink_testkit::command::{Invocation, Outcome};
use serde_json::json;

use super::profiles::Flags;
use crate::support::assert_says;
use crate::support::cardano::Scene;
use crate::support::cardano::sample::up_to;
use crate::support::chainsink;

#[test]
fn a_file_serves_every_command_and_gives_way_to_variables_and_flags() {
    let scene = Scene::new();
    let (db, folder) = (scene.files(up_to(40)), scene.chainsink.home().join("etc"));
    fs::create_dir(&folder).unwrap();
    let settings = format!(
        "database = {:?}\nnode_config = {:?}\nnode-db = \"../{}\"\npreset = \"dapp\"\nwith = [\"pool\", \"cbor\"]
         metadata_keys = [721, 674]\nstop_at_height = 10\nonce = true",
        scene.database.url(),
        scene.config,
        db.file_name().unwrap().display(),
    );
    fs::write(folder.join("chainsink.toml"), settings).unwrap();
    let command = |words| scene.chainsink.command(["--settings", "etc/chainsink.toml"]).flags(words);
    let sync = command("sync cardano --stop-at-height 30").env("CHAINSINK_STOP_AT_HEIGHT", "20");
    sync.env("CHAINSINK_PRESET", "minimal").succeeds();

    let status: serde_json::Value =
        serde_json::from_str(&command("status --json").succeeds().stdout).unwrap();
    assert_eq!(status["height"], 30);
    assert_eq!(status["groups"], json!(["cbor", "core", "pool"]));
    assert_eq!(status["layout"]["metadata_keys"], json!([674, 721]));
}

#[test]
fn a_mistake_in_the_file_is_named() {
    let scene = Scene::new();
    let with = |text: &str| {
        fs::write(scene.chainsink.home().join("my.toml"), text).unwrap();
        scene.load(up_to(3), "").env("CHAINSINK_SETTINGS", "my.toml")
    };
    with("presett = \"spo\"").is_refused("the key presett", "did you mean preset?");
    with("once = \"yes\"").is_refused("once in my.toml", "true or false");
    with("[memory]\nsize = 1").is_refused("memory in my.toml", "--memory");
    let said =
        with("jobs = 2\ndatabase = postgresql://me:secret@host").is_refused("line 2", "preset =").stderr;
    assert!(!said.contains("secret"), "{said}");
    assert_says(&with("preset = \"minimall\"").run().stderr, "similar value exists: 'minimal'");
    scene.load(up_to(3), "--settings absent.toml").is_refused("cannot read absent.toml", "--settings");
}

#[test]
fn a_bad_value_in_the_file_is_blamed_on_the_file_and_its_key() {
    let scene = Scene::new();
    let said_of = |text: &str| {
        fs::write(scene.chainsink.home().join("my.toml"), text).unwrap();
        let outcome = scene.chainsink.command(["sync", "cardano", "--settings", "my.toml"]).run();
        assert!(!outcome.status.success());
        outcome.stderr
    };
    for (key, value) in
        [("preset", "'minimall'"), ("jobs", "0"), ("memory", "'lots'"), ("with", "['cbor', 'pol']")]
    {
        let said = said_of(&format!("{key} = {value}"));
        assert_says(&said, &format!("{key} in my.toml"));
        assert!(!said.contains(&format!("--{key}")), "{said}");
    }
    // These are found wrong only once they are used, or put together.
    for (text, key) in [
        ("node_config = 'absent.json'\nnode_db = 'db'", "node_config"),
        ("node_config = 'absent.json'\nmemory = '1MB'", "memory"),
        ("node_config = 'absent.json'\npprof = true", "pprof"),
        ("database = 'cardano'", "database"),
    ] {
        assert_says(&said_of(text), &format!("{key} in my.toml"));
    }
}

#[test]
fn rebuild_takes_from_the_file_only_what_is_for_its_group() {
    let scene = Scene::new();
    let file = scene.chainsink.home().join("my.toml");
    fs::write(&file, "preset = 'dapp'\nwith = ['pool', 'governance']\nmetadata_keys = [721, 674]").unwrap();
    scene.load(up_to(40), "--settings my.toml").succeeds();
    fs::write(&file, "preset = 'dapp'\nwith = ['pool', 'governance']\nmetadata_keys = [721]").unwrap();
    for (group, keys) in [("pool", json!([674, 721])), ("metadata", json!([721]))] {
        scene.command(&["rebuild", group, "--settings", "my.toml"]).succeeds();
        assert_eq!(scene.status()["layout"]["metadata_keys"], keys);
    }
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let scene = Scene::new();
    fs::write(scene.chainsink.home().join("my.toml"), "stop_at_height = 2").unwrap();
    let mut sync = scene.load(up_to(3), "--settings my.toml");
    for name in
        ["STOP_AT_HEIGHT", "PRESET", "MEMORY", "PARQUET", "LISTEN", "ONCE", "PEER", "NETWORK", "LOG_FORMAT"]
    {
        sync = sync.env(&format!("CHAINSINK_{name}"), "");
    }
    sync.succeeds();
    assert_eq!(scene.status()["height"], 2);
    let status =
        scene.chainsink.command(["status"]).env("CHAINSINK_DATABASE", "").env("CHAINSINK_SETTINGS", "");
    status.is_refused("nothing has been synced", "chainsink sync");
}

#[test]
fn a_password_in_the_wrong_place_is_not_echoed() {
    const URL: &str = "postgresql://me:hun,ter@db.invalid/chain";
    let chainsink = chainsink();
    let is_discreet = |invocation: Invocation| {
        let Outcome { status, stdout, stderr } = invocation.run();
        assert!(!status.success() && stderr.contains("may hold a password"), "{stderr}");
        assert!(!(stdout + &stderr).contains("hun"), "{stderr}");
    };
    let sync = || chainsink.command(["sync", "cardano", "--node-config", "absent.json"]);
    for value in [URL, "me:hunter@db.invalid:5432", "host=db.invalid password=hunter"] {
        for command in [&[][..], &["status"], &["sql"], &["drop"]] {
            is_discreet(chainsink.command(command).arg(value));
        }
        is_discreet(chainsink.command(["status", "--network", value]));
    }
    for key in ["jobs", "memory", "with", "peer", "node-db", "listen", "genesis-url", "parquet"] {
        is_discreet(sync().arg(format!("--{key}={URL}")));
        is_discreet(sync().env(&format!("CHAINSINK_{}", key.replace('-', "_").to_uppercase()), URL));
        fs::write(chainsink.home().join("my.toml"), format!("{key} = '{URL}'")).unwrap();
        is_discreet(sync().option("--settings", "my.toml"));
    }
    is_discreet(sync().option("--settings", URL));
    let help = sync().arg("--help").env("CHAINSINK_GENESIS_URL", "https://me:hunter@host.invalid").succeeds();
    assert!(!help.stdout.contains("hunter"));
}
