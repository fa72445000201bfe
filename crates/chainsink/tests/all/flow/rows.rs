//! The sealed tables against what the generator put on the chain.

use chainsink_testkit::command::assert_same;
use chainsink_testkit::flow::wire::Encoding;
use chainsink_testkit::flow::{Chain, DEPOSITED, Era, Fork, Spec};
use hex::encode;

use super::support::{Scene, lines};

fn assert_blocks_and_payloads(scene: &Scene) {
    let (chain, heights) = (&scene.chain, scene.chain.root()..=scene.chain.sealed());
    let blocks: Vec<_> = heights.clone().map(|height| chain.block(height)).collect();
    let results = heights.map(|height| {
        format!(
            "{height}|{}|{}",
            encode(chain.block_id(height)),
            encode(chain.result_id(height, Fork::Winner))
        )
    });
    let sql = "SELECT height, encode(block_hash, 'hex'), encode(hash, 'hex') FROM sealed_result ORDER BY id";
    assert_eq!(scene.query(sql), lines(results));
    let receipts = blocks.iter().flat_map(|block| {
        let receipts = block.receipts.iter();
        receipts.map(|it| format!("{}|{}|{}", block.height, encode(&it.result_id), encode(&it.executor_id)))
    });
    let sql = "SELECT height, encode(result_hash, 'hex'), encode(executor, 'hex') FROM receipt ORDER BY id";
    assert_eq!(scene.query(sql), lines(receipts));
    let seals = blocks.iter().flat_map(|block| block.seals.iter().map(|seal| encode(&seal.result_id)));
    assert_eq!(scene.query("SELECT encode(result_hash, 'hex') FROM seal ORDER BY id"), lines(seals));
}

fn assert_transactions(scene: &Scene) {
    let (chain, mut expected) = (&scene.chain, Vec::new());
    for height in chain.root() + 1..=chain.sealed() {
        let outcomes = chain.outcomes(height, Fork::Winner, Encoding::Ccf);
        for (index, ((id, tx), outcome)) in chain.transactions(height).iter().zip(outcomes).enumerate() {
            let collection = Some(outcome.collection_id).filter(|id| *id != [0; 32]).map(encode);
            let error = outcome.error.map(|text| encode(text.replace('\0', "\u{fffd}")));
            let events = outcome.events.iter().map(|event| format!("{}:{}", event.event_index, event.kind));
            let fields = [
                format!("{height}|{index}|{}|{}", encode(id), collection.unwrap_or_default()),
                format!("{}|{}|{:0>16}", encode(&tx.script), tx.arguments.len(), encode(&tx.payer)),
                format!("{}|{}", error.unwrap_or("fine".to_owned()), outcome.computation),
                tx.authorizers.iter().map(encode).collect::<Vec<_>>().join(","),
                (tx.payload_signatures.len() + tx.envelope_signatures.len()).to_string(),
                events.collect::<Vec<_>>().join(","),
            ];
            expected.push(fields.join("|"));
        }
    }
    let found = scene.query(
        "SELECT tx.height, tx.index, encode(tx.hash, 'hex'), encode(c.hash, 'hex'),
             encode(convert_to(script, 'UTF8'), 'hex'), jsonb_array_length(arguments), encode(payer, 'hex'),
             CASE WHEN failed THEN encode(convert_to(error_message, 'UTF8'), 'hex') ELSE 'fine' END, computation_used,
             (SELECT string_agg(encode(address, 'hex'), ',' ORDER BY id) FROM tx_account
              WHERE tx_id = tx.id AND role = 'authorizer'),
             (SELECT count(*) FROM tx_signature WHERE tx_id = tx.id),
             (SELECT string_agg(index || ':' || type, ',' ORDER BY id) FROM tx_event WHERE tx_id = tx.id)
         FROM tx LEFT JOIN collection c ON c.id = collection_id ORDER BY tx.id",
    );
    assert_eq!(found.lines().count(), expected.len());
    found.lines().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
}

fn assert_payloads(scene: &Scene) {
    let totals = scene.chain.totals();
    assert!(totals.failed > 0 && totals.deposited > 0);
    let sql = format!(
        "SELECT round(sum((payload ->> 'amount')::numeric) * 1e8) FROM tx_event WHERE type = '{DEPOSITED}'"
    );
    assert_eq!(scene.query(&sql), totals.deposited.to_string());
    assert_eq!(scene.query("SELECT count(*) FROM tx_event WHERE payload ? '$undecoded'"), "0");
    // Every address in a payload's text, and no other, leads to its event.
    let strays = "WITH named AS (
                      SELECT DISTINCT id, decode(found[1], 'hex') FROM tx_event,
                          regexp_matches(payload::text, '\"0x([0-9a-f]{16})\"', 'g') AS found
                  ), indexed AS (SELECT event_id, address FROM event_account WHERE role = 'payload')
                  SELECT (SELECT count(*) > 0 FROM named), count(*)
                  FROM ((TABLE named EXCEPT ALL TABLE indexed) UNION ALL (TABLE indexed EXCEPT ALL TABLE named)) AS odd";
    assert_eq!(scene.query(strays), "t|0");
    let of_token =
        "SELECT count(*) FROM event_account WHERE role = 'contract' AND address = '\\x0ae53cb6e3f42a79'";
    let by_type = totals.events_by_type.iter().filter(|(kind, _)| kind.starts_with("A.0ae53cb6e3f42a79."));
    assert_eq!(scene.query(of_token), by_type.map(|(_, count)| count).sum::<u64>().to_string());
}

#[test]
fn the_rows_are_the_sealed_chain_in_either_encoding_and_from_either_api() {
    for era in [Era::Current, Era::Old] {
        let scene = Scene::of(&Chain::new(Spec { era, ..Spec::new(1) }).grown(100));
        let said = scene.once().succeeds().stderr;
        assert!(said.contains("starting at the node's root, block 1000"), "{said}");
        assert_blocks_and_payloads(&scene);
        assert_transactions(&scene);
        assert_payloads(&scene);
        assert_eq!(scene.node.calls("GetTransactionsByBlockID"), 0);

        let other = Scene::of(&scene.chain);
        other.node.set(|node| node.lacks_execution_data = true);
        other.once().args(["--forest-blocks", "2", "--requests", "3"]).succeeds();
        assert_same(&other.digests(), &scene.digests());
    }
}
