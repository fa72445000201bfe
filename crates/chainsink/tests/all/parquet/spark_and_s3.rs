//! A real S3 server and a Spark cluster. docs/parquet.md says how to run these.

use std::time::Duration;

use chainsink_testkit::bitcoin::{Chain, Flavour};
use chainsink_testkit::command::Running;
use serde_json::Value;

use super::support::cardano::node;
use super::support::seaweed::{KEY, SECRET, Seaweed};
use super::support::{Lake, database_of};
use crate::support::cardano::sample::{BLOCKS, K, up_to};

#[test]
#[ignore = "needs SeaweedFS, pyspark and boto3"]
fn cardano_in_a_bucket_survives_a_kill_and_a_takeover_and_spark_reads_it() {
    let (lake, s3, node) = (Lake::new(), Seaweed::start(), node(up_to(300)));
    let status = || s3.fill(lake.command(&["status", "--json"]));
    let await_height = |running: &mut Running, height: u64| {
        running.wait_until("the blocks are published", |_| {
            std::thread::sleep(Duration::from_millis(200));
            serde_json::from_str::<Value>(&status().run().stdout)
                .is_ok_and(|status| status["height"] == height)
        })
    };
    let follow = || {
        s3.fill(lake.cardano_node(&node))
            .args(["--publish-minutes=0", "--partition-blocks=400", "-v"])
            .spawn()
    };
    let mut killed = follow();
    await_height(&mut killed, 300 - K);
    let mut said = killed.kill().stderr;

    node.switch_to(up_to(450));
    let mut overtaken = follow();
    await_height(&mut overtaken, 450 - K);
    said += &s3.fill(lake.cardano_files(&BLOCKS)).succeeds().stderr;
    node.switch_to(up_to(500));
    said += &overtaken.wait().refusal("another chainsink", "one at a time").stderr;

    let refused =
        status().env("AWS_SECRET_ACCESS_KEY", "not-the-secret").env("AWS_SESSION_TOKEN", "some-token");
    said += &refused.is_refused("40", "AWS_SECRET_ACCESS_KEY").stderr;
    assert!(
        [KEY, SECRET, "not-the-secret", "some-token"].iter().all(|secret| !said.contains(secret)),
        "{said}"
    );

    s3.download(&lake.folder);
    let database = database_of(lake.cardano_files(&BLOCKS));
    assert_eq!(lake.assert_equals(&database), lake.assert_equals_in("spark", &database));
}

#[test]
#[ignore = "needs SeaweedFS, pyspark and boto3"]
fn bitcoin_is_uploaded_in_parts_and_spark_reads_it() {
    let (lake, s3, mut chain) = (Lake::new(), Seaweed::start(), Chain::new(1, Flavour::Btc, 120, 12));
    chain.push(|generator| generator.grow_with_ballast(600, 20_000));
    let sync = || lake.bitcoin_files(Flavour::Btc, &chain.blocks);
    s3.fill(sync()).args(["--finality=0", "--partition-blocks=50"]).succeeds();
    s3.download(&lake.folder);
    assert!(lake.files().values().any(|bytes| bytes.len() > 10 << 20), "no file needs three parts");
    lake.assert_equals_in("spark", &database_of(sync()));
}

#[test]
#[ignore = "needs SeaweedFS and boto3"]
fn a_file_that_is_missing_from_a_bucket_is_an_error() {
    let (lake, s3) = (Lake::new(), Seaweed::start());
    let sync = |height| {
        s3.fill(lake.cardano_files(up_to(height))).args(["--preset=minimal", "--partition-blocks=20"])
    };
    let status = || s3.fill(lake.command(&["status"]));
    sync(30).succeeds();
    sync(50).succeeds();
    status().succeeds();
    s3.download(&lake.folder);
    let (file, _) = lake.files().pop_last().unwrap();
    let path = file.strip_prefix(&lake.folder).unwrap().to_str().unwrap();
    s3.delete(path);
    status().is_refused(&format!("{path} is missing"), "restore");
    sync(60).is_refused(&format!("{path} is missing"), "restore");
}
