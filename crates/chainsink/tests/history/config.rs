//! A node's config as people save it, and genesis files that are not the ones that it names.

use std::fs;
use std::path::Path;

use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::postgres::TestDatabase;

use crate::support::forge::{PAYMENTS, PAYMENTS_DIGESTS};
use crate::support::node::edit;
use crate::support::read_json;

#[test]
fn a_config_means_the_same_however_it_was_saved() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    let (text, json) = (fs::read_to_string(&node.config).unwrap(), read_json(&node.config));
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let plain = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let yaml = json.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {}\n", plain(value)));
    let forms: [(&str, Vec<u8>); 8] = [
        ("bom.json", format!("\u{feff}{text}").into()),
        ("crlf.json", text.replace('\n', "\r\n").into()),
        ("utf-16le.json", utf16(u16::to_le_bytes)),
        ("utf-16be.json", utf16(u16::to_be_bytes)),
        ("tabs.json", text.replace("  ", "\t").into()),
        ("minified.json", json.to_string().into()),
        ("escaped.json", text.replacen('{', r#"{"TraceOptionNodeName": "a\/b \ud83d\ude80","#, 1).into()),
        ("config.yaml", format!("# A comment\n{}", yaml.collect::<String>()).into()),
    ];
    let mut refusals = Vec::new();
    for ((name, bytes), step) in forms.into_iter().zip(1..) {
        fs::write(node.config.with_file_name(name), bytes).unwrap();
        // By relative paths, and each form loads five more blocks.
        let sync = node.chainsink.sync(Path::new(name), Path::new("db")).database(&database);
        let outcome = sync.option("--stop-at-height", 5 * step).run();
        refusals.extend((!outcome.status.success()).then_some(outcome.stderr));
    }
    assert_eq!(refusals, [""; 0]);
    assert_same(&digests(&database), &PAYMENTS_DIGESTS);
}

#[test]
fn a_genesis_file_that_is_changed_or_missing_is_named() {
    let (node, database) = (PAYMENTS.node(), TestDatabase::new());
    for name in ["byron", "shelley", "alonzo", "conway"].map(|era| format!("{era}-genesis.json")) {
        let file = node.config.with_file_name(&name);
        let original = fs::read(&file).unwrap();
        edit(&file, |bytes| _ = bytes.splice(1..1, *br#""added": 1,"#));
        node.sync_into(&database).is_refused(&format!("{name} has the hash"), "genesis files");
        fs::remove_file(&file).unwrap();
        node.sync_into(&database).is_refused(&name, "config");
        fs::write(&file, original).unwrap();
    }
    assert!(digests(&database).is_empty());
}
