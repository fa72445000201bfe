//! `chainsink upgrade-server`

use std::path::PathBuf;

use anyhow::Result;
use chainsink_engine::{check_stop, refuse};
use chainsink_server::{Installation, PrivateServer};
use tracing::info;

use crate::commands::{Command, Environment};

/// Move the private server to a newer PostgreSQL
#[derive(clap::Parser)]
#[command(name = "upgrade-server")]
#[command(
    after_help = "The server moves to the PostgreSQL whose bin folder CHAINSINK_PG_BIN names, or else to the newest \
                        that is installed. Its data is copied, so the disk needs room for it twice."
)]
#[group(skip)]
pub struct Options {
    /// The bin folder of the version that the server has now [default: the installed one]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
}

impl Command for Options {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { location, stop, .. } = *environment;
        let data_dir = location.data_dir()?;
        if !PrivateServer::exists(&data_dir) {
            refuse!(
                "there is no private server in {}", data_dir.display();
                "pass the --data-dir that chainsink sync used; a server of your own is upgraded with pg_upgrade"
            );
        }
        let newer = Installation::find()?;
        let before =
            chainsink_server::upgrade(&data_dir, self.from.as_deref(), &newer, &|| check_stop(stop))?;
        let (data_dir, after) = (data_dir.display(), newer.major());
        if before == after {
            info!(
                "the private server in {data_dir} has PostgreSQL {after} already; for a newer one, install it, or set \
             CHAINSINK_PG_BIN to its bin folder"
            );
        } else {
            info!(
                "the private server in {data_dir} has moved from PostgreSQL {before} to {after}, and from now on needs \
             the programs in {}",
                newer.folder().display()
            );
        }
        Ok(())
    }
}
