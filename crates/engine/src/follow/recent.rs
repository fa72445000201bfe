//! The blocks that a fork could still undo, and the rival chain that might.
//!
//! Say that we have A-B-C, and a node sends C' after B. That is no reason to undo C, since the rival is not longer. So C' is
//! put aside, and only when D' comes do we go back to B and take both. No block is undone for a chain that has not
//! arrived, and none that is deeper than the chain's finality.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::SpooledTempFile;

use crate::block::{Hash, Header, Point};
use crate::source::RawBlocks;

const RIVAL_BYTES_IN_MEMORY: usize = 2 << 20;

pub struct RecentBlocks {
    /// Oldest first, and never empty. `None` is genesis.
    ours: VecDeque<Option<Point>>,
    /// How many blocks lead to the oldest.
    first_blocks: u64,
    finality: u64,
    /// The rival's blocks, each with where it ends in `rival_bytes`.
    rival: Vec<(Point, u64)>,
    /// The ordinal in `ours` of the rival's parent.
    fork: usize,
    rival_bytes: SpooledTempFile,
    spill_folder: PathBuf,
    /// After a switch, how many of the rival's blocks have become ours.
    adopted: Option<usize>,
    /// See [`Node::starts_anywhere`](crate::Node::starts_anywhere).
    pub starts_anywhere: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It follows our tip, and is now our tip.
    Extends,
    /// It is ours already, or on a rival chain that is not better so far.
    Wait,
    /// Its chain is better. All after this many blocks must be undone.
    Switch(u64),
    /// Its parent is unknown, or too old to go back to.
    TooDeep,
}

/// Genesis is below height 0.
fn rank(point: &Option<Point>) -> u64 {
    point.map_or(0, |point| point.height.saturating_add(1))
}

fn hash(point: &Option<Point>) -> Option<Hash> {
    point.map(|point| point.hash)
}

impl RecentBlocks {
    /// `points` are our last blocks, oldest first, and `blocks` lead to the last of them.
    pub fn new(points: Vec<Option<Point>>, blocks: u64, finality: u64, folder: &Path) -> Self {
        let mut recent = Self {
            first_blocks: blocks + 1 - points.len() as u64,
            ours: points.into(),
            finality,
            rival: Vec::new(),
            fork: 0,
            rival_bytes: tempfile::spooled_tempfile_in(RIVAL_BYTES_IN_MEMORY, folder),
            spill_folder: folder.to_owned(),
            adopted: None,
            starts_anywhere: false,
        };
        recent.forget_final();
        recent
    }

    pub fn tip(&self) -> Option<Point> {
        self.ours.back().copied().flatten()
    }

    /// How long our part of the chain is.
    pub fn held(&self) -> u64 {
        if self.starts_anywhere {
            self.first_blocks + self.ours.len() as u64 - 1
        } else {
            self.tip().map_or(0, |tip| tip.height)
        }
    }

    /// Newest first, each with how many blocks lead to it.
    pub fn all(&self) -> impl Iterator<Item = (u64, Option<Point>)> {
        self.ours
            .iter()
            .enumerate()
            .rev()
            .map(|(ordinal, point)| (self.first_blocks + ordinal as u64, *point))
    }

    /// Drops the blocks after one of ours.
    pub fn go_back(&mut self, to: Point) -> Verdict {
        let Some(ordinal) = self.ours.iter().rposition(|ours| *ours == Some(to)) else {
            return Verdict::TooDeep;
        };
        self.ours.truncate(ordinal + 1);
        self.rival.clear();
        Verdict::Switch(self.first_blocks + ordinal as u64)
    }

    fn forget_final(&mut self) {
        let oldest = rank(&self.tip()).saturating_sub(self.finality);
        while self.ours.pop_front_if(|point| rank(point) < oldest).is_some() {
            self.first_blocks += 1;
        }
    }

    /// Lets no fork undo the blocks up to this height. False while a rival makes it unclear whose they are.
    pub fn make_final(&mut self, height: u64) -> bool {
        while self.rival.is_empty() && self.ours.len() > 1 && rank(&self.ours[1]) <= height.saturating_add(1)
        {
            self.ours.pop_front();
            self.first_blocks += 1;
        }
        self.rival.is_empty()
    }

    fn extend(&mut self, point: Point) {
        self.ours.push_back(Some(point));
        self.forget_final();
    }

    pub fn weigh(
        &mut self,
        Header { point, parent }: Header,
        bytes: &[u8],
        wins_ties: bool,
    ) -> Result<Verdict> {
        if parent == hash(&self.tip()) {
            if parent.is_some() || !self.starts_anywhere {
                check_step(self.tip(), point)?;
            }
            self.rival.clear();
            self.extend(point);
            return Ok(Verdict::Extends);
        }
        if let Some(ordinal) = self.rival.iter().rposition(|(rival, _)| Some(rival.hash) == parent) {
            check_step(Some(self.rival[ordinal].0), point)?;
            self.rival.truncate(ordinal + 1);
        } else if self.ours.iter().rev().any(|ours| hash(ours) == Some(point.hash)) {
            return Ok(Verdict::Wait);
        } else if let Some(ordinal) = self.ours.iter().rposition(|ours| hash(ours) == parent) {
            check_step(self.ours[ordinal], point)?;
            self.rival.clear();
            self.fork = ordinal;
        } else {
            return Ok(Verdict::TooDeep);
        }
        // Blocks that add no height could otherwise pile up without end.
        ensure!(self.rival.len() as u64 <= 2 * self.finality + 2, "it sends a fork that never grows");
        self.keep_rival(point, bytes).context("cannot put a fork's blocks aside")?;
        if rank(&Some(point)) + u64::from(wins_ties) <= rank(&self.tip()) {
            return Ok(Verdict::Wait);
        }
        self.ours.truncate(self.fork + 1);
        self.adopted = Some(0);
        Ok(Verdict::Switch(self.first_blocks + self.fork as u64))
    }

    fn keep_rival(&mut self, point: Point, bytes: &[u8]) -> io::Result<()> {
        let start = self.rival_bytes.seek(SeekFrom::Start(self.rival.last().map_or(0, |(_, end)| *end)))?;
        if start as usize + bytes.len() > RIVAL_BYTES_IN_MEMORY {
            std::fs::create_dir_all(&self.spill_folder)?;
        }
        self.rival_bytes.write_all(bytes)?;
        self.rival.push((point, start + bytes.len() as u64));
        Ok(())
    }

    /// After a switch, hands over the winner's next block. False once there is none.
    pub fn adopt_next(&mut self, blocks: &mut RawBlocks) -> Result<bool> {
        let Some(ordinal) = self.adopted else { return Ok(false) };
        let (point, end) = self.rival[ordinal];
        let start = ordinal.checked_sub(1).map_or(0, |before| self.rival[before].1);
        let mut bytes = vec![0; (end - start) as usize];
        self.rival_bytes.seek(SeekFrom::Start(start))?;
        self.rival_bytes.read_exact(&mut bytes).context("cannot read a fork's blocks back")?;
        blocks.push(&bytes);
        self.extend(point);
        if ordinal + 1 < self.rival.len() {
            self.adopted = Some(ordinal + 1);
        } else {
            self.adopted = None;
            self.rival.clear();
        }
        Ok(true)
    }
}

/// Chains are compared by height, so a block may not claim more than one above its parent.
fn check_step(parent: Option<Point>, point: Point) -> Result<()> {
    let follows = parent.map_or(point.height <= 1, |parent| {
        point.height.checked_sub(parent.height).is_some_and(|step| step <= 1) && point.slot >= parent.slot
    });
    ensure!(follows, "it sent {point}, whose height or slot cannot follow its parent's");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FINALITY: u64 = 5;

    fn point(branch: u8, height: u64) -> Point {
        Point { height, slot: height, hash: [[branch, height as u8]; 16].as_flattened().try_into().unwrap() }
    }

    fn ours_up_to_20() -> RecentBlocks {
        RecentBlocks::new(
            (10..=20).map(|height| Some(point(0, height))).collect(),
            21,
            FINALITY,
            &std::env::temp_dir(),
        )
    }

    /// The verdicts on a branch that leaves ours after `fork`.
    fn offer(recent: &mut RecentBlocks, fork: u64, tip: u64, wins_ties: bool) -> Vec<Verdict> {
        let weigh = |height: u64| {
            let parent = Some(point(u8::from(height - 1 > fork), height - 1).hash);
            recent.weigh(Header { point: point(1, height), parent }, &[height as u8; 3], wins_ties).unwrap()
        };
        (fork + 1..=tip).map(weigh).collect()
    }

    #[test]
    fn a_rival_wins_only_once_it_is_longer_and_then_hands_over_its_blocks() {
        let mut recent = ours_up_to_20();
        assert_eq!(offer(&mut recent, 18, 21, false), [Verdict::Wait, Verdict::Wait, Verdict::Switch(19)]);
        let mut blocks = RawBlocks::default();
        while recent.adopt_next(&mut blocks).unwrap() {}
        assert_eq!(blocks.iter().collect::<Vec<_>>(), [[19; 3], [20; 3], [21; 3]]);
        assert_eq!(recent.all().next(), Some((22, Some(point(1, 21)))));
    }

    #[test]
    fn a_trusted_node_settles_a_tie() {
        assert_eq!(offer(&mut ours_up_to_20(), 19, 20, true), [Verdict::Switch(20)]);
    }

    #[test]
    fn a_fork_may_be_as_deep_as_finality_and_no_deeper() {
        assert_eq!(offer(&mut ours_up_to_20(), 20 - FINALITY, 21, false).pop(), Some(Verdict::Switch(16)));
        assert_eq!(offer(&mut ours_up_to_20(), 19 - FINALITY, 15, false), [Verdict::TooDeep]);
    }

    #[test]
    fn a_block_cannot_win_by_claiming_height() {
        let header = Header { point: point(1, 99), parent: Some(point(0, 19).hash) };
        assert!(ours_up_to_20().weigh(header, &[], false).is_err());
    }
}
