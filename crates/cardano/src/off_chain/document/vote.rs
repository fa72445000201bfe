//! Governance metadata: CIP-100, and its forms for proposals (CIP-108) and DReps (CIP-119).

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Text, json_ld, plain};
use crate::off_chain::failure::shorten;
use crate::sql_types::AnchorType;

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
    body: B,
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
    kind: Value,
    label: Option<Text>,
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
    let vote = json_ld::language(&json).and_then(|language| {
        let mut document = json.clone();
        json_ld::simplify(&mut document, language);
        Ok(Vote { language: language.to_owned(), ..by_role(document, role)? })
    });
    let invalid = |warning| Vote { is_valid: Some(false), warning: Some(warning), ..Vote::default() };
    Vote { json: json.to_string(), ..vote.unwrap_or_else(invalid) }
}

fn by_role(mut json: Value, role: &str) -> Result<Vote, String> {
    // CIP-100 lets an update or a witness define a form of its own in a context. No table has columns for that.
    let has_own_form = |item: &Value, usual: &[&str]| {
        item.get("@context").is_some() && usual.iter().any(|field| item.get(field).is_none())
    };
    if let Some(Value::Array(updates)) = json.pointer_mut("/body/externalUpdates") {
        updates.retain(|update| !has_own_form(update, &["title", "uri"]));
    }
    if let Some(Value::Array(authors)) = json.get_mut("authors") {
        authors.retain(|author| {
            !has_own_form(&author["witness"], &["witnessAlgorithm", "publicKey", "signature"])
        });
    }
    let or_plain = |first: String| {
        signed(&json).map_err(|second| format!("{}, CIP-100: {}", shorten(&first), shorten(&second)))
    };
    match role {
        _ if role == AnchorType::GovAction.label() => proposal(&json).or_else(or_plain),
        _ if role == AnchorType::DRep.label() => drep(&json).or_else(or_plain),
        _ => signed(&json).map_err(|fault| shorten(&fault)),
    }
}

/// Which of the known types a reference has. It may list several. CIP-100's text spells a type `Other`, and its
/// context spells it `other`, which stands for an IRI that ends in `#OtherReference`.
fn reference_type<'t>(kind: &Value, known: &[&'t str]) -> Result<&'t str, String> {
    let kinds = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
    let names = kinds.iter().filter_map(|kind| plain(kind).as_str()?.rsplit(['#', ':']).next());
    let mut found = names.filter_map(|name| {
        known.iter().find(|known| known.eq_ignore_ascii_case(name.trim_end_matches("Reference")))
    });
    found.next().copied().ok_or_else(|| format!("a reference's type is {kind}, not one of {known:?}"))
}

fn common(json: &Value, reference_types: &[&str]) -> Result<Vote, String> {
    let Document::<Body> { body, .. } = super::read(json)?;
    let mut references = Vec::new();
    for Reference { kind, label, uri, hash } in body.references.unwrap_or_default() {
        let label = match (reference_type(&kind, reference_types)?, label) {
            (_, Some(label)) => label.0,
            // CIP-119 only recommends a label for these.
            ("Link", None) => String::new(),
            (_, None) => return Err("body.references: missing field `label`".to_owned()),
        };
        let (digest, algorithm) = hash.map(|hash| (hash.hash_digest, hash.hash_algorithm)).unzip();
        references
            .push(json!({"label": label, "uri": uri, "hash_digest": digest, "hash_algorithm": algorithm}));
    }
    Ok(Vote {
        is_valid: Some(true),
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
    // CIP-119's text asks for a boolean, and its schema for one of two strings.
    let is_boolean = |value: &Value| value.is_boolean() || value == "true" || value == "false";
    if drep.do_not_list.is_some_and(|value| !is_boolean(plain(&value))) {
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
