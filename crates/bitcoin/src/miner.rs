//! The name that a miner leaves in its coinbase, read as Teranode reads it.

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use crate::wire::Reader;

const MAX_HEIGHT_BYTES: u64 = 8;

pub fn name(coinbase_script: &[u8]) -> Option<String> {
    let mut reader = Reader(coinbase_script);
    let height_bytes = match *reader.array().ok()? {
        [0x00 | 0x4f | 0x51..=0x60] => 0,
        [0x4c] => reader.array::<1>().ok()?[0].into(),
        [0x4d] => u16::from_le_bytes(*reader.array().ok()?).into(),
        [0x4e] => reader.u32().ok()?.into(),
        [length] => length.into(),
    };
    if height_bytes > MAX_HEIGHT_BYTES {
        return None;
    }
    reader.bytes(height_bytes).ok()?;
    let text: String = String::from_utf8_lossy(reader.0).chars().filter(|&each| is_printable(each)).collect();
    let text = text.trim().trim_matches('"');
    let from_slash = &text[text.find('/').unwrap_or(0)..];
    let second_slash = from_slash.match_indices('/').nth(1);
    let name = second_slash.map_or(from_slash, |(at, _)| &from_slash[..=at]);
    (!name.is_empty()).then(|| name.to_owned())
}

fn is_printable(each: char) -> bool {
    let is_blank = matches!(
        each.general_category_group(),
        GeneralCategoryGroup::Separator | GeneralCategoryGroup::Other
    );
    each == ' ' || !is_blank && each != char::REPLACEMENT_CHARACTER
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_the_printable_text_after_the_height_or_its_first_tag() {
        for (script, expected) in [
            (&b"\x03\x64\x97\x0c/taal.com/\x1bP\xf4\xb6/\xf3"[..], Some("/taal.com/")),
            (b"\x51 \"Caf\xc3\xa9\0\xff pool\" ", Some("Café pool")),
            (b"\x4c\x02abmined by /me", Some("/me")),
            (b"\x09123456789/too long/", None),
            (b"\x04ab", None),
            (b"\x76/opcode/", None),
            (b"", None),
        ] {
            assert_eq!(super::name(script).as_deref(), expected);
        }
    }
}
