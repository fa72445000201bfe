//! Brings the several ways in which JSON-LD can say the same thing to one.
//!
//! CIP-100 lets a document be any JSON-LD, so a list of one may be just its item, and a text may come in several
//! languages. A context is never fetched: fields are known by the names that the CIPs give them.

use serde_json::Value;

/// As in cardano-db-sync.
const DEFAULT_LANGUAGE: &str = "en-us";
const LISTS: [&str; 3] = ["authors", "references", "externalUpdates"];

/// The document's default language. A context is an object, a URL, null, or a list of those in which later ones win.
pub fn language(document: &Value) -> Result<&str, String> {
    let contexts = match &document["@context"] {
        Value::Array(contexts) => contexts.as_slice(),
        context => std::slice::from_ref(context),
    };
    let mut language = None;
    for context in contexts {
        match context {
            Value::Null => language = None,
            Value::String(_) => {}
            Value::Object(terms) => match terms.get("@language") {
                None => {}
                Some(Value::Null) => language = None,
                Some(Value::String(tag)) => language = Some(tag.as_str()),
                Some(_) => return Err("@context.@language: expected text".to_owned()),
            },
            _ => return Err("@context: expected an object, a URL or a list of them".to_owned()),
        }
    }
    Ok(language.unwrap_or(DEFAULT_LANGUAGE))
}

/// Makes each of the CIPs' lists an array, and leaves one text where there are translations.
pub fn simplify(value: &mut Value, language: &str) {
    let Value::Object(fields) = value else { return };
    for (name, field) in fields.iter_mut().filter(|(name, _)| *name != "@context") {
        if LISTS.contains(&name.as_str()) {
            make_array(field);
        } else if name != "@type" {
            choose_one(field, language);
        }
        match field {
            Value::Array(items) => items.iter_mut().for_each(|item| simplify(item, language)),
            other => simplify(other, language),
        }
    }
}

fn make_array(field: &mut Value) {
    if let Some(items) = ["@set", "@list"].iter().find_map(|keyword| field.get_mut(keyword).map(Value::take))
    {
        *field = items;
    }
    if field.is_object() {
        *field = Value::Array(vec![field.take()]);
    }
}

/// Of translations, this keeps the one in the document's language, else one in a dialect of it, else the first.
fn choose_one(field: &mut Value, language: &str) {
    if let Value::Array(items) = field
        && items.len() == 1
    {
        *field = items.remove(0);
    }
    let translations: Option<Vec<(&str, &Value)>> = match &*field {
        Value::Array(items) => items.iter().map(|item| Some((item["@language"].as_str()?, item))).collect(),
        Value::Object(texts) => texts
            .iter()
            .map(|(tag, text)| (is_language_tag(tag) && text.is_string()).then_some((&**tag, text)))
            .collect(),
        _ => None,
    };
    let translations = translations.unwrap_or_default();
    let chosen = translations.iter().min_by_key(|(tag, _)| {
        (
            !tag.eq_ignore_ascii_case(language),
            !without_region(tag).eq_ignore_ascii_case(without_region(language)),
        )
    });
    if let Some((_, text)) = chosen {
        *field = Value::clone(text);
    }
}

/// CIP-100 asks for the two letters of ISO 639-1.
fn is_language_tag(tag: &str) -> bool {
    let code = without_region(tag);
    tag == "@none" || (code.len() == 2 && code.bytes().all(|letter| letter.is_ascii_alphabetic()))
}

fn without_region(tag: &str) -> &str {
    tag.split_once('-').map_or(tag, |(code, _)| code)
}
