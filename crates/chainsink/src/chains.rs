//! The chains that this build knows.

use anyhow::Result;
use chainsink_engine::refuse;
use chainsink_engine::schema::Schema;

/// The tables of the chain that a database names.
pub fn schema_of(chain: &str) -> Result<Schema> {
    match chain {
        "bitcoin" => Ok(chainsink_bitcoin::tables::schema()),
        "cardano" => Ok(chainsink_cardano::tables::schema()),
        _ => {
            refuse!("this database holds the chain {chain:?}, which this build does not know"; "upgrade chainsink")
        }
    }
}
