//! cardano-db-sync's config file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};
use serde_json::Value;

use super::insert_options::InsertOptions;
use super::section::{Ignored, Keys, Section, number};
use crate::config::parse_json_or_yaml;
use crate::off_chain::{DEFAULT_GATEWAY, Gateway};

const DEFAULT_PROMETHEUS_PORT: u16 = 8080;
const WHICH: &str = "--config takes the file that cardano-db-sync is started with";

const KEYS: Keys = Keys {
    required: Some("NodeConfigFile"),
    read: "NodeConfigFile PrometheusPort insert_options ipfs_gateway",
    idle: "NetworkName RequiresNetworkMagic EnableFutureGenesis snapshot_interval ledger_backend
           EnableLogging EnableLogMetrics minSeverity rotation setupBackends defaultBackends setupScribes
           defaultScribes options",
};

pub struct Config {
    pub node_config: PathBuf,
    /// `None` if the config has a number that is no port.
    pub prometheus_port: Option<u16>,
    pub ipfs_gateways: Vec<Gateway>,
    pub insert_options: InsertOptions,
    pub ignored: Ignored,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display())).hint(WHICH)?;
        parse_json_or_yaml(&encoding_rs::UTF_8.decode(&bytes).0)
            .context("it is neither JSON nor YAML")
            .hint("mend the file at that place; a comment starts with #")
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
        // cardano-db-sync starts with any number for the port, and with any text for a gateway.
        let port = top.get("PrometheusPort", "a port number", number::<i64>)?;
        let prometheus_port = port.map_or(Some(DEFAULT_PROMETHEUS_PORT), |port| port.try_into().ok());
        if prometheus_port.is_none() {
            ignored
                .unusable
                .push("PrometheusPort is not from 0 to 65535, so no metrics are served there".to_owned());
        }
        let mut ipfs_gateways = Vec::new();
        for (url, position) in urls.unwrap_or(vec![DEFAULT_GATEWAY]).into_iter().zip(1..) {
            match url.parse() {
                Ok(gateway) => ipfs_gateways.push(gateway),
                // The URL is not shown, since it may hold a password.
                Err(_) => ignored.unusable.push(format!(
                    "entry {position} of ipfs_gateway is passed over: write it as the http or https URL \
                     that comes before a CID"
                )),
            }
        }
        let config = Self {
            node_config,
            prometheus_port,
            ipfs_gateways,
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
