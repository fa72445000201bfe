//! `chainsink completions` and `chainsink man`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use chainsink_engine::WithHint;

use crate::commands::{Command, Environment};

/// Print a script that completes commands and flags in a shell
#[derive(clap::Parser)]
#[command(name = "completions")]
#[group(skip)]
pub struct Completions {
    shell: clap_complete::Shell,
}

/// Write a man page for each command
#[derive(clap::Parser)]
#[command(name = "man")]
#[group(skip)]
pub struct Pages {
    /// Where to write them, such as ~/.local/share/man/man1
    folder: PathBuf,
}

impl Command for Completions {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut environment.program.definition(), "chainsink", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}

impl Command for Pages {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(environment.program.definition(), &self.folder))
            .with_context(|| format!("cannot write to {}", self.folder.display()))
            .hint("name a folder that you may write to")
    }
}
