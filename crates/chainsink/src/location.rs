//! Which server to use: one that the user names, or the private one.

use std::path::PathBuf;

use anyhow::Result;
use chainsink_engine::{Identity, Stop, refuse};
use chainsink_postgres::{Reader, Target};
use chainsink_server::PrivateServer;

/// Any of these names a database, as it would for `psql`.
const NAMING_VARIABLES: [&str; 4] = ["PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE"];

#[derive(clap::Args)]
#[command(next_help_heading = "Database")]
#[group(skip)]
pub struct Options {
    /// An external database, as postgresql://USER@HOST:PORT/NAME. PG* variables and .pgpass fill in the rest
    /// [default: the one that PG* variables name, or else a private server under --data-dir]
    #[arg(long, global = true, value_name = "URL", env = "CHAINSINK_DATABASE", hide_env_values = true)]
    database: Option<String>,

    /// The folder for the private server and for temporary files
    /// [default: ~/.local/share/chainsink]
    #[arg(long, global = true, value_name = "DIR", env = "CHAINSINK_DATA_DIR")]
    data_dir: Option<PathBuf>,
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
}

fn database_name(chain: &str, network: &str) -> String {
    format!("{chain}_{network}")
}

impl Options {
    pub fn data_dir(&self) -> Result<PathBuf> {
        self.data_dir.clone().map_or_else(chainsink_server::default_data_dir, Ok)
    }

    pub fn database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    /// With this database, unless `--database` names one.
    pub fn or_database(&self, url: impl FnOnce() -> Result<String>) -> Result<Self> {
        Ok(Self {
            database: Some(self.database.clone().map_or_else(url, Ok)?),
            data_dir: self.data_dir.clone(),
        })
    }

    fn external(&self) -> Result<Option<Location>> {
        let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        if self.database.is_none() && is_set("PGSERVICE") {
            refuse!("PGSERVICE is set, and chainsink does not read service files"; "name the database with --database");
        }
        let by_variables = || NAMING_VARIABLES.into_iter().any(is_set).then(|| "postgresql://".to_owned());
        Ok(self.database.clone().or_else(by_variables).map(|url| Location { url, server: None }))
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

    pub fn existing(&self, choice: &Choice, stop: &Stop) -> Result<Location> {
        if choice.files.parquet.is_some() {
            refuse!(
                "this command needs a database, and Parquet files are named";
                "leave out --parquet, CHAINSINK_PARQUET and the setting parquet"
            );
        }
        // A settings file for Bitcoin may name its network by a file.
        let choice = choice.network.as_deref().filter(|name| !name.ends_with(".toml"));
        let matches = |name: &&String| {
            choice.is_none_or(|choice| *name == choice || name.split('_').any(|part| part == choice))
        };
        if let Some(external) = self.external()? {
            if let Some(choice) = choice {
                let reader = Reader::open(&external.target()?, stop)?;
                let held = database_name(reader.chain(), reader.network());
                if !matches(&&held) {
                    refuse!(
                        "{} holds {held}, not {choice}", external.target()?;
                        "check --network, and --database, CHAINSINK_DATABASE and the PG* variables"
                    );
                }
            }
            return Ok(external);
        }
        let (server, names) = self.private_databases(stop)?;
        match (&names.iter().filter(matches).collect::<Vec<_>>()[..], choice) {
            ([name], _) => Ok(Location { url: server.url(name), server: Some(server) }),
            ([], Some(choice)) => {
                refuse!("the private server has no database for {choice}"; "it has: {}", names.join(", "))
            }
            _ => {
                refuse!("the private server has several databases"; "choose one with --network: {}", names.join(", "))
            }
        }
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
        refuse!(
            "nothing has been synced into {}", data_dir.display();
            "run chainsink sync first, or pass the --data-dir or --database that it used"
        )
    }
}
