//! The `blocks` folder of Bitcoin Core or SV Node.
//!
//! A node writes blocks as they arrive, so the files may hold block 102 before 101, blocks that lost a fork, and a
//! torn block from a crash. The node's own index is locked while it runs. Opening the folder therefore reads every
//! header, and links each to its parent. Blocks are then given in the order of the best chain, each as a child of
//! the one before.

mod file;
mod index;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use chainsink_engine::{
    Budget, History, LiveSink, Located, Point, RawBlocks, Source, Stop, WithHint, check_stop, on_threads,
    refuse,
};
use itertools::Itertools;
use tracing::{info, warn};

use self::file::{FileSlice, Frame, Skipped, XorKey};
use self::index::{After, BlockIndex, IndexEntry, name_of};
use super::Whereabouts;
use super::node::DEEPEST_FORK;
use crate::hash::{Hash, reversed, to_hex};
use crate::header::{HEADER_BYTES, Header};
use crate::network::Network;
use crate::piece::Cutter;

/// The blocks that were in the folder when it was opened.
#[derive(Clone)]
pub struct BlockFiles {
    folder: Arc<BlocksFolder>,
    index: Arc<BlockIndex>,
}

struct BlocksFolder {
    /// The block files with their numbers, in order.
    files: Vec<(u64, PathBuf)>,
    key: XorKey,
    max_tx_bytes: usize,
}

impl BlocksFolder {
    /// `named` is the blocks folder, or the node's data folder.
    fn find(named: &Path, network: &Network, max_tx_bytes: usize) -> Result<Self> {
        for path in [named.to_owned(), named.join(network.folder).join("blocks"), named.join("blocks")] {
            let names = match std::fs::read_dir(&path) {
                Err(_) if path != named => continue,
                names => names?,
            };
            let numbered = names.filter_map_ok(|entry| {
                let number =
                    entry.file_name().to_str()?.strip_prefix("blk")?.strip_suffix(".dat")?.parse().ok()?;
                Some((number, entry.path()))
            });
            let mut files: Vec<_> = numbered.try_collect()?;
            files.sort();
            if !files.is_empty() {
                return Ok(Self { files, key: read_key(&path.join("xor.dat"))?, max_tx_bytes });
            }
        }
        anyhow::bail!("it has no blk00000.dat or the like")
    }

    fn open(&self, file: u32) -> Result<FileSlice> {
        let path = self.path(file);
        FileSlice::whole(path, self.key).with_context(|| format!("cannot read {}", path.display()))
    }

    fn path(&self, file: u32) -> &Path {
        &self.files[file as usize].1
    }

    fn header(&self, entry: &IndexEntry) -> Result<Header> {
        let bytes = self.open(entry.file)?.bytes(entry.start, HEADER_BYTES as u64)?;
        Ok(Header::new(bytes.first_chunk().context("a block file has shrunk")?))
    }

    /// Refuses another network's files by their first bytes, so that the user need not wait for a scan of them all.
    fn check_magic(&self, network: &Network) -> Result<()> {
        let start = self.open(0)?.bytes(0, 4)?;
        let others =
            Network::known().into_iter().filter(|other| other.magic == *start && other.magic != [0; 4]);
        let others = others.map(|other| other.name).join(" or ");
        if start != network.magic && !others.is_empty() {
            refuse!("these block files are of {others}, not of {}", network.name; "pass that --network");
        }
        Ok(())
    }

    fn scan(
        &self,
        network: &Network,
        threads: usize,
        stop: &Stop,
    ) -> Result<(Vec<IndexEntry>, Vec<Skipped>)> {
        let next_file = AtomicU32::new(0);
        let scanned = on_threads(threads, || {
            let (mut entries, mut skipped) = (Vec::new(), Vec::new());
            let files = std::iter::repeat_with(|| next_file.fetch_add(1, Ordering::Relaxed));
            for file in files.take_while(|&file| (file as usize) < self.files.len()) {
                check_stop(stop)?;
                let list = |Frame { header, block, is_damaged }| {
                    let (name, parent, bits) =
                        (name_of(&header.hash), name_of(&header.parent()), header.bits());
                    let (start, length) = (block.start, block.end - block.start);
                    entries.push(IndexEntry { name, parent, bits, is_damaged, file, start, length });
                };
                let scanned = self.open(file)?.scan(network, self.max_tx_bytes, list);
                skipped.push(scanned.with_context(|| format!("cannot read {}", self.path(file).display()))?);
            }
            Ok((entries, skipped))
        })?;
        let (entries, skipped): (Vec<_>, Vec<_>) = scanned.into_iter().unzip();
        Ok((itertools::concat(entries), itertools::concat(skipped)))
    }
}

fn read_key(path: &Path) -> Result<XorKey> {
    if !path.try_exists()? {
        return Ok(XorKey::default());
    }
    let key = std::fs::read(path).context("cannot read xor.dat")?;
    key.try_into().ok().context("xor.dat is not 8 bytes long").hint("restore the node's own xor.dat")
}

impl BlockFiles {
    /// Reads every header. `node_tip` decides which chain is best, since the files also hold rejected blocks.
    pub fn open(
        named: &Path,
        network: &Network,
        node_tip: Option<Hash>,
        budget: &Budget,
        stop: &Stop,
    ) -> Result<Self> {
        let folder = BlocksFolder::find(named, network, budget.item_bytes)
            .with_context(|| format!("cannot read blocks from {}", named.display()))
            .hint("give --blocks-dir the node's blocks folder, as a user who may read it")?;
        folder.check_magic(network)?;
        info!("reading the headers in {} block files", folder.files.len());
        let (entries, skipped) = folder.scan(network, budget.jobs, stop)?;
        if entries.is_empty() {
            refuse!(
                "{} has no whole block of {}", named.display(), network.name;
                "check --network, and that the node's xor.dat, if it has one, is beside the block files"
            );
        }
        let index = BlockIndex::new(entries, node_tip.as_ref().map(name_of));
        let files = Self { folder: Arc::new(folder), index: Arc::new(index) };
        files.check_network(network)?;
        files.report(&skipped)?;
        Ok(files)
    }

    fn blocks_after(&self, tip: Option<&Point>) -> Option<After<'_>> {
        self.index.after(tip.map_or(0, |tip| name_of(&reversed(&tip.hash))))
    }

    fn rooted_at_genesis(&self) -> Option<&[u32]> {
        self.index.chains.iter().find(|chain| chain.root == 0).map(|chain| &chain.blocks[..])
    }

    fn check_network(&self, network: &Network) -> Result<()> {
        for height in network.landmarks() {
            if let Some(&ordinal) = self.rooted_at_genesis().and_then(|blocks| blocks.get(height as usize)) {
                network
                    .check_block(height, &self.folder.header(&self.index.entries[ordinal as usize])?.hash)?;
            }
        }
        Ok(())
    }

    fn report(&self, skipped: &[Skipped]) -> Result<()> {
        match skipped.iter().map(|skipped| skipped.torn).sum() {
            0u64 => {}
            torn => info!("passed over {torn} blocks that are not written to their end"),
        }
        match skipped.iter().map(|skipped| skipped.without_work).sum() {
            0u64 => {}
            count => warn!("passed over {count} blocks that lack their proof of work"),
        }
        let loose = self.index.chains.iter().filter(|chain| chain.root != 0);
        let Some(longest) = loose.max_by_key(|chain| chain.blocks.len()) else { return Ok(()) };
        if self.index.chains.len() == 1 {
            return Ok(());
        }
        let gap = self.folder.files.iter().tuple_windows().find(|(one, next)| one.0 + 1 < next.0);
        if let (Some(((before, _), _)), Some(_)) = (gap, self.rooted_at_genesis()) {
            refuse!(
                "blk{:05}.dat is missing, and later blocks need it", before + 1;
                "restore it, or use --rpc alone"
            );
        }
        let parent = self.folder.header(&self.index.entries[longest.blocks[0] as usize])?.parent();
        warn!(
            "the files lack the block {}, which {} others follow; \
             the node is still syncing, is pruned, or has a damaged file",
            to_hex(&parent),
            longest.blocks.len()
        );
        Ok(())
    }

    /// Looks for the block on the best chain from genesis.
    pub fn locate(&self, hash: &Hash) -> Whereabouts {
        let blocks = self.rooted_at_genesis().unwrap_or_default();
        let is_it = |&ordinal: &u32| self.index.entries[ordinal as usize].name == name_of(hash);
        Whereabouts {
            height: blocks.iter().position(is_it).map(|height| height as u64),
            reach: (blocks.len() as u64).checked_sub(1),
        }
    }

    /// About how much memory the list of blocks takes.
    pub fn bytes(&self) -> usize {
        100 * self.index.entries.len()
    }
}

impl History for BlockFiles {
    fn after(&self, tip: Option<&Point>) -> Result<Located> {
        let height = tip.map_or(0, |tip| tip.height + 1);
        let blocks = match self.blocks_after(tip) {
            Some(After::Blocks(blocks)) => blocks.to_vec(),
            Some(After::Outdone) => return Ok(Located::Forked),
            None if tip.is_none() => refuse!(
                "the block files do not start at genesis";
                "a pruned node's files need a --snapshot to start from; otherwise restore the first files"
            ),
            None if self.rooted_at_genesis().is_some_and(|blocks| blocks.len() as u64 > height) => {
                return Ok(Located::Forked);
            }
            Some(After::Nothing) | None => return Ok(Located::Behind),
        };
        let bytes = blocks.iter().map(|&ordinal| self.index.entries[ordinal as usize].length).sum();
        let source =
            BlockReader { files: self.clone(), left: (height..).zip(blocks), open: None, block: None };
        Ok(Located::Found { source: Box::new(source), bytes })
    }

    fn is_stored(&self, sink: &dyn LiveSink, tip: &Point) -> Result<Option<bool>> {
        // The files may have the database's tip on a branch that is as good as their best.
        if self.blocks_after(Some(tip)).is_some() {
            return Ok(None);
        }
        let mut is_stored = None;
        if let Some(blocks @ [.., last]) = self.rooted_at_genesis() {
            let hash = reversed(&self.folder.header(&self.index.entries[*last as usize])?.hash);
            sink.read(
                &format!("SELECT hash FROM block WHERE height = {}", blocks.len() - 1),
                &mut |stored| {
                    is_stored = Some(stored == hash);
                    Ok(())
                },
            )?;
        }
        if is_stored.is_none() {
            warn!("the files add nothing: they lack {tip}, and have no block to compare with a stored one");
        }
        Ok(is_stored)
    }

    fn finality(&self) -> u64 {
        DEEPEST_FORK
    }

    fn count_after(&self, tip: Option<&Point>) -> Option<u64> {
        match self.blocks_after(tip) {
            Some(After::Blocks(blocks)) => Some(blocks.len() as u64),
            _ => Some(0),
        }
    }
}

struct BlockReader<I> {
    files: BlockFiles,
    /// The blocks still to read, each as its height and its ordinal in the index.
    left: I,
    open: Option<(u32, FileSlice)>,
    block: Option<(u64, IndexEntry, Option<Cutter<FileSlice>>)>,
}

impl<I: Iterator<Item = (u64, u32)> + Send> Source for BlockReader<I> {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, _: &Stop) -> Result<()> {
        let BlockFiles { folder, index } = &self.files;
        while blocks.bytes.len() < bytes {
            if self.block.is_none()
                && let Some((height, ordinal)) = self.left.next()
            {
                self.block = Some((height, index.entries[ordinal as usize], None));
            }
            let Some((height, entry, cutter)) = &mut self.block else { break };
            let file = match self.open.take() {
                Some((number, file)) if number == entry.file => file,
                _ => folder.open(entry.file)?,
            };
            let mut cut = || match cutter {
                Some(cutter) => cutter.cut(&mut blocks.bytes),
                None => {
                    let new =
                        Cutter::new(file.part(entry.start, entry.length), *height, folder.max_tx_bytes)?;
                    cutter.insert(new).cut(&mut blocks.bytes)
                }
            };
            let has_more = cut()
                .with_context(|| {
                    format!(
                        "cannot read block {height}, at byte {} of {}",
                        entry.start,
                        folder.path(entry.file).display()
                    )
                })
                .hint("the file is damaged: restore it, or use --rpc alone")?;
            self.open = Some((entry.file, file));
            if has_more {
                blocks.ends.push(blocks.bytes.len());
            } else {
                self.block = None;
            }
        }
        Ok(())
    }
}
