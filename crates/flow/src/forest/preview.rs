//! Which outcomes may be read and shown ahead of their seal.

use super::Forest;
use super::level::{Level, Preview, Vertex};
use crate::ids::Id;

/// When a result's outcomes are worth showing.
#[derive(Clone, Debug)]
pub struct Agreement {
    pub executors: usize,
    /// If this names any executors, one of them must be among those that agree.
    pub required: Vec<Id>,
}

impl Agreement {
    fn is_met_by(&self, result: &Vertex) -> bool {
        result.executors.len() >= self.executors
            && (self.required.is_empty() || self.required.iter().any(|id| result.executors.contains(id)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Review {
    Read { height: u64, ticket: u64 },
    Discard { height: u64 },
}

impl Forest {
    /// Starts up to `most` readings, and ends those that can no longer be trusted.
    ///
    /// A node does not say which result an outcome came from. So nothing is shown from the first unsealed block that
    /// has rival results, even abandoned ones, nor while blocks are finalized whose receipts we do not see.
    pub fn review(&mut self, mut most: usize) -> Vec<Review> {
        let (mut reviews, reaches_tip) = (Vec::new(), self.reaches_tip());
        if !reaches_tip && self.previews == 0 {
            return reviews;
        }
        let has_heard_all = self.end() >= self.loadable_to();
        let (mut parent, mut is_clear) = (self.root, true);
        for (height, level) in (self.first..).zip(&mut self.levels) {
            let only = level.results.first().filter(|only| !level.is_contested && !only.is_abandoned);
            is_clear = level.seal.is_some()
                || (is_clear && only.is_some_and(|only| parent.is_none_or(|parent| parent == only.previous)));
            parent = level.seal.or(only.map(|only| only.id));
            let shown = only.filter(|only| reaches_tip && is_clear && self.agreement.is_met_by(only));
            match (level.preview, shown) {
                (Some(_), None) => {
                    (level.preview, self.previews) = (None, self.previews - 1);
                    reviews.push(Review::Discard { height });
                }
                (None, Some(result)) if has_heard_all && height > self.heads.sealed && most > 0 => {
                    (self.tickets, self.previews, most) = (self.tickets + 1, self.previews + 1, most - 1);
                    level.preview = Some(Preview { result: result.id, ticket: self.tickets, is_done: false });
                    reviews.push(Review::Read { height, ticket: self.tickets });
                }
                _ => {}
            }
        }
        reviews
    }

    /// Says whether the reading is still wanted.
    pub fn end_preview(&mut self, height: u64, ticket: u64) -> bool {
        let Some(Level { preview: Some(preview), .. }) = self.level_mut(height) else { return false };
        let is_current = preview.ticket == ticket;
        preview.is_done |= is_current;
        is_current
    }
}
