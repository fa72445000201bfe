//! `chainsink serve`

use std::io::Write;

use anyhow::Result;
use chainsink_engine::pause;

use crate::commands::{Behaviour, Command, Environment};
use crate::location::LocationArgs;

/// Keep the private server up, and print the URLs of its databases
#[derive(clap::Parser)]
#[command(name = "serve")]
#[group(skip)]
pub struct Options {}

impl Command for Options {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { location, stop, .. } = *environment;
        let (server, databases) = location.private_databases(stop)?;
        for database in databases {
            writeln!(std::io::stdout(), "{}", server.url(&database))?;
        }
        tracing::info!("serving until Ctrl-C");
        while pause(std::time::Duration::from_secs(3600), stop).is_ok() {}
        Ok(())
    }

    fn behaviour(&self, location: &LocationArgs) -> Behaviour {
        Behaviour { is_service: true, uses_private_server: true, ..Behaviour::of_a_task(location) }
    }
}
