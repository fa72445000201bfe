//! Each epoch's nonce, from the VRF outputs of the blocks before it.

use serde::{Deserialize, Serialize};

use crate::block::Era;
use crate::hash::{Hash32, blake2b};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Nonces {
    pub epoch: Hash32,
    evolving: Hash32,
    /// The evolving nonce, until it is frozen some time before the epoch ends.
    candidate: Hash32,
    /// The last block's parent.
    last_parent: Option<Hash32>,
    /// What `last_parent` was at the last boundary.
    parent_at_boundary: Option<Hash32>,
}

pub fn randomness(vrf_output: &[u8], era: Era) -> Hash32 {
    // From Babbage on one output serves both the nonce and the leader's election.
    if era < Era::Babbage { blake2b(&[vrf_output]) } else { blake2b(&[&blake2b::<32>(&[b"N", vrf_output])]) }
}

fn mix(nonce: Hash32, with: Option<Hash32>) -> Hash32 {
    with.map_or(nonce, |with| blake2b(&[&nonce, &with]))
}

impl Nonces {
    pub fn new(first: Hash32) -> Self {
        Self { epoch: first, evolving: first, candidate: first, ..Self::default() }
    }

    pub(super) fn add_block(&mut self, randomness: Hash32, parent: Option<Hash32>, is_frozen: bool) {
        self.evolving = mix(self.evolving, Some(randomness));
        self.last_parent = parent;
        if !is_frozen {
            self.candidate = self.evolving;
        }
    }

    pub(super) fn begin_epoch(&mut self, entropy: Option<Hash32>) {
        self.epoch = mix(mix(self.candidate, self.parent_at_boundary), entropy);
        self.parent_at_boundary = self.last_parent;
    }
}
