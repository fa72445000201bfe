//! The tables. Each file declares some, and writes their rows.

pub mod block;
mod checks;
pub mod coins;
pub(crate) mod set_hashes;
pub mod tx;

use chainsink_engine::schema::{FlagNames, Group, Row, Schema, Spends};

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
        tip_time: "SELECT time FROM block ORDER BY id DESC LIMIT 1",
        flags: FlagNames { network: "--network", files: Some("--blocks-dir") },
        ..Schema::of_tables(vec![
            block::Block::table(),
            tx::Tx::table(),
            coins::Input::table(),
            coins::Output::table(),
        ])
    }
}
