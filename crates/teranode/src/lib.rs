//! `chainsink seed`, which fills Teranode's stores from a snapshot in place of Teranode's own seeder.
//!
//! `blocks` and `utxos` turn the snapshot's two files into rows, `store` makes Teranode's tables of those, and
//! `command` takes the steps in an order that can be resumed.

mod blocks;
mod coinbases;
mod command;
mod header_records;
mod headers;
mod marker;
mod network;
mod settings;
mod store;
mod utxos;

use chainsink_engine::schema::Group;

pub use blocks::BlocksImport;
pub use command::Seed;
pub use headers::Headers;
pub use marker::Marker;
pub use settings::TeranodeSettings;
pub use utxos::UtxosImport;

static TERANODE: Group =
    Group { name: "teranode", about: "Teranode's own tables.", by_default: true, growth: 4.0 };
