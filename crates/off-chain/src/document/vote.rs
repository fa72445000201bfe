//! Governance metadata: CIP-100, and its forms for proposals (CIP-108) and DReps (CIP-119).

use chainsink_cardano::tables::types::AnchorType;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Text, plain};
use crate::failure::shorten;

const DEFAULT_LANGUAGE: &str = "en-us";
const REFERENCE_TYPES: [&str; 2] = ["Other", "GovernanceMetadata"];
const DREP_REFERENCE_TYPES: [&str; 4] = ["Other", "GovernanceMetadata", "Identity", "Link"];

/// A document with the right hash is stored, whatever it says.
#[derive(Default)]
pub struct Vote {
    pub json: String,
    /// `None` if it is not even JSON.
    pub is_valid: Option<bool>,
    pub warning: Option<String>,
    pub language: String,
    pub comment: Option<String>,
    /// For each table of details, its rows by column name.
    pub details: Value,
}

#[derive(Deserialize)]
struct Document<B> {
    #[serde(rename = "hashAlgorithm")]
    _hash_algorithm: Text,
    #[serde(rename = "@context")]
    context: Option<Context>,
    body: B,
}

#[derive(Deserialize)]
struct Context {
    #[serde(rename = "@language")]
    language: Option<String>,
}

#[derive(Deserialize)]
struct Signed {
    authors: Vec<Author>,
}

#[derive(Deserialize)]
struct Author {
    name: Option<Text>,
    witness: Witness,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Witness {
    witness_algorithm: Text,
    public_key: Text,
    signature: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    references: Option<Vec<Reference>>,
    comment: Option<Text>,
    external_updates: Option<Vec<ExternalUpdate>>,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(rename = "@type")]
    kind: Text,
    label: Text,
    uri: Text,
    #[serde(rename = "referenceHash")]
    hash: Option<ReferenceHash>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReferenceHash {
    hash_digest: Text,
    hash_algorithm: Text,
}

#[derive(Deserialize, Serialize)]
struct ExternalUpdate {
    title: Text,
    uri: Text,
}

#[derive(Deserialize, Serialize)]
struct Proposal {
    title: Text<80>,
    r#abstract: Text<2500>,
    motivation: Text,
    rationale: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DRep {
    payment_address: Option<Text>,
    given_name: Text<80>,
    image: Option<Image>,
    objectives: Option<Text<1000>>,
    motivations: Option<Text<1000>>,
    qualifications: Option<Text<1000>>,
    do_not_list: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Image {
    content_url: Text,
    sha256: Option<Text>,
}

/// `role` is the anchor's type.
pub fn read(bytes: &[u8], role: &str) -> Vote {
    let json = match super::parse(bytes) {
        Ok(json) => json,
        Err(cause) => {
            let error = "Content is not valid JSON. See bytes column for raw data.";
            return Vote {
                json: json!({"error": error, "parse_error": cause}).to_string(),
                ..Vote::default()
            };
        }
    };
    let or_plain = |first: String| {
        signed(&json).map_err(|second| format!("{}, CIP-100: {}", shorten(&first), shorten(&second)))
    };
    let vote = match role {
        _ if role == AnchorType::GovAction.label() => proposal(&json).or_else(or_plain),
        _ if role == AnchorType::DRep.label() => drep(&json).or_else(or_plain),
        _ => signed(&json).map_err(|fault| shorten(&fault)),
    };
    let invalid = |warning| Vote { is_valid: Some(false), warning: Some(warning), ..Vote::default() };
    Vote { json: json.to_string(), ..vote.unwrap_or_else(invalid) }
}

fn common(json: &Value, reference_types: &[&str]) -> Result<Vote, String> {
    let Document::<Body> { context, body, .. } = super::read(json)?;
    let mut references = Vec::new();
    for Reference { kind, label, uri, hash } in body.references.unwrap_or_default() {
        if !reference_types.contains(&&*kind.0) {
            return Err(format!("a reference's type is {}, not one of {reference_types:?}", kind.0));
        }
        let (digest, algorithm) = hash.map(|hash| (hash.hash_digest, hash.hash_algorithm)).unzip();
        references
            .push(json!({"label": label, "uri": uri, "hash_digest": digest, "hash_algorithm": algorithm}));
    }
    Ok(Vote {
        is_valid: Some(true),
        language: context.and_then(|context| context.language).unwrap_or(DEFAULT_LANGUAGE.to_owned()),
        comment: body.comment.map(|comment| comment.0),
        details: json!({
            "off_chain_vote_reference": references,
            "off_chain_vote_external_update": body.external_updates.unwrap_or_default(),
        }),
        ..Vote::default()
    })
}

fn signed(json: &Value) -> Result<Vote, String> {
    let mut vote = common(json, &REFERENCE_TYPES)?;
    let authors = super::read::<Signed>(json)?.authors.into_iter().map(|Author { name, witness }| {
        json!({
            "name": name,
            "witness_algorithm": witness.witness_algorithm,
            "public_key": witness.public_key,
            "signature": witness.signature,
            "warning": "This signature was not checked",
        })
    });
    vote.details["off_chain_vote_author"] = authors.collect();
    Ok(vote)
}

fn proposal(json: &Value) -> Result<Vote, String> {
    let mut vote = signed(json)?;
    vote.details["off_chain_vote_gov_action_data"] = json!([super::read::<Document<Proposal>>(json)?.body]);
    Ok(vote)
}

fn drep(json: &Value) -> Result<Vote, String> {
    let mut vote = common(json, &DREP_REFERENCE_TYPES)?;
    let drep = super::read::<Document<DRep>>(json)?.body;
    if drep.do_not_list.is_some_and(|value| !plain(&value).is_boolean()) {
        return Err("body.doNotList: expected a boolean".to_owned());
    }
    let (image_url, image_hash) = match drep.image {
        None => (None, None),
        Some(image) if image.content_url.0.starts_with("data:") => (Some(image.content_url), None),
        Some(image) => {
            (Some(image.content_url), Some(image.sha256.ok_or("body.image: missing field `sha256`")?))
        }
    };
    vote.details["off_chain_vote_drep_data"] = json!([{
        "payment_address": drep.payment_address,
        "given_name": drep.given_name,
        "objectives": drep.objectives,
        "motivations": drep.motivations,
        "qualifications": drep.qualifications,
        "image_url": image_url,
        "image_hash": image_hash,
    }]);
    Ok(vote)
}
