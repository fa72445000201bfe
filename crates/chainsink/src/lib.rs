//! The `chainsink` program as a library.
//!
//! To add tables of your own, declare them with [`table!`], write a function from a [`Resolved`] block to [`Rows`], and
//! pass both to [`main`] as an [`Own`]. To add a chain, give its command to the [`program`].

use std::process::ExitCode;

pub use anyhow::{self, Result};
pub use chainsink_cli::{Own, Program, clap};
pub use chainsink_engine::{OwnRows as Rows, Resolved, keys, schema, table};
pub use {
    chainsink_bitcoin as bitcoin, chainsink_cardano as cardano, chainsink_cli as cli,
    chainsink_engine as engine, chainsink_flow as flow, chainsink_hive as hive,
};

/// The command line with every chain and command that comes with chainsink.
pub fn program() -> Program {
    Program::default()
        .chain::<cardano::commands::SyncCardano>()
        .chain::<bitcoin::SyncBitcoin>()
        .chain::<hive::SyncHive>()
        .chain::<flow::SyncFlow>()
        .command::<cardano::commands::DbSync>()
        .command::<chainsink_teranode::Seed>()
        .command::<cardano::commands::Rebuild>()
}

/// Runs the command that the process was given. A sync also fills the groups in `own` that are for its chain.
pub fn main(own: impl IntoIterator<Item = Own>) -> ExitCode {
    program().own_tables(own).run()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_schema_references_are_up_to_date() {
        const DIFFERENCES: &str = " See also the [differences from cardano-db-sync](coming-from-db-sync.md#differences-in-the-data).";
        let with_every_table = chainsink_hive::Profile { prune_blocks: Some(1), ..Default::default() };
        for (name, file, schema, more) in [
            ("Cardano", "schema", chainsink_cardano::tables::schema(), DIFFERENCES),
            ("Bitcoin", "bitcoin-schema", chainsink_bitcoin::tables::schema(), ""),
            ("Hive", "hive-schema", chainsink_hive::tables::schema(&with_every_table), ""),
            ("Flow", "flow-schema", chainsink_flow::tables::schema(&Default::default()), ""),
        ] {
            let mut page = format!(
                "# {name}'s schema\n\nGenerated from the declarations in `crates/{}/src/tables`. An arrow names the \
                 table whose ids a column holds.{more}\n",
                name.to_lowercase()
            );
            schema.write_reference(&mut page).unwrap();
            let path = format!("{}/../../docs/{file}.md", env!("CARGO_MANIFEST_DIR"));
            if std::env::var_os("UPDATE_DOCS").is_some() {
                std::fs::write(&path, &page).unwrap();
            }
            assert!(std::fs::read_to_string(path).unwrap() == page, "run this test with UPDATE_DOCS=1");
        }
    }
}
