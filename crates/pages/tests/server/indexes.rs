//! Indexes pass the server's checks, and go on passing them when the server changes the table.

use chainsink_engine::schema::IndexKey::{Column, HighBits, LowBits};
use chainsink_engine::schema::IndexKind::{Equality, Sparse, Tree, Unique};

use crate::random::{Random, bigint};
use crate::twins::{Row, Twins};

/// Writes the first half by pages, and lets the server insert, delete and vacuum after that.
#[track_caller]
fn fill_and_change(twins: &Twins, rows: &[Row]) {
    let (first, second) = rows.split_at(rows.len() / 2);
    twins.fill(first);
    for table in ["ours", "theirs"] {
        twins.copy_into(table, second).unwrap();
        twins.delete_and_vacuum(table, "id % 3 = 0 OR id < 500");
    }
    twins.assert_agree();
}

#[test]
fn integers_in_order_out_of_order_and_out_of_order_late() {
    let columns = ["id", "parent", "late", "packed"].map(|name| (name, "bigint NOT NULL"));
    let twins = Twins::new(&[&columns[..], &[("small", "smallint"), ("rare", "bigint")]].concat())
        .index(Unique, &[Column("id")])
        .index(Tree, &[Column("parent")])
        .index(Tree, &[Column("late")])
        .index(Tree, &[LowBits { column: "packed", mask: 255 }, HighBits { column: "packed", shift: 32 }])
        .index(Tree, &[Column("small"), Column("parent")])
        .index(Sparse, &[Column("rare")]);
    let mut random = Random::new(4);
    let row = |id: i64| {
        vec![
            bigint(id),
            bigint(id / 700 - 20),
            // So many keys have been streamed by then that they are read back from the file.
            bigint(id % 68_000),
            Some(random.bytes(8)),
            random.or_null(|random| (random.below(5) as i16 - 2).to_be_bytes().into()),
            bigint(-id).filter(|_| id % 50 == 0),
        ]
    };
    fill_and_change(&twins, &Vec::from_iter((0..140_000).map(row)));
}

#[test]
fn bytes_and_text_of_any_length_up_to_the_limit_with_zeros_and_nulls() {
    let columns =
        [("id", "bigint NOT NULL"), ("hash", "bytea NOT NULL"), ("name", "bytea"), ("words", "text")];
    let twins = Twins::new(&columns)
        .index(Unique, &[Column("hash")])
        .index(Tree, &[Column("name"), Column("words")])
        .index(Tree, &[Column("words"), Column("id")])
        .index(Unique, &[Column("name"), Column("hash")]);
    let mut random = Random::new(5);
    let row = |id| {
        let (length, letters) = (random.below(4), random.pick(&[0, 1, 2, 40, 110]));
        vec![
            bigint(id),
            Some(random.bytes(32)),
            random.or_null(|random| (0..length).map(|_| random.pick(&[0, 1, 255])).collect()),
            random.or_null(|random| random.text(letters).into()),
        ]
    };
    fill_and_change(&twins, &Vec::from_iter((0..32_000).map(row)));
}

#[test]
fn addresses_that_are_busy_long_or_the_start_of_others() {
    let twins = Twins::new(&[("id", "bigint NOT NULL"), ("address", "text NOT NULL")])
        .index(Equality, &[Column("address")]);
    let mut random = Random::new(6);
    let long = random.text(6_000);
    let row = |id| {
        let letters = random.pick(&[0, 1, 2, 3, 40]);
        let address = match random.below(1_000) {
            0..2 => long.clone() + &random.text(letters),
            2..400 => "addr1busy".to_owned(),
            400..500 => random.text(letters),
            _ => "addr1busy".to_owned() + &random.text(letters),
        };
        vec![bigint(id), Some(address.into())]
    };
    fill_and_change(&twins, &Vec::from_iter((0..40_000).map(row)));
}

#[test]
fn one_row_makes_whole_indexes() {
    let twins = Twins::new(&[("id", "bigint NOT NULL"), ("address", "text NOT NULL"), ("rare", "bigint")])
        .index(Unique, &[Column("id")])
        .index(Equality, &[Column("address")])
        .index(Sparse, &[Column("rare")]);
    fill_and_change(&twins, &[1, 1_000].map(|id| vec![bigint(id), Some(Vec::new()), None]));
}

#[test]
fn a_b_tree_with_a_key_that_the_server_would_compress_is_left_to_the_server() {
    let twins = Twins::new(&[("words", "text")]).index(Tree, &[Column("words")]);
    let written = twins.write(&[vec![Some(vec![b'a'; 600])]]).unwrap();
    assert_eq!(Vec::from_iter(written.iter().map(|(name, _)| name)), ["ours"]);
}
