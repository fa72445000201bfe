//! Settings files of the programs that chainsink replaces. None names a store or a node that could be reached.

use anyhow::ensure;
use chainsink_testkit::command::Chainsink;

use crate::support::{fuzz, overwrite, said_by};

#[test]
fn teranodes() {
    const SOUND: &str = "# Stores\nKIND = nowhere\r\nNAME.dev = \"a b\" # why\nNAME = c\nnetwork = regtest\n\
                         blockchain_store.dev = ${KIND}:///${NAME}\nutxostore = ${KIND}:///${NAME}?x=1\n";
    let chainsink = Chainsink::new(env!("CARGO_BIN_EXE_chainsink"));
    overwrite(&chainsink.home().join("00.utxo-headers"), b"").unwrap();
    fuzz("teranode-settings", 40, vec![SOUND.into()], move |bytes, _| {
        overwrite(&chainsink.home().join("settings.conf"), bytes)?;
        let said = said_by(chainsink.command(["seed", "--input-dir", ".", "--hash", "00", "--skip-utxos"]));
        ensure!(said.contains("nowhere"), said);
        Ok(())
    });
}

#[test]
fn db_syncs() {
    const JSON: &str = r#"{"NodeConfigFile": ".", "PrometheusPort": 0, "insert_options": {"preset": "full",
        "tx_out": {"value": "prune", "force_tx_in": true}, "metadata": {"enable": true, "keys": [721]}}}"#;
    const YAML: &str = "NodeConfigFile: .\ninsert_options:\n  ledger: enable\n  tx_out: {value: consumed}\n";
    let chainsink = Chainsink::new(env!("CARGO_BIN_EXE_chainsink"));
    fuzz("db-sync-config", 40, vec![JSON.into(), YAML.into()], move |_, file| {
        // It ends for want of a pgpass file, before anything is opened.
        let said = said_by(chainsink.command(["db-sync", "--socket-path", "none"]).arg("--config").arg(file));
        ensure!(said.contains("PGPASSFILE"), said);
        Ok(())
    });
}
