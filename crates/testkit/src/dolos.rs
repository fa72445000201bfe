//! Runs a Dolos binary, the peer that also computes a ledger, on a node's files and with no upstream.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Dolos {
    program: PathBuf,
    folder: TempDir,
}

impl Dolos {
    /// The chain must begin after Byron. Dolos's store goes into a new folder under `work_dir`.
    pub fn new(program: &Path, config: &Path, db: &Path, work_dir: &Path) -> Result<Self> {
        let program = program.canonicalize().with_context(|| format!("finding {}", program.display()))?;
        let folder = TempDir::with_prefix_in("dolos-", work_dir)?;
        let (node, config) = (read_json(config)?, config.canonicalize()?);
        let genesis = |era: &str| -> Result<PathBuf> {
            let name =
                node[format!("{era}GenesisFile")].as_str().with_context(|| format!("no {era} genesis"))?;
            Ok(config.with_file_name(name))
        };
        let shelley = read_json(&genesis("Shelley")?)?;
        let settings = json!({
            // These are an emulator's settings, which name no peer.
            "upstream": { "block_production_interval": 20 },
            "mithril": { "aggregator": "", "genesis_key": "" },
            "storage": { "version": "v3", "path": "store" },
            "chain": { "type": "cardano", "magic": shelley["networkMagic"], "is_testnet": true },
            "genesis": {
                "byron_path": genesis("Byron")?,
                "shelley_path": genesis("Shelley")?,
                "alonzo_path": genesis("Alonzo")?,
                "conway_path": genesis("Conway")?,
                "force_protocol": shelley["protocolParams"]["protocolVersion"]["major"],
            },
        });
        fs::write(folder.path().join("settings.json"), settings.to_string())?;
        // Behind a link, because Dolos is wont to delete the folder that it has imported.
        fs::create_dir(folder.path().join("snapshot"))?;
        symlink(db.canonicalize()?.join("immutable"), folder.path().join("snapshot/immutable"))?;
        Ok(Self { program, folder })
    }

    /// Imports all but the last chunk, which Dolos leaves out.
    pub fn import(&self) -> Command {
        self.command("bootstrap mithril --download-dir snapshot --skip-download --retain-snapshot")
    }

    /// Prints `stake,pool,amount,type,earned_epoch` for each reward, under a heading.
    pub fn dump_rewards(&self) -> Command {
        self.command("data dump-logs --namespace account-epochs/rewards --format dbsync --take 1000000000")
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command.args(["--config", "settings.json"]).args(arguments.split(' '));
        command
    }
}

fn read_json(path: &Path) -> Result<Value> {
    let bytes = fs::read(path).with_context(|| format!("reading {}", path.display()))?;
    Ok(serde_json::from_slice(&bytes)?)
}
