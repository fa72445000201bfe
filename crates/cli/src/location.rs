//! Which server to use: one that the user names, or the private one.

use std::path::PathBuf;

use anyhow::Result;
use chainsink_engine::{Identity, Stop, refuse};
use chainsink_postgres::{DraftFolder, Reader, Target};
use chainsink_server::PrivateServer;
use tracing::{info, warn};

/// Any of these names a database, as it would for `psql`.
const NAMING_VARIABLES: [&str; 5] = ["PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE"];

#[derive(clap::Args)]
#[command(next_help_heading = "Database")]
#[group(skip)]
pub struct LocationArgs {
    /// An external database, as postgresql://USER@HOST:PORT/NAME. PG* variables and .pgpass fill in the rest
    /// [default: the private server; or, without --data-dir, the database that PG* variables name]
    #[arg(long, global = true, value_name = "URL", env = "CHAINSINK_DATABASE", hide_env_values = true)]
    database: Option<String>,

    /// The folder for the private server and for temporary files
    /// [default: ~/.local/share/chainsink]
    #[arg(long, global = true, value_name = "DIR", env = "CHAINSINK_DATA_DIR")]
    data_dir: Option<PathBuf>,

    /// Whether a flag or the settings file gave the folder. `CHAINSINK_DATA_DIR` is only a default, like `PGHOST`.
    #[arg(skip)]
    pub is_data_dir_explicit: bool,
}

/// Picks a database that is there already.
#[derive(clap::Args)]
#[group(skip)]
pub struct Choice {
    /// Which of the private server's databases, if it has several. Any other database must hold this network
    #[arg(long, value_name = "NAME")]
    pub network: Option<String>,

    #[command(flatten)]
    pub files: Files,
}

/// Every command knows of them, so that none acts on a database when files were meant.
#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Files {
    /// Parquet files in this folder or s3://BUCKET/PREFIX, in place of a database. Only status reads them
    #[arg(long, value_name = "DIR", env = "CHAINSINK_PARQUET", hide_env_values = true)]
    pub parquet: Option<PathBuf>,
}

/// A database, and the private server for as long as it must stay up.
pub struct Location {
    pub url: String,
    pub server: Option<PrivateServer>,
}

impl Location {
    pub fn target(&self) -> Result<Target> {
        Target::from_url(&self.url)
    }

    /// Where a load by pages keeps its files. Only the private server has such a place.
    pub fn draft_folder(&self) -> Result<Option<DraftFolder>> {
        let Some(server) = &self.server else { return Ok(None) };
        let path = server.draft_dir(self.target()?.database());
        Ok(Some(DraftFolder { path, cluster: server.cluster_dir().to_owned() }))
    }
}

fn database_name(chain: &str, network: &str) -> String {
    format!("{chain}_{network}")
}

fn naming_variables() -> Vec<&'static str> {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    NAMING_VARIABLES.into_iter().filter(is_set).collect()
}

/// Whether `--network` picks the database with this name. Leaving it out picks any.
fn is_picked(name: &str, network: Option<&str>) -> bool {
    network.is_none_or(|network| name == network || name.split('_').any(|part| part == network))
}

/// One that cannot be asked is not taken for empty, or a command might go on to change another in its place.
fn is_empty(server: &PrivateServer, database: &str) -> bool {
    server.query(database, "SELECT to_regclass('chainsink.state') IS NULL").is_ok_and(|answer| answer == "t")
}

impl LocationArgs {
    pub fn data_dir(&self) -> Result<PathBuf> {
        self.data_dir.clone().map_or_else(chainsink_server::default_data_dir, Ok)
    }

    pub fn database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    /// With this database, unless `--database` names one.
    pub fn or_database(&self, url: impl FnOnce() -> Result<String>) -> Result<Self> {
        if self.database.is_none() && self.is_data_dir_explicit {
            info!("this command never uses the private server, so --data-dir holds only temporary files");
        }
        Ok(Self {
            database: Some(self.database.clone().map_or_else(url, Ok)?),
            data_dir: self.data_dir.clone(),
            is_data_dir_explicit: self.is_data_dir_explicit,
        })
    }

    /// Whether the private server is meant, if any is.
    pub fn is_private(&self) -> bool {
        self.database.is_none() && (self.is_data_dir_explicit || naming_variables().is_empty())
    }

    fn external(&self) -> Result<Option<Location>> {
        let variables = naming_variables();
        if self.is_private() {
            if !variables.is_empty() {
                self.pass_over(&variables.join(", "))?;
            }
            return Ok(None);
        }
        if self.database.is_none() && variables.contains(&"PGSERVICE") {
            refuse!("PGSERVICE is set, and chainsink does not read service files"; "name the database with --database");
        }
        let url = self.database.clone().unwrap_or_else(|| "postgresql://".to_owned());
        Ok(Some(Location { url, server: None }))
    }

    /// `--data-dir` comes before variables that name a database. But a folder without a server may be meant for
    /// temporary files alone, and to guess wrong would change another database or begin a load of days.
    fn pass_over(&self, variables: &str) -> Result<()> {
        let data_dir = self.data_dir()?;
        if !PrivateServer::exists(&data_dir) {
            refuse!(
                "--data-dir asks for a private server in {}, but the environment names another database, in {variables}",
                data_dir.display();
                "unset {variables} for a private server, or pass --database postgresql:// for the other database"
            );
        }
        warn!(
            "using the private server in --data-dir {}, and not the database in {variables}",
            data_dir.display()
        );
        Ok(())
    }

    /// Where this chain is to be written.
    pub fn for_chain(&self, identity: &Identity) -> Result<Location> {
        if let Some(external) = self.external()? {
            return Ok(external);
        }
        let server = PrivateServer::start(&self.data_dir()?)?;
        Ok(Location {
            url: server.url(&database_name(&identity.chain, &identity.network)),
            server: Some(server),
        })
    }

    /// The one database that a command is to read or change.
    pub fn existing(&self, choice: &Choice, stop: &Stop) -> Result<Location> {
        let mut all = self.all_existing(choice, stop)?;
        if all.len() > 1 {
            let names = all.iter().map(|location| Ok(location.target()?.database().to_owned()));
            let names = names.collect::<Result<Vec<_>>>()?.join(", ");
            refuse!("the private server has several databases"; "choose one with --network: {names}");
        }
        Ok(all.remove(0))
    }

    /// Every database that `choice` picks, by name. There is at least one. Of several, the empty ones do not count.
    pub fn all_existing(&self, choice: &Choice, stop: &Stop) -> Result<Vec<Location>> {
        if choice.files.parquet.is_some() {
            refuse!(
                "this command needs a database, and Parquet files are named";
                "leave out --parquet, CHAINSINK_PARQUET and the setting parquet"
            );
        }
        // A settings file that is written for sync may name its network by a file.
        let network = choice.network.as_deref().filter(|name| !name.ends_with(".toml"));
        if let Some(external) = self.external()? {
            if let Some(network) = network {
                let reader = Reader::open(&external.target()?, stop)?;
                let held = database_name(reader.chain(), reader.network());
                if !is_picked(&held, Some(network)) {
                    refuse!(
                        "{} holds {held}, not {network}", external.target()?;
                        "check --network, and --database, CHAINSINK_DATABASE and the PG* variables"
                    );
                }
            }
            return Ok(vec![external]);
        }
        let (server, names) = self.private_databases(stop)?;
        let mut picked: Vec<&String> = names.iter().filter(|name| is_picked(name, network)).collect();
        if let (Some(network), []) = (network, &picked[..]) {
            refuse!("the private server has no database for {network}"; "it has: {}", names.join(", "));
        }
        if picked.len() > 1 {
            picked.retain(|name| !is_empty(&server, name));
        }
        let Some((last, others)) = picked.split_last() else { return self.nothing_is_synced() };
        // Each has a handle of its own, so that they can be dropped in any order.
        let mut all = Vec::new();
        for name in others {
            all.push(Location {
                url: server.url(name),
                server: Some(PrivateServer::start(&self.data_dir()?)?),
            });
        }
        all.push(Location { url: server.url(last), server: Some(server) });
        Ok(all)
    }

    pub fn private_databases(&self, stop: &Stop) -> Result<(PrivateServer, Vec<String>)> {
        let data_dir = self.data_dir()?;
        if PrivateServer::exists(&data_dir) {
            let server = PrivateServer::start(&data_dir)?;
            let names = Target::from_url(&server.url("postgres"))?.other_databases(stop)?;
            if !names.is_empty() {
                return Ok((server, names));
            }
        }
        self.nothing_is_synced()
    }

    fn nothing_is_synced<T>(&self) -> Result<T> {
        refuse!(
            "nothing has been synced into {}", self.data_dir()?.display();
            "run chainsink sync first, or pass the --data-dir or --database that it used"
        )
    }
}
