//! What the server refuses is refused.

use chainsink_engine::schema::{IndexKey, IndexKind};

use crate::random::{bigint, jsonb, numeric};
use crate::twins::{Row, Twins};

#[track_caller]
fn assert_both_refuse(twins: &Twins, rows: &[Row], cause: &str) {
    assert!(twins.copy_into("ours", rows).is_err(), "the server takes {rows:?}");
    let error = format!("{:#}", twins.write(rows).expect_err(cause));
    assert!(error.contains(cause), "{error}");
}

#[test]
fn bad_values() {
    let columns = [
        ("id", "bigint NOT NULL"),
        ("words", "text"),
        ("amount", "numeric(20,0)"),
        ("shade", "colour"),
        ("moment", "timestamp"),
        ("body", "jsonb"),
    ];
    let twins = Twins::new(&columns);
    let refuse = |name: &str, value: Option<Vec<u8>>| {
        let mut row = vec![bigint(1), None, None, None, None, None];
        row[columns.iter().position(|column| column.0 == name).unwrap()] = value;
        assert_both_refuse(&twins, &[row], &format!("the column {name}"));
    };
    refuse("id", None);
    refuse("id", Some(vec![0; 4]));
    for text in [&b"a\0b"[..], b"\xff", b"\xed\xa0\x80", b"\xc3"] {
        refuse("words", Some(text.into()));
    }
    refuse("amount", Some(numeric(false, 5, 0, &[1])));
    refuse("amount", Some(numeric(false, 0, 0, &[10_000])));
    refuse("shade", Some("mauve".into()));
    refuse("moment", bigint(i64::MAX - 1));
    let too_deep = "[".repeat(50_000) + &"]".repeat(50_000);
    let strings = [r#""\u0000""#, r#""\ud83e""#, r#""\udd80""#, r#""\x""#, "\"\n\"", "\"a"];
    let others =
        ["", "[1,]", "{1:2}", r#"{"a"}"#, "01", "1.", "-", "1e999999", "nul", "1 2", "[}", &too_deep];
    for text in strings.into_iter().chain(others) {
        refuse("body", Some(jsonb(text)));
    }
}

#[test]
fn a_key_that_is_there_twice_however_far_apart() {
    let keys: [(_, &[_]); 2] = [("bigint NOT NULL", &[1, 1]), ("bytea", &[2, 1, 2])];
    for (sql, numbers) in keys {
        let twins = Twins::new(&[("key", sql)]).index(IndexKind::Unique, &[IndexKey::Column("key")]);
        let far_apart = Vec::from_iter((0..20_000).chain([7]));
        for numbers in [numbers, &far_apart] {
            let rows = Vec::from_iter(numbers.iter().map(|&number| vec![bigint(number)]));
            assert_both_refuse(&twins, &rows, "is there twice");
        }
    }
}
