//! What becomes of a document that has the right hash.

use serde_json::{Value, json};

use super::support::links::{Link, Role, chain};
use super::support::{BALLOT, NEW_YEAR, Scene, pool_document};

fn proposal() -> Value {
    json!({
        "@context": {"@language": "fr"},
        "hashAlgorithm": "blake2b-256",
        "authors": [
            {"name": "Ada", "witness": {"witnessAlgorithm": "ed25519", "publicKey": "aa", "signature": "bb"}},
        ],
        "body": {
            "title": {"@value": "Plant trees"}, "abstract": "Oaks", "motivation": "Shade", "rationale": "It's hot",
            "comment": "Soon",
            "references": [
                {"@type": "Other", "label": "Map", "uri": "u1"},
                {"@type": "GovernanceMetadata", "label": "Plan", "uri": "u2",
                 "referenceHash": {"hashDigest": "cc", "hashAlgorithm": "blake2b-256"}},
            ],
            "externalUpdates": [{"title": "Blog", "uri": "u3"}],
        },
    })
}

fn drep(image: Value) -> Vec<u8> {
    let body = json!({
        "givenName": "Grace", "paymentAddress": "addr1", "objectives": "O", "motivations": "M",
        "qualifications": "Q", "doNotList": false, "image": image,
        "references": [{"@type": "Identity", "label": "Me", "uri": "u4"}],
    });
    json!({"hashAlgorithm": "blake2b-256", "body": body}).to_string().into_bytes()
}

fn served(scene: &Scene, documents: &[(Role, &[u8])]) -> Vec<Link> {
    let link = |(number, (role, bytes)): (usize, &(Role, &[u8]))| {
        role.link(scene.web.serve(&format!("/{number}"), bytes), bytes)
    };
    documents.iter().enumerate().map(link).collect()
}

/// Columns of a table of details, after the id of their anchor.
fn details(scene: &Scene, table: &str, columns: &str) -> String {
    scene.query(&format!(
        "SELECT voting_anchor_id, {columns} FROM off_chain_vote_{table} t
         JOIN off_chain_vote_data d ON d.id = off_chain_vote_data_id ORDER BY 1, t.id"
    ))
}

#[test]
fn a_load_from_files_fills_every_table_before_it_exits() {
    let scene = Scene::new();
    let pool = br#"{"name":"N","description":"D","ticker":"TICK","homepage":"H","extended":"E"}"#;
    let links = served(
        &scene,
        &[
            (Role::Pool(1), pool),
            (Role::Proposal, proposal().to_string().as_bytes()),
            (Role::DRep, &drep(json!({"contentUrl": "u5", "sha256": "dd"}))),
            (Role::DRep, &drep(json!({"contentUrl": "data:image/png;base64,AA"}))),
            (Role::Resignation, BALLOT),
            (Role::Constitution, BALLOT),
        ],
    );
    let sync = || scene.sync_files(&chain(&links)).arg("--allow-private-offchain-urls");
    sync().args(["--with", "off_chain_pools", "--with", "off_chain_votes"]).succeeds();

    scene.assert_errors(&[]);
    assert_eq!(
        scene.query(
            "SELECT ticker_name, json, convert_from(bytes, 'UTF8'), d.hash = r.hash, d.pool_id = r.pool_id
             FROM off_chain_pool_data d JOIN pool_metadata_ref r ON r.id = pmr_id"
        ),
        format!(
            r#"TICK|{{"name": "N", "ticker": "TICK", "homepage": "H", "description": "D"}}|{}|t|t"#,
            str::from_utf8(pool).unwrap()
        )
    );
    assert_eq!(
        scene.query(
            "SELECT type, is_valid, language, comment, hash = data_hash, json = convert_from(bytes, 'UTF8')::jsonb
             FROM voting_anchor a LEFT JOIN off_chain_vote_data ON voting_anchor_id = a.id ORDER BY a.id"
        ),
        "gov_action|t|fr|Soon|t|t\ndrep|t|en-us||t|t\ndrep|t|en-us||t|t\ncommittee_dereg|t|en-us|Aye|t|t\n\
         gov_action|t|en-us|Aye|t|t\nconstitution|||||"
    );
    assert_eq!(
        details(&scene, "gov_action_data", "title, abstract, motivation, rationale"),
        "1|Plant trees|Oaks|Shade|It's hot"
    );
    assert_eq!(
        details(&scene, "author", "name, witness_algorithm, public_key, signature"),
        "1|Ada|ed25519|aa|bb"
    );
    assert_eq!(details(&scene, "external_update", "title, uri"), "1|Blog|u3");
    assert_eq!(
        details(&scene, "reference", "label, uri, hash_digest, hash_algorithm"),
        "1|Map|u1||\n1|Plan|u2|cc|blake2b-256\n2|Me|u4||\n3|Me|u4||"
    );
    assert_eq!(
        details(
            &scene,
            "drep_data",
            "given_name, payment_address, objectives, motivations, qualifications, image_url, image_hash"
        ),
        "2|Grace|addr1|O|M|Q|u5|dd\n3|Grace|addr1|O|M|Q|data:image/png;base64,AA|"
    );

    sync().succeeds();
    assert_eq!(scene.web.asked(), ["/0", "/1", "/2", "/3", "/4", "/5"]);
    scene.chainsink.command(["verify"]).database(&scene.database).succeeds();
}

#[test]
fn a_context_may_be_a_url_or_a_list_and_is_never_fetched() {
    let scene = Scene::new();
    let url = scene.web.url("/context");
    let contexts = [
        json!(url),
        json!([{"@language": "fr"}, {"@language": "de"}, url]),
        json!([{"@language": "fr"}, null]),
        json!(7),
    ];
    let documents = contexts.map(|context| {
        let mut document = proposal();
        document["@context"] = context;
        document.to_string().into_bytes()
    });
    scene.load(&served(&scene, &documents.each_ref().map(|bytes| (Role::Proposal, &bytes[..]))));
    scene.download_at(NEW_YEAR);
    assert_eq!(
        scene.query("SELECT is_valid, language FROM off_chain_vote_data ORDER BY voting_anchor_id"),
        "t|en-us\nt|de\nt|en-us\nf|"
    );
    assert_eq!(details(&scene, "gov_action_data", "title"), "1|Plant trees\n2|Plant trees\n3|Plant trees");
    assert_eq!(scene.web.asked(), ["/0", "/1", "/2", "/3"]);
}

#[test]
fn the_other_forms_that_the_cips_allow_give_the_same_rows() {
    let mut proposal = proposal();
    let author = proposal["authors"][0].take();
    proposal["authors"] = json!({"@set": [author, {"witness": {"@context": "urn:mine", "proof": "p"}}]});
    let body = &mut proposal["body"];
    body["title"] = json!({"en": "Plant trees", "fr-CA": "Plantez"});
    body["abstract"] =
        json!([{"@language": "en", "@value": "Oaks"}, {"@language": "fr", "@value": "Chênes"}]);
    body["motivation"] = json!(["Ombre"]);
    body["references"][0]["@type"] = json!("other");
    body["references"][1]["@type"] = json!(["Article", "CIP100:GovernanceMetadataReference"]);
    body["externalUpdates"] = json!([{"title": "Blog", "uri": "u3"}, {"@context": "urn:feed", "rss": "u6"}]);
    let drep = json!({"hashAlgorithm": "blake2b-256", "body": {
        "givenName": "Grace", "doNotList": "true", "references": {"@type": "Link", "uri": "u4"},
    }});
    let no_text = json!({"hashAlgorithm": "blake2b-256", "body": {"givenName": {"first": "Grace"}}});

    let scene = Scene::new();
    let [proposal, drep, no_text] = [proposal, drep, no_text].map(|json| json.to_string().into_bytes());
    scene.load(&served(&scene, &[(Role::Proposal, &proposal), (Role::DRep, &drep), (Role::DRep, &no_text)]));
    scene.download_at(NEW_YEAR);
    assert_eq!(
        scene.query(
            "SELECT is_valid, json = convert_from(bytes, 'UTF8')::jsonb FROM off_chain_vote_data ORDER BY voting_anchor_id"
        ),
        "t|t\nt|t\nf|t"
    );
    assert_eq!(details(&scene, "gov_action_data", "title, abstract, motivation"), "1|Plantez|Chênes|Ombre");
    assert_eq!(details(&scene, "author", "name"), "1|Ada");
    assert_eq!(details(&scene, "external_update", "uri"), "1|u3");
    assert_eq!(details(&scene, "reference", "label, uri"), "1|Map|u1\n1|Plan|u2\n2||u4");
    assert_eq!(details(&scene, "drep_data", "given_name"), "2|Grace");
}

#[test]
fn a_group_is_downloaded_once_it_is_added_even_before_its_links_are_loaded() {
    let scene = Scene::new();
    let links = served(&scene, &[(Role::Pool(1), &pool_document("TICK")), (Role::Resignation, BALLOT)]);
    let sync = || scene.sync_files(&chain(&links)).arg("--allow-private-offchain-urls");
    sync().args(["--without", "pool"]).succeeds();
    assert_eq!(scene.web.asked(), [""; 0]);
    sync().args(["--with", "off_chain_votes"]).succeeds();
    assert_eq!(scene.web.asked(), ["/1"]);
    sync().args(["--with", "off_chain_pools"]).succeeds();
    assert_eq!(scene.web.asked(), ["/0", "/1"]);
}

#[test]
fn the_config_of_cardano_db_sync_turns_downloads_on_and_names_the_gateway() {
    let scene = Scene::new();
    let mut links = served(&scene, &[(Role::Pool(1), &pool_document("TICK"))]);
    scene.web.serve("/ipfs/bafyballot", BALLOT);
    links.push(Role::Resignation.link("ipfs://bafyballot", BALLOT));
    let config = json!({
        "NodeConfigFile": "config.json", "PrometheusPort": 0, "ipfs_gateway": [scene.web.url("/ipfs")],
        "insert_options": {
            "offchain_pool_data": "enable", "offchain_vote_data": "enable", "remove_jsonb_from_schema": "enable",
        },
    });
    std::fs::write(scene.chainsink.home().join("db-sync.json"), config.to_string()).unwrap();
    let db_sync =
        scene.chainsink.command(["db-sync", "--config", "db-sync.json", "--allow-private-offchain-urls"]);
    db_sync.arg("--node-db").arg(scene.files(&chain(&links))).database(&scene.database).succeeds();
    let stored = "SELECT p.json::jsonb ->> 'ticker', comment, pg_typeof(v.json) = 'jsonb'::regtype
                  FROM off_chain_pool_data p, off_chain_vote_data v";
    assert_eq!(scene.query(stored), "TICK|Aye|f");
}

#[test]
fn a_pools_document_that_breaks_the_rules_is_an_error_row() {
    let scene = Scene::new();
    let documents: [&[u8]; 6] = [
        &pool_document("TOOLONG"),
        &pool_document("AB"),
        br#"{"name": "N", "ticker": "TICK"}"#,
        b"{\"name\": \"\xff\"}",
        br#"["N", "D", "TICK", "H"]"#,
        &pool_document("é\0ééé"),
    ];
    let documents: Vec<_> = (1..).map(Role::Pool).zip(documents).collect();
    scene.load(&served(&scene, &documents));
    scene.download_at(NEW_YEAR);
    scene.assert_errors(&[
        "ticker: must have at most 5 characters, but has 7",
        "ticker: must have at least 3",
        "missing field `description`",
        "JSON decode error",
        "not an object",
    ]);
    assert_eq!(scene.query("SELECT ticker_name FROM off_chain_pool_data"), "é\u{fffd}ééé");
}

#[test]
fn an_anchors_document_is_kept_whatever_it_holds_in_jsonb_or_in_text() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let mut long_title = proposal();
    long_title["body"]["title"] = "x".repeat(81).into();
    let documents: [(Role, &[u8]); 7] = [
        (Role::Resignation, b"\xff\0 not text"),
        (Role::Resignation, deep.as_bytes()),
        (Role::Resignation, br#"{"half a pair": "\ud800"}"#),
        (Role::Resignation, br#"{"a\u0000": [1e999999, 1e-999999, 1.5e3]}"#),
        (Role::Resignation, br#"{"hashAlgorithm": "", "authors": [], "body": {"comment": "'); --\u0000"}}"#),
        (Role::DRep, &drep(json!({"contentUrl": "no hash"}))),
        (Role::Proposal, &long_title.to_string().into_bytes()),
    ];
    for column_type in ["jsonb", "text"] {
        let scene = Scene::new();
        scene.load(&served(&scene, &documents));
        scene.query(&format!("ALTER TABLE off_chain_vote_data ALTER json TYPE {column_type}"));
        scene.download_at(NEW_YEAR);
        scene.assert_errors(&[]);
        let column = |sql: &str| {
            scene.query(&format!("SELECT {sql} FROM off_chain_vote_data ORDER BY voting_anchor_id"))
        };
        let bytes = documents.map(|(_, bytes)| hex::encode(bytes)).join("\n");
        assert!(column("encode(bytes, 'hex')") == bytes);
        assert_eq!(
            column("json::jsonb ? 'parse_error', is_valid, warning IS NOT NULL, comment"),
            "t||f|\nt||f|\nt||f|\nf|f|t|\nf|t|f|'); --\u{fffd}\nf|f|t|\nf|t|f|Soon"
        );
        let numbers: Value = serde_json::from_str(column("json").lines().nth(3).unwrap()).unwrap();
        let [large, small, modest] = [0, 1, 2].map(|place| &numbers["a\u{fffd}"][place]);
        assert!(large.is_string() && small.is_string() && modest == 1500, "{numbers}");
        assert!(column("warning").contains("body.image: missing field `sha256`"));
        // Too long a title for CIP-108 still leaves a CIP-100 document.
        assert_eq!(details(&scene, "gov_action_data", "title"), "");
    }
}

#[test]
fn a_document_that_the_database_refuses_is_an_error_row() {
    let scene = Scene::new();
    scene.load(&served(&scene, &[(Role::Pool(1), &pool_document("TICK"))]));
    scene.query("ALTER TABLE off_chain_pool_data ADD CHECK (ticker_name <> 'TICK')");
    scene.download_at(NEW_YEAR);
    scene.assert_errors(&["the database refused the document"]);
}
