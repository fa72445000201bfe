//! cardano-db-sync's config file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};
use chainsink_off_chain::{DEFAULT_GATEWAY, Gateway};
use serde_json::Value;

use super::insert_options::InsertOptions;
use super::section::{Ignored, Keys, Section, number};

const DEFAULT_PROMETHEUS_PORT: u16 = 8080;
const WHICH: &str = "--config takes the file that cardano-db-sync is started with";

const KEYS: Keys = Keys {
    read: "NodeConfigFile PrometheusPort insert_options ipfs_gateway",
    idle: "NetworkName RequiresNetworkMagic EnableFutureGenesis snapshot_interval ledger_backend
           EnableLogging EnableLogMetrics minSeverity rotation setupBackends defaultBackends setupScribes
           defaultScribes options",
};

pub struct Config {
    pub node_config: PathBuf,
    pub prometheus_port: u16,
    pub ipfs_gateways: Vec<Gateway>,
    pub insert_options: InsertOptions,
    pub ignored: Ignored,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display())).hint(WHICH)?;
        parse(&encoding_rs::UTF_8.decode(&bytes).0)
            .and_then(|config| Self::new(&config, &path.with_file_name("")))
            .with_context(|| format!("cannot use {}", path.display()))
    }

    fn new(config: &Value, folder: &Path) -> Result<Self> {
        let mut ignored = Ignored::default();
        let top =
            Section::top(config.as_object().context("it holds no keys").hint(WHICH)?, &KEYS, &mut ignored)?;
        let node_config = top.get("NodeConfigFile", "a path", Value::as_str)?;
        let node_config = folder.join(node_config.context("it has no NodeConfigFile").hint(WHICH)?);
        let urls = top.get("ipfs_gateway", "a list of URLs", |value| match value {
            Value::Array(urls) => urls.iter().map(Value::as_str).collect(),
            url => Some(vec![url.as_str()?]),
        })?;
        let config = Self {
            node_config,
            prometheus_port: top
                .get("PrometheusPort", "a port number", number)?
                .unwrap_or(DEFAULT_PROMETHEUS_PORT),
            ipfs_gateways: urls
                .unwrap_or(vec![DEFAULT_GATEWAY])
                .into_iter()
                .map(str::parse)
                .collect::<Result<_>>()?,
            insert_options: InsertOptions::read(&top, &mut ignored)?,
            ignored,
        };
        if !config.node_config.exists() {
            refuse!(
                "its NodeConfigFile, {}, does not exist", config.node_config.display();
                "name the config of cardano-node; a relative path starts at this file's folder"
            );
        }
        Ok(config)
    }
}

/// cardano-db-sync reads both as YAML, so its users' JSON may have trailing commas and `#` comments.
fn parse(text: &str) -> Result<Value> {
    let as_yaml = || -> Result<Value> {
        let mut yaml: serde_norway::Value = chainsink_cardano::config::from_yaml(text)?;
        yaml.apply_merge()?;
        Ok(serde_json::to_value(yaml)?)
    };
    serde_json::from_str(text)
        .or_else(|_| as_yaml())
        .context("it is neither JSON nor YAML")
        .hint("mend the file at that place; a comment starts with #")
}
