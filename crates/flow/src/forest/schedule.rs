//! What to load next, and what may be persisted.

use super::Forest;
use super::level::Download;
use crate::ids::Id;

impl Forest {
    /// The height after the last block that exists and fits.
    pub(super) fn loadable_to(&self) -> u64 {
        self.horizon().min(self.heads.finalized.saturating_add(1))
    }

    /// Gives each height once. When the forest is full, the loader waits for a level to be persisted.
    pub fn block_to_load(&mut self) -> Option<u64> {
        let height = self.asked_to.max(self.end());
        if height >= self.loadable_to() {
            return None;
        }
        self.asked_to = height + 1;
        Some(height)
    }

    /// The heights whose sealed results must be asked for, each once.
    ///
    /// Later blocks bring seals and results for nothing. That fails for a result that was left out, for the last blocks
    /// of a spork, and when seals are further behind than the forest is long.
    pub fn seals_to_load(&mut self) -> Vec<u64> {
        let is_starving = self.end() >= self.loadable_to() && self.sealed_to - self.first <= self.bound / 4;
        let by_height = self.heads.sealed.min(self.first + self.bound / 2) + 1;
        let heights =
            self.sealed_to..self.seals_to.max(if is_starving { by_height } else { 0 }).min(self.end());
        let is_wanted = |height: &u64| {
            let level = &mut self.levels[(height - self.first) as usize];
            level.sealed().is_none() && !std::mem::replace(&mut level.is_asked, true)
        };
        heights.filter(is_wanted).collect()
    }

    /// The lowest sealed result whose outcomes are still to be read. The first level goes ahead even without
    /// `has_room`, since only it can make any.
    pub fn start_download(&mut self, has_room: bool) -> Option<(u64, Id)> {
        let height = *self.to_download.first()?;
        if !has_room && height != self.first {
            return None;
        }
        self.to_download.remove(&height);
        let level = self.level_mut(height)?;
        level.download = Download::Running;
        Some((height, level.seal?))
    }

    /// Says whether to keep the download. Without `has_room` it is dropped and done again later, unless it is the
    /// first level's.
    pub fn end_download(&mut self, height: u64, has_room: bool) -> bool {
        let is_kept = has_room || height == self.first;
        let Some(level) = self.level_mut(height) else { return false };
        level.download = if is_kept { Download::Done } else { Download::Pending };
        if !is_kept {
            self.to_download.insert(height);
        }
        is_kept
    }

    /// The next result that is sealed and downloaded, and whose parent has been handed over.
    pub fn hand_over(&mut self) -> Option<u64> {
        if self.level(self.handed_to)?.download != Download::Done {
            return None;
        }
        self.handed_to += 1;
        Some(self.handed_to - 1)
    }

    /// Whether the engine has taken all that was handed over, although the next block is already sealed.
    pub fn is_awaiting_first(&self) -> bool {
        self.handed_to == self.first && self.first <= self.heads.sealed
    }

    /// The oldest result that was handed over becomes the root, and its rivals are dropped.
    pub fn persisted(&mut self) {
        if self.first >= self.handed_to {
            return;
        }
        let Some(level) = self.levels.pop_front() else { return };
        (self.root, self.first) = (level.seal, self.first + 1);
        self.unsealed_results -= level.results.len() - 1;
        self.previews -= usize::from(level.preview.is_some());
        level.results.iter().for_each(|result| _ = self.heights.remove(&result.id));
    }
}
