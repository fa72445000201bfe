//! Seeding Teranode: its headers file, its settings, and the rows of its two stores.

mod blocks;
mod coinbases;
mod header_records;
mod headers;
mod marker;
mod network;
mod settings;
mod utxos;

use chainsink_engine::schema::Group;

pub use blocks::BlocksImport;
pub use headers::Headers;
pub(crate) use headers::genesis_in;
pub use marker::Marker;
pub use settings::Settings;
pub use utxos::UtxosImport;

static TERANODE: Group =
    Group { name: "teranode", about: "Teranode's own tables.", by_default: true, growth: 4.0 };
