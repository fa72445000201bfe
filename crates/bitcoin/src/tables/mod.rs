//! The tables. Each file declares some, and writes their rows.

pub mod block;
mod checks;
pub mod coins;
mod set_hashes;
pub mod tx;

use chainsink_engine::schema::{Group, Row, Schema, Spends};

pub static CORE: Group = Group {
    name: "core",
    about: "Everything. Hashes are in the order in which explorers show them, and amounts in satoshis.",
    by_default: true,
    growth: 3.7,
};

pub fn schema() -> Schema {
    let inputs = Some((coins::Input::table(), "output_id"));
    Schema {
        views: &coins::VIEWS,
        key_spaces: vec![&coins::UNSPENT],
        spends: Some(Spends { mark: coins::spent_by(), spenders: tx::Tx::table(), inputs }),
        checks: &checks::ALL,
        summary: Some(set_hashes::SUMMARY),
        tip_time: "SELECT time FROM block ORDER BY id DESC LIMIT 1",
        ..Schema::of_tables(vec![
            block::Block::table(),
            tx::Tx::table(),
            coins::Input::table(),
            coins::Output::table(),
        ])
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_schema_reference_is_up_to_date() {
        let mut page =
            "# Bitcoin's schema\n\nGenerated from the declarations in `crates/bitcoin/src/tables`. An arrow \
                        names the table whose ids a column holds.\n"
                .to_owned();
        super::schema().write_reference(&mut page).unwrap();
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/bitcoin-schema.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == page, "run this test with UPDATE_DOCS=1");
    }
}
