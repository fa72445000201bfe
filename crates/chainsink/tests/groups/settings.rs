//! Flags, variables and the settings file.

use std::fs;

use serde_json::json;

use crate::profiles::Flags;
use crate::support::assert_says;
use crate::support::sample::up_to;
use crate::support::scene::Scene;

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
