//! hived's block log: one file or numbered parts, which hold irreversible blocks only.

mod history;
mod part;
mod record;
mod unpack;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};
use itertools::Itertools;
use tracing::info;

pub use self::history::LogHistory;
use self::part::LogPart;
use crate::Genesis;

const WAY_OUT: &str = "give --block-log the file block_log, or the folder with it or its parts";

pub struct BlockLog {
    /// In order, each with the number of its first block.
    files: Vec<(u32, PathBuf)>,
    dictionaries: PathBuf,
    /// Known if the log has block 1.
    pub genesis: Option<Genesis>,
}

fn part_number(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("block_log_part.")?.parse().ok()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let parts = paths.filter(|path| part_number(path).is_some()).sorted_by_key(|path| part_number(path));
    match parts.collect_vec() {
        parts if parts.is_empty() => {
            [folder.join("block_log")].into_iter().filter(|path| path.is_file()).collect()
        }
        parts => parts,
    }
}

impl BlockLog {
    /// Without a folder of dictionaries, they are sought beside the log.
    pub fn open(path: &Path, dictionaries: Option<&Path>) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let is_folder = path
            .metadata()
            .with_context(|| format!("cannot open {}", path.display()))
            .hint(WAY_OUT)?
            .is_dir();
        let folder = if is_folder { &path } else { path.parent().unwrap_or(&path) };
        let paths = match files_in(folder) {
            _ if !is_folder && part_number(&path).is_none() => vec![path.clone()],
            paths if paths.is_empty() => files_in(&folder.join("blockchain")),
            paths => paths,
        };
        let dictionaries = dictionaries.or_else(|| paths.first()?.parent()).unwrap_or(folder).to_owned();
        let mut log = Self { files: Vec::new(), dictionaries, genesis: None };
        for (position, path) in paths.into_iter().with_position() {
            let mut part = LogPart::open(&path, &log.dictionaries)?;
            if matches!(position, itertools::Position::Last | itertools::Position::Only) {
                match part.find_end()? {
                    0 => {}
                    torn => info!(
                        "the last {torn} bytes of {} are no whole block, and are left out",
                        path.display()
                    ),
                }
            }
            if part.end > 0 {
                let (first, genesis) = part.next_header(|header| (header.number, Genesis::of(header)))?;
                log.genesis = log.genesis.or((first == 1).then_some(genesis));
                log.files.push((first, path));
            }
        }
        if log.files.is_empty() {
            refuse!("{} has no blocks", path.display(); "{WAY_OUT}");
        }
        Ok(log)
    }

    fn part(&self, ordinal: usize) -> Result<LogPart> {
        let mut part = LogPart::open(&self.files[ordinal].1, &self.dictionaries)?;
        part.find_end()?;
        Ok(part)
    }

    fn last_number(&self) -> Result<u32> {
        self.part(self.files.len() - 1)?.last_number()
    }
}
