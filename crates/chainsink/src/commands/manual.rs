//! `chainsink completions` and `chainsink man`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use chainsink_engine::WithHint;
use clap::CommandFactory;

use crate::Cli;

#[derive(clap::Args)]
#[group(skip)]
pub struct Completions {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Pages {
    /// Where to write them, such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub fn print_completions(options: &Completions) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut Cli::command(), "chainsink", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn write_pages(Pages { folder }: &Pages) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))
        .hint("name a folder that you may write to")
}
