//! Values are stored as the server stores them.

use rand::Rng;

use crate::random::{Random, bigint, jsonb};
use crate::twins::{LABELS, Row, Twins};

/// Each table must start with a `bigint` that tells its rows apart. Its rows must be short, since two
/// compressors need not give the same bytes. Returns how many were compared.
#[track_caller]
fn assert_same_bytes(twins: &Twins) -> usize {
    let tuples = |table| {
        format!(
            "SELECT substr(t_data, 1, 8) AS id, (t_infomask & 7, t_infomask2, t_hoff, t_bits, t_data) AS tuple
             FROM generate_series(0, pg_relation_size('{table}') / 8192 - 1) AS block,
                 heap_page_items(get_raw_page('{table}', block::int))"
        )
    };
    let answer = twins.database.query(&format!(
        "CREATE EXTENSION pageinspect;
         SELECT count(*), min(a.tuple::text || ' is not ' || b.tuple::text) FILTER (WHERE a.tuple <> b.tuple)
         FROM ({}) AS a JOIN ({}) AS b USING (id)",
        tuples("ours"),
        tuples("theirs")
    ));
    let (count, difference) = answer.split_once('|').unwrap();
    assert_eq!(difference, "");
    count.parse().unwrap()
}

#[test]
fn every_type_has_the_servers_bytes() {
    let twins = Twins::new(&[
        ("id", "bigint NOT NULL"),
        ("flag", "bool"),
        ("words", "text"),
        ("small", "smallint"),
        ("amount", "numeric(20,0)"),
        ("medium", "integer"),
        ("bytes", "bytea"),
        ("ratio", "float8"),
        ("list", "bytea[]"),
        ("shade", "colour"),
        ("wide", "numeric(400,100)"),
        ("moment", "timestamp"),
    ]);
    let mut random = Random::new(1);
    let row = |id| {
        let (letters, bytes) = (random.short_length(), random.short_length());
        vec![
            bigint(id),
            random.or_null(|random| vec![random.pick(&[0, 1])]),
            random.or_null(|random| random.text(letters).into()),
            random.or_null(|random| random.bytes(2)),
            random.or_null(|random| random.numeric(20, 0)),
            random.or_null(|random| random.bytes(4)),
            random.or_null(|random| random.bytes(bytes)),
            random.or_null(|random| random.bytes(8)),
            random.or_null(Random::bytea_array),
            random.or_null(|random| random.pick(&LABELS).into()),
            random.or_null(|random| random.numeric(300, 100)),
            random.or_null(|random| (random.0.random::<i64>() >> 8).to_be_bytes().into()),
        ]
    };
    twins.fill(&Vec::from_iter((0..8_000).map(row)));
    assert_eq!(assert_same_bytes(&twins), 8_000);
}

#[test]
fn json_has_the_servers_bytes() {
    let (twins, mut random) = (Twins::new(&[("id", "bigint NOT NULL"), ("body", "jsonb")]), Random::new(2));
    let texts = (0..).map(|ordinal| random.json(ordinal % 4)).filter(|text| text.len() < 700);
    twins.fill(&Vec::from_iter(texts.zip(0..8_000).map(|(text, id)| vec![bigint(id), Some(jsonb(&text))])));
    assert_eq!(assert_same_bytes(&twins), 8_000);
}

#[test]
fn long_values_are_read_back_whether_or_not_they_compress() {
    let twins =
        Twins::new(&[("id", "bigint NOT NULL"), ("noise", "bytea"), ("words", "text"), ("body", "jsonb")]);
    let mut random = Random::new(3);
    let row = |id| -> Row {
        let [noise, words] =
            [(); 2].map(|()| random.pick(&[0, 900, 1_950, 3_980, 40_000]) + random.below(60));
        let depth = random.pick(&[1, 300, 10_000]);
        vec![
            bigint(id),
            random.or_null(|random| random.bytes(noise)),
            random.or_null(|random| random.text(10).repeat(words / 10).into()),
            random.or_null(|random| jsonb(&["[".repeat(depth), random.json(2), "]".repeat(depth)].concat())),
        ]
    };
    let rows = Vec::from_iter((0..400).map(row));
    twins.fill(&rows);

    // The server's own long values must find ids between ours.
    for table in ["ours", "theirs"] {
        twins.copy_into(table, &rows[..100]).unwrap();
        twins.delete_and_vacuum(table, "id % 3 = 0");
    }
    twins.assert_agree();
}
