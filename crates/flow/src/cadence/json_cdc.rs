//! JSON-CDC, in which transactions have their arguments and old nodes give events.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Json, LONGEST_NUMBER, Number, type_names};

/// `value` may come before `type`, so it is read once that is known.
#[derive(Deserialize)]
struct Typed<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Pair<'a> {
    #[serde(borrow)]
    key: Typed<'a>,
    value: Typed<'a>,
}

#[derive(Deserialize)]
struct Composite<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    fields: Vec<Field<'a>>,
}

#[derive(Deserialize)]
struct Field<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    value: Typed<'a>,
}

#[derive(Deserialize)]
struct Range<'a> {
    #[serde(borrow)]
    start: Typed<'a>,
    end: Typed<'a>,
    step: Typed<'a>,
}

#[derive(Deserialize)]
struct Path {
    domain: String,
    identifier: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capability<'a> {
    address: String,
    id: Option<String>,
    #[serde(borrow)]
    path: Option<Typed<'a>>,
    #[serde(default)]
    borrow_type: Value,
}

pub fn convert(bytes: &[u8], json: &mut Json) -> Result<()> {
    value(&serde_json::from_slice(bytes)?, json, 0)
}

fn value(typed: &Typed<'_>, json: &mut Json, depth: usize) -> Result<()> {
    json.check_room(depth)?;
    let (kind, raw) = (&*typed.kind, typed.value.map_or("null", RawValue::get));
    let text = || serde_json::from_str::<Text>(raw).map(|text| text.0);
    match kind {
        "Void" => json.put("null"),
        "Optional" if typed.value.is_none() => json.put("null"),
        "Optional" => value(&serde_json::from_str(raw)?, json, depth + 1)?,
        "Bool" => json.put(if serde_json::from_str(raw)? { "true" } else { "false" }),
        "String" | "Character" => json.string(&text()?)?,
        "Address" => address(&text()?, json)?,
        "Array" => {
            json.put("[");
            for item in serde_json::from_str::<Vec<Typed>>(raw)? {
                value(&item, json, depth + 1)?;
                json.put(",");
            }
            json.close(b']');
        }
        "Dictionary" => {
            let mut bounds = vec![json.text.len()];
            for part in
                serde_json::from_str::<Vec<Pair>>(raw)?.iter().flat_map(|pair| [&pair.key, &pair.value])
            {
                value(part, json, depth + 1)?;
                bounds.push(json.text.len());
            }
            json.dictionary(&bounds);
        }
        "Event" | "Struct" | "Resource" | "Contract" | "Enum" | "Attachment" => {
            let Composite { id, fields } = serde_json::from_str(raw)?;
            json.open_composite(&id, kind == "Event", depth)?;
            fields_and_close(fields.iter().map(|field| (&*field.name, &field.value)), json, depth)?;
        }
        "InclusiveRange" => {
            let Range { start, end, step } = &serde_json::from_str(raw)?;
            json.put("{");
            fields_and_close([("start", start), ("end", end), ("step", step)].into_iter(), json, depth)?;
        }
        "Path" => {
            serde_json::from_str(raw).map(|Path { domain, identifier }| json.path(&domain, &identifier))??
        }
        "Capability" => capability(&serde_json::from_str(raw)?, json, depth)?,
        "Type" => match &*type_name(&serde_json::from_str::<Value>(raw)?["staticType"])? {
            "" => json.put("null"),
            name => json.string(name)?,
        },
        "Function" => json.string(&type_name(&serde_json::from_str::<Value>(raw)?["functionType"])?)?,
        _ => number(Number::of(kind).context("an unknown type")?, &text()?, json)?,
    }
    Ok(())
}

fn fields_and_close<'a>(
    fields: impl Iterator<Item = (&'a str, &'a Typed<'a>)>,
    json: &mut Json,
    depth: usize,
) -> Result<()> {
    for (name, field) in fields {
        json.key(name)?;
        value(field, json, depth + 1)?;
        json.put(",");
    }
    json.close(b'}');
    Ok(())
}

fn address(text: &str, json: &mut Json) -> Result<()> {
    let digits = text.strip_prefix("0x").context("not an address")?;
    json.address(u64::from_str_radix(digits, 16)?.to_be_bytes());
    Ok(())
}

fn capability(capability: &Capability<'_>, json: &mut Json, depth: usize) -> Result<()> {
    json.put(r#"{"address":"#);
    address(&capability.address, json)?;
    if let Some(id) = &capability.id {
        json.put(r#","id":"#);
        number(Number::Wide, id, json)?;
    }
    json.put(r#","borrowType":"#);
    json.string(&type_name(&capability.borrow_type)?)?;
    json.put(",");
    fields_and_close(capability.path.iter().map(|path| ("path", path)), json, depth)
}

/// Clients write signs, zeros and decimal places as they like.
fn number(form: Number, text: &str, json: &mut Json) -> Result<()> {
    let (is_negative, unsigned) = (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text));
    let are_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match form {
        Number::Narrow => json.integer(itoa::Buffer::new().format(text.parse::<i64>()?), false),
        Number::Wide => {
            ensure!(are_digits(unsigned) && unsigned.len() <= 3 * LONGEST_NUMBER, "not an integer");
            match unsigned.trim_start_matches('0') {
                "" => json.integer("0", true),
                digits if is_negative => json.integer(&format!("-{digits}"), true),
                digits => json.integer(digits, true),
            }
        }
        Number::Fixed { places, .. } => {
            let (whole, part) = unsigned.split_once('.').context("no decimal point")?;
            ensure!(are_digits(whole) && are_digits(part) && part.len() <= places, "not a decimal");
            let part = part.parse::<u128>()? * 10u128.pow((places - part.len()) as u32);
            let units = whole.parse::<u128>()?.checked_mul(10u128.pow(places as u32));
            json.fixed_point(
                is_negative,
                units.and_then(|units| units.checked_add(part)).context("too large")?,
                places,
            )?;
        }
    }
    Ok(())
}

/// The parser has bounded its depth.
fn type_name(described: &Value) -> Result<String> {
    let kind = match described {
        Value::Null => return Ok(String::new()),
        Value::String(name) => return Ok(name.clone()),
        _ => described["kind"].as_str().context("a type has no kind")?,
    };
    let part = |key: &str| type_name(&described[key]);
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    Ok(match (kind, described["typeID"].as_str()) {
        ("Optional", _) => type_names::optional(&part("type")?),
        ("VariableSizedArray", _) => type_names::array(&part("type")?, None),
        ("ConstantSizedArray", _) => type_names::array(&part("type")?, described["size"].as_u64()),
        ("Dictionary", _) => type_names::dictionary(&part("key")?, &part("value")?),
        ("InclusiveRange", _) => type_names::generic(kind, &part("element")?),
        ("Capability", _) => type_names::generic(kind, &part("type")?),
        ("Intersection", _) => {
            type_names::intersection(items(&described["types"]).map(type_name).try_collect()?)
        }
        ("Reference", _) => {
            let authorization = &described["authorization"];
            let entitlements = items(&authorization["entitlements"]).map(type_name).try_collect()?;
            let is_any = authorization["kind"] == "EntitlementDisjunctionSet";
            type_names::reference(entitlements, is_any, &part("type")?)
        }
        ("Function", _) => {
            let parameters = items(&described["parameters"]).map(|parameter| type_name(&parameter["type"]));
            type_names::function(&parameters.collect::<Result<Vec<_>>>()?, &part("return")?)
        }
        (_, Some(name)) => name.to_owned(),
        (_, None) if described.as_object().is_some_and(|keys| keys.len() == 1) => kind.to_owned(),
        (_, None) => bail!("an unknown kind of type"),
    })
}
