//! Off-chain metadata, which strangers write.

use anyhow::anyhow;
use chainsink_cardano::off_chain::document::{pool, vote};
use serde_json::{Value, json};

use crate::support::fuzz;

#[test]
fn of_pools() {
    let sound =
        json!({"name": "N", "description": "D", "ticker": "TICK", "homepage": "H", "extended": [1.5]});
    fuzz("pool-documents", 500, vec![sound.to_string().into()], |bytes, _| {
        pool::read(bytes).map(drop).map_err(|cause| anyhow!(cause))
    });
}

#[test]
fn of_votes() {
    let reference = json!({"@type": "Other", "label": "L", "uri": "u",
        "referenceHash": {"hashDigest": "cc", "hashAlgorithm": "blake2b-256"}});
    let witness = json!({"witnessAlgorithm": "ed25519", "publicKey": "aa", "signature": "bb"});
    let sound = json!({
        "@context": {"@language": "fr"}, "hashAlgorithm": "blake2b-256", "authors": [{"name": "A", "witness": witness}],
        "body": {
            "title": {"@value": "T"}, "abstract": "A", "motivation": "M", "rationale": "R", "comment": "C",
            "givenName": "G", "doNotList": false, "image": {"contentUrl": "data:image/png;base64,AAAA", "sha256": "dd"},
            "references": [reference], "externalUpdates": [{"title": "B", "uri": "u"}],
        },
    });
    fuzz("vote-documents", 300, vec![sound.to_string().into()], |bytes, _| {
        let votes = ["gov_action", "drep", "vote"].map(|role| vote::read(bytes, role));
        // Whatever came, what is stored is JSON.
        votes.iter().for_each(|vote| _ = serde_json::from_str::<Value>(&vote.json).unwrap());
        votes.into_iter().try_for_each(|vote| match vote.is_valid {
            Some(true) => Ok(()),
            _ => Err(anyhow!("{:?}", vote.warning)),
        })
    });
}
