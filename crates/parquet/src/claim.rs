//! Becoming a target's one writer, if it holds what this run would write.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroU64;
use std::sync::Arc;

use anyhow::Result;
use chainsink_engine::schema::{Profile, Schema};
use chainsink_engine::{Budget, Identity, Scope, refuse};
use tracing::{info, warn};

use crate::manifest::{FORMAT, Manifest};
use crate::names::{self, MANIFEST, OWN_FOLDER};
use crate::shape::{Field, Shape};
use crate::storage::{Storage, Version};
use crate::writer::{Writer, store_manifest};
use crate::{Parquet, Target};

const PARTITION_BLOCKS: NonZeroU64 = NonZeroU64::new(100_000).unwrap();

pub struct FileOptions<'a> {
    pub schema: &'a Schema,
    pub groups: Vec<String>,
    /// `None` is what the target has, or the default.
    pub partition_blocks: Option<NonZeroU64>,
    /// All files are closed when one is this large.
    pub file_bytes: u64,
}

pub struct Claim<'a> {
    target: &'a Target,
    identity: Identity,
    found: Option<(Manifest, Version)>,
}

impl<'a> Claim<'a> {
    pub fn take(target: &'a Target, identity: Identity) -> Result<Self> {
        target.storage.lock()?;
        let found = target.storage.read_manifest()?;
        let found =
            found.map(|(bytes, version)| anyhow::Ok((Manifest::parse(&bytes)?, version))).transpose()?;
        let claim = Self { target, identity, found };
        if let Some(Manifest { chain, network, genesis, .. }) = claim.published()
            && (chain, genesis) != (&claim.identity.chain, &claim.identity.genesis)
        {
            refuse!(
                "{target} holds {chain} {network}, with another genesis than this {} {}",
                claim.identity.chain, claim.identity.network;
                "give each network a folder of its own"
            );
        }
        Ok(claim)
    }

    /// The manifest, if it lists any blocks. One that does not leaves a run free to choose its settings.
    fn published(&self) -> Option<&Manifest> {
        self.found.as_ref().map(|(manifest, _)| manifest).filter(|manifest| manifest.cursor.is_some())
    }

    /// `None` if nothing is published.
    pub fn profile(&self) -> Option<Profile> {
        self.published().map(|held| Profile { groups: held.groups.clone(), layout: held.layout.clone() })
    }

    /// Shuts earlier runs out, and deletes the files that they did not get to list.
    pub fn open(self, wanted: FileOptions<'_>, budget: &Budget) -> Result<Parquet> {
        let FileOptions { schema, file_bytes, .. } = wanted;
        let partition_blocks = wanted
            .partition_blocks
            .or(self.published().map(|held| held.partition_blocks))
            .unwrap_or(PARTITION_BLOCKS);
        let scope = Scope::of(schema, &wanted.groups).for_archive(partition_blocks);
        check_writable(schema, &scope)?;
        let shapes = Shape::all(schema, scope.written())?;
        let columns =
            |shape: &Arc<Shape>| (shape.name.clone(), shape.fields.iter().map(Field::declaration).collect());
        let fresh = Manifest {
            format: FORMAT,
            chain: self.identity.chain.clone(),
            network: self.identity.network.clone(),
            genesis: self.identity.genesis,
            data_set: hex::encode(rand::random::<[u8; 4]>()),
            run: 1,
            writer: rand::random(),
            partition_blocks,
            groups: wanted.groups,
            layout: schema.layout.clone(),
            from_snapshot: false,
            tables: shapes.iter().map(columns).collect(),
            counters: schema.tables.iter().map(|table| table.name.to_owned()).collect(),
            cursor: None,
            checkpoint: None,
            ranges: Vec::new(),
        };
        let storage = self.target.storage.clone();
        let (manifest, version) = match self.found {
            None => (check_empty(self.target, &fresh).map(|()| fresh)?, None),
            Some((held, version)) if held.cursor.is_none() => {
                (Manifest { data_set: held.data_set, run: held.run + 1, ..fresh }, Some(version))
            }
            Some((held, version)) => {
                check_same(self.target, &held, &fresh)?;
                held.check_files(&*storage)?;
                (
                    Manifest { run: held.run + 1, writer: fresh.writer, counters: fresh.counters, ..held },
                    Some(version),
                )
            }
        };
        store_manifest(&*storage, &manifest, version.as_ref())?;
        storage.check_guard(&serde_json::to_vec(&manifest)?)?;
        sweep(&*storage, &manifest, |run| run < manifest.run)?;
        let writer = Writer::new(storage, manifest, &shapes, file_bytes, budget);
        Ok(Parquet::new(scope, shapes, writer))
    }
}

fn check_writable(schema: &Schema, scope: &Scope) -> Result<()> {
    if let Some(pruning) = &schema.pruning {
        refuse!("rows cannot be pruned from Parquet files, which are never rewritten"; "leave out {}", pruning.flag);
    }
    let outputs = schema.spends.iter().map(|spends| spends.mark.table).filter(|table| scope.writes(table));
    for inputs in outputs.flat_map(|table| schema.parts_of(table.group)).filter(|part| !scope.has(part)) {
        warn!("without the group {}, the files cannot tell which outputs are spent", inputs.name);
    }
    if let Some(group) =
        schema.groups().into_iter().find(|group| scope.has(group) && schema.is_filled_from_outside(group))
    {
        refuse!("the group {} is downloaded into PostgreSQL only", group.name; "leave out --with {}", group.name);
    }
    Ok(())
}

/// Readers would take another's files in a table's folder for rows of ours.
fn check_empty(target: &Target, manifest: &Manifest) -> Result<()> {
    for table in manifest.tables.keys() {
        if let Some((path, _)) = target.storage.list(table)?.first() {
            refuse!("{target} has {path}, but no {MANIFEST}"; "name a new folder, or restore the manifest");
        }
    }
    Ok(())
}

fn check_same(target: &Target, held: &Manifest, wanted: &Manifest) -> Result<()> {
    let mut tables = held.tables.keys().chain(wanted.tables.keys());
    let difference = if held.partition_blocks != wanted.partition_blocks {
        format!("--partition-blocks {}", held.partition_blocks)
    } else if held.groups != wanted.groups {
        format!("the groups {}", held.groups.join(", "))
    } else if held.layout != wanted.layout {
        format!("the layout {}", held.layout)
    } else if let Some(table) = tables.find(|table| held.tables.get(*table) != wanted.tables.get(*table)) {
        format!("another declaration of {table}, or none")
    } else if !wanted.counters.starts_with(&held.counters) {
        "its tables in another order".to_owned()
    } else {
        return Ok(());
    };
    refuse!(
        "{target} was written with {difference}, and its files are never rewritten";
        "go on with the same settings, or write to a new folder"
    )
}

/// Deletes the files of some runs that the manifest does not list.
pub fn sweep(storage: &dyn Storage, manifest: &Manifest, is_over: impl Fn(u64) -> bool) -> Result<()> {
    // An earlier run that published nothing may have had other groups.
    let tables = manifest.tables.keys().chain(&manifest.counters).map(String::as_str);
    let folders: BTreeSet<_> = tables.chain([OWN_FOLDER]).collect();
    let mut present = BTreeMap::new();
    for folder in folders {
        present.extend(storage.list(folder)?);
    }
    let listed: HashSet<&str> = manifest.files().map(|file| &file.path[..]).collect();
    let is_listed = |path: &str| {
        listed.contains(path)
            || manifest.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.path == path)
    };
    present
        .retain(|path, _| !is_listed(path) && names::run_of(path, &manifest.data_set).is_some_and(&is_over));
    if !present.is_empty() {
        info!("deleting {} files that were never published", present.len());
    }
    present.keys().try_for_each(|path| storage.delete(path))
}
