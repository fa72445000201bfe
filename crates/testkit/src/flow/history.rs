//! What a chain remembers: under 100 bytes for each block. The rest is made again from the seed when asked for.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::transactions::Body;
use super::{Fork, Id, Spec, ids};

/// Enough for the blocks that a client has in flight.
const CACHED_BODIES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Link {
    pub id: Id,
    pub winner: Id,
    pub view: u64,
    /// How many blocks above the root are sealed once this one is final.
    pub sealed: u32,
    /// How long the log of executions was when it was built.
    pub executions: u32,
}

/// Receipts that appeared together.
#[derive(Clone, Copy)]
pub struct Execution {
    pub above_root: u32,
    pub fork: Fork,
    /// A bit for each.
    pub executors: u8,
    /// Otherwise only the receipt calls tell of it.
    pub enters_block: bool,
    /// The first receipt for a result brings the result into the block.
    pub brings_result: bool,
}

pub struct History {
    pub spec: Spec,
    pub root_parent: Id,
    pub links: Vec<Link>,
    pub executions: Vec<Execution>,
    /// The id of each rival result, and of its parent.
    pub rivals: HashMap<(u64, Fork), (Id, Fork)>,
    pub skipped_views: u64,
    /// Heights by the start of an id. Only ids that have been given out are here, as no one knows the others.
    told: Mutex<HashMap<u64, u64>>,
    bodies: Mutex<Vec<Option<Arc<Body>>>>,
}

impl History {
    pub fn new(spec: Spec, root_parent: Id) -> Self {
        let mut history = Self {
            spec,
            root_parent,
            links: Vec::new(),
            executions: Vec::new(),
            rivals: HashMap::new(),
            skipped_views: 0,
            told: Mutex::default(),
            bodies: Mutex::new(vec![None; CACHED_BODIES]),
        };
        history.append(0, 0);
        history
    }

    pub fn append(&mut self, view: u64, sealed: u32) {
        let executions = self.executions.len() as u32;
        self.links.push(Link { id: [0; 32], winner: [0; 32], view, sealed, executions });
        let (height, last) = (self.finalized(), self.links.len() - 1);
        self.links[last].id = ids::block(&self.unnamed_header(height), self.spec.era);
        self.links[last].winner = self.compute_result_id(height, Fork::Winner);
    }

    pub fn root(&self) -> u64 {
        self.spec.root_height
    }

    pub fn finalized(&self) -> u64 {
        self.root() + self.links.len() as u64 - 1
    }

    pub fn sealed_as_of(&self, height: u64) -> u64 {
        self.root() + u64::from(self.link(height).sealed)
    }

    pub fn link(&self, height: u64) -> &Link {
        &self.links[(height - self.root()) as usize]
    }

    pub fn result_id(&self, height: u64, fork: Fork) -> Id {
        if fork == Fork::Winner { self.link(height).winner } else { self.rivals[&(height, fork)].0 }
    }

    /// The executions of one block among the first `known` of the log.
    pub fn executions_of(&self, height: u64, known: usize) -> impl Iterator<Item = &Execution> {
        let above_root = (height - self.root()) as u32;
        let sealer = self.links.get(self.links.partition_point(|link| link.sealed < above_root));
        let end = sealer.map_or(known, |link| known.min(link.executions as usize));
        let range: Range<usize> = self.link(height).executions as usize..end;
        self.executions.get(range).unwrap_or_default().iter().filter(move |one| one.above_root == above_root)
    }

    pub fn tell<'a>(&self, height: u64, ids: impl IntoIterator<Item = &'a Id>) {
        self.told.lock().extend(ids.into_iter().filter_map(|id| Some((key(id)?, height))));
    }

    /// The height to look at for an id of any kind. The caller compares the whole id.
    pub fn hint(&self, id: &[u8]) -> Option<u64> {
        self.told.lock().get(&key(id)?).copied()
    }

    pub fn find_block(&self, id: &[u8]) -> Option<u64> {
        self.find(id, |link| link.id == id)
    }

    pub fn find_result(&self, id: &[u8]) -> Option<(u64, Fork)> {
        let hinted = self.hint(id).filter(|&height| self.link(height).winner == id);
        let rival = || self.rivals.iter().find(|(_, (rival, _))| rival == id).map(|(place, _)| *place);
        let winner = |height| (height, Fork::Winner);
        hinted.map(winner).or_else(rival).or_else(|| self.find(id, |link| link.winner == id).map(winner))
    }

    fn find(&self, id: &[u8], matches: impl Fn(&Link) -> bool) -> Option<u64> {
        let hinted = self.hint(id).filter(|&height| matches(self.link(height)));
        hinted.or_else(|| Some(self.root() + self.links.iter().rposition(&matches)? as u64))
    }

    pub fn body(&self, height: u64) -> Arc<Body> {
        let slot = &mut self.bodies.lock()[height as usize % CACHED_BODIES];
        slot.take_if(|body| body.height != height);
        Arc::clone(slot.get_or_insert_with(|| Arc::new(self.make_body(height))))
    }
}

fn key(id: &[u8]) -> Option<u64> {
    id.first_chunk().copied().map(u64::from_le_bytes)
}
