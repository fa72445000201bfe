//! The manifest: which files are whole, and where to go on. It is written last, and all at once.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU64;

use anyhow::{Context, Result};
use chainsink_engine::{Hash, Point, Position, WithHint, refuse};
use serde::{Deserialize, Serialize};

use crate::Target;
use crate::names::MANIFEST;
use crate::storage::Storage;

pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub(crate) format: u32,
    pub chain: String,
    pub network: String,
    #[serde(with = "hex")]
    pub(crate) genesis: Hash,
    /// Random, and part of every file's name.
    pub(crate) data_set: String,
    /// Counts the runs. Only the last may write.
    pub(crate) run: u64,
    /// Tells apart two runs that start at once.
    pub(crate) writer: u32,
    pub partition_blocks: NonZeroU64,
    pub groups: Vec<String>,
    pub layout: String,
    pub(crate) from_snapshot: bool,
    /// Each table's columns.
    pub(crate) tables: BTreeMap<String, Vec<String>>,
    /// The tables that a cursor's `next_ids` are of, written or not.
    pub(crate) counters: Vec<String>,
    /// `None` until something is published.
    pub(crate) cursor: Option<Cursor>,
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) ranges: Vec<Range>,
}

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub path: String,
    pub cursor: Cursor,
}

/// Blocks whose rows are in these files, and in no others.
#[derive(Serialize, Deserialize)]
pub struct Range {
    pub first_height: u64,
    pub last_height: u64,
    pub files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

/// A [`Position`] that people can read too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor {
    blocks: u64,
    tip: Option<Tip>,
    next_ids: Vec<u64>,
    #[serde(with = "hex")]
    state: Vec<u8>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tip {
    height: u64,
    slot: u64,
    #[serde(with = "hex")]
    hash: Hash,
}

impl From<Position> for Cursor {
    fn from(Position { blocks, tip, next_ids, state }: Position) -> Self {
        Self {
            blocks,
            tip: tip.map(|Point { height, slot, hash }| Tip { height, slot, hash }),
            next_ids,
            state,
        }
    }
}

impl Cursor {
    pub fn position(&self) -> Position {
        let Self { blocks, tip, next_ids, state } = self.clone();
        Position {
            blocks,
            tip: tip.map(|Tip { height, slot, hash }| Point { height, slot, hash }),
            next_ids,
            state,
        }
    }
}

impl Manifest {
    /// Reads the manifest, without disturbing a run that is writing.
    pub fn read(target: &Target) -> Result<Self> {
        match target.storage.read_manifest()? {
            Some((bytes, _)) => Self::parse(&bytes),
            None => {
                refuse!(
                    "nothing has been synced into {target}";
                    "pass the --parquet that chainsink sync was given"
                )
            }
        }
    }

    /// Like [`read`](Self::read), but fails unless all the files that it lists are there.
    pub fn read_checked(target: &Target) -> Result<Self> {
        let manifest = Self::read(target)?;
        manifest.check_files(&*target.storage)?;
        Ok(manifest)
    }

    /// Fails if a listed file is missing or has another size. Readers would silently get too few rows.
    pub(crate) fn check_files(&self, storage: &dyn Storage) -> Result<()> {
        let mut sizes = HashMap::new();
        for table in self.tables.keys() {
            sizes.extend(storage.list(table)?);
        }
        let mut damaged = self.files().filter(|file| sizes.get(&file.path) != Some(&file.bytes));
        let Some(File { path, bytes, .. }) = damaged.next() else { return Ok(()) };
        let fault = match sizes.get(path) {
            Some(found) => format!("has {found} bytes in place of {bytes}"),
            None => "is missing".to_owned(),
        };
        let others = match damaged.count() {
            0 => String::new(),
            count => format!(", and {count} more of its files are missing or have another size"),
        };
        refuse!(
            "{storage} is incomplete: {path} {fault}{others}";
            "restore what {MANIFEST} lists from a copy, or write to a new folder"
        )
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Start {
            format: u32,
        }
        if serde_json::from_slice(bytes).is_ok_and(|Start { format }| format > FORMAT) {
            refuse!("{MANIFEST} is of a later release"; "upgrade chainsink");
        }
        serde_json::from_slice(bytes)
            .with_context(|| format!("{MANIFEST} is damaged"))
            .hint("restore it, or write to a new folder")
    }

    /// The chain's state at the cursor, serialised.
    pub fn state(&self) -> Option<&[u8]> {
        self.cursor.as_ref().map(|cursor| &cursor.state[..])
    }

    pub fn tip(&self) -> Option<Point> {
        self.cursor.as_ref().and_then(|cursor| cursor.position().tip)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &File> {
        self.ranges.iter().flat_map(|range| &range.files)
    }

    /// For each table: its files, rows and bytes.
    pub fn totals(&self) -> BTreeMap<&str, [u64; 3]> {
        let mut totals = BTreeMap::new();
        for File { path, rows, bytes } in self.files() {
            let sums: &mut [u64; 3] = totals.entry(path.split('/').next().unwrap_or(path)).or_default();
            *sums = [sums[0] + 1, sums[1].saturating_add(*rows), sums[2].saturating_add(*bytes)];
        }
        totals
    }
}
