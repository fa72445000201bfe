//! Hashes. They are kept in digest order, and explorers show them reversed.

use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];

/// SHA-256, twice, of the parts end to end.
#[inline]
pub fn double_sha256(parts: &[&[u8]]) -> Hash {
    let mut hasher = Sha256::new();
    parts.iter().for_each(|part| hasher.update(part));
    Sha256::digest(hasher.finalize()).into()
}

/// From digest order to the explorers', or back.
#[inline]
pub fn reversed(hash: &Hash) -> Hash {
    let mut reversed = *hash;
    reversed.reverse();
    reversed
}

pub fn to_hex(hash: &Hash) -> String {
    const_hex::encode(reversed(hash))
}

pub fn from_hex(shown: &str) -> Option<Hash> {
    const_hex::decode_to_array(shown).ok().map(|hash| reversed(&hash))
}

/// A merkle root, in memory that does not grow with the leaves.
#[derive(Default)]
pub struct Merkle {
    leaves: u64,
    /// The root of a full subtree for each bit of `leaves`, largest first.
    subtrees: Vec<Hash>,
    has_twins: bool,
}

impl Merkle {
    pub fn push(&mut self, leaf: Hash) {
        let joined = self.subtrees.drain(self.subtrees.len() - self.leaves.trailing_ones() as usize..);
        let subtree = joined.rev().fold(leaf, |right, left| {
            self.has_twins |= left == right;
            double_sha256(&[&left, &right])
        });
        self.subtrees.push(subtree);
        self.leaves += 1;
    }

    /// A node that has no partner is paired with itself, so repeating the last leaves would not change the root. A
    /// tree with two equal partners is therefore given no root.
    pub fn root(&self) -> Option<Hash> {
        if self.has_twins {
            return None;
        }
        let mut lefts = self.subtrees.iter().rev();
        let mut root = *lefts.next()?;
        let mut nodes = self.leaves >> self.leaves.trailing_zeros();
        while nodes > 1 {
            root = double_sha256(&[if nodes % 2 == 1 { &root } else { lefts.next()? }, &root]);
            nodes = nodes.div_ceil(2);
        }
        Some(root)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streamed_root_is_that_of_the_whole_tree() {
        let mut merkle = Merkle::default();
        for count in 1..=70 {
            merkle.push([count; 32]);
            let mut level: Vec<Hash> = (1..=count).map(|leaf| [leaf; 32]).collect();
            while level.len() > 1 {
                level =
                    level.chunks(2).map(|pair| double_sha256(&[&pair[0], &pair[pair.len() - 1]])).collect();
            }
            assert_eq!(merkle.root(), Some(level[0]), "{count} leaves");
        }
    }
}
