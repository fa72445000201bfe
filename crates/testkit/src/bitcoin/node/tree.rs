//! The blocks that a node knows, and the chain that it has chosen among them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bitcoin::block::Header;
use bitcoin::consensus::serialize;
use bitcoin::{Block, BlockHash, VarInt};
use serde_json::{Value, json};

pub struct Stored {
    pub header: Header,
    pub height: usize,
    /// None for a block of which the node has only the header.
    pub bytes: Option<Arc<Vec<u8>>>,
    /// What Teranode gives in place of the block: it names subtrees, not transactions.
    pub summary: Vec<u8>,
    pub is_invalid: bool,
}

#[derive(Default)]
pub struct Tree {
    pub known: HashMap<BlockHash, Stored>,
    pub active: Vec<BlockHash>,
}

impl Tree {
    pub fn switch_to(&mut self, blocks: &[Block]) {
        self.active = blocks.iter().map(Block::block_hash).collect();
        for (height, (hash, block)) in self.active.iter().zip(blocks).enumerate() {
            self.known.entry(*hash).or_insert_with(|| Stored::of(block, height)).is_invalid = false;
        }
    }

    pub fn invalidate_from(&mut self, height: usize) {
        for hash in self.active.split_off(height) {
            self.known.entry(hash).and_modify(|stored| stored.is_invalid = true);
        }
    }

    pub fn reject(&mut self, block: &Block) {
        self.known
            .insert(block.block_hash(), Stored { is_invalid: true, ..Stored::of(block, self.active.len()) });
    }

    pub fn tip(&self) -> BlockHash {
        self.active[self.height()]
    }

    pub fn height(&self) -> usize {
        self.active.len() - 1
    }

    pub fn describe(&self, stored: &Stored) -> Value {
        let Stored { header, height, .. } = *stored;
        let is_active = self.is_active(stored);
        let mut fields = json!({
            "hash": header.block_hash().to_string(),
            "confirmations": if is_active { (self.active.len() - height) as i64 } else { -1 },
            "height": height,
            "version": header.version.to_consensus(),
            "merkleroot": header.merkle_root.to_string(),
            "time": header.time,
            "nonce": header.nonce,
            "bits": format!("{:08x}", header.bits.to_consensus()),
        });
        if height > 0 {
            fields["previousblockhash"] = header.prev_blockhash.to_string().into();
        }
        if let Some(next) = self.active.get(height + 1).filter(|_| is_active) {
            fields["nextblockhash"] = next.to_string().into();
        }
        fields
    }

    /// As `getchaintips` lists them.
    pub fn tips(&self) -> Value {
        let parents: HashSet<_> = self.known.values().map(|stored| stored.header.prev_blockhash).collect();
        let tips = self.known.iter().filter(|(hash, _)| **hash == self.tip() || !parents.contains(*hash));
        tips.map(|(hash, tip)| {
            let ancestors =
                std::iter::successors(Some(tip), |child| self.known.get(&child.header.prev_blockhash));
            let branch = ancestors.take_while(|stored| !self.is_active(stored)).count();
            let status = match branch {
                0 => "active",
                _ if tip.is_invalid => "invalid",
                _ => "valid-fork",
            };
            json!({"height": tip.height, "hash": hash.to_string(), "branchlen": branch, "status": status})
        })
        .collect()
    }

    fn is_active(&self, stored: &Stored) -> bool {
        self.active.get(stored.height) == Some(&stored.header.block_hash())
    }
}

impl Stored {
    fn of(block: &Block, height: usize) -> Self {
        let sizes = (VarInt::from(block.txdata.len()), VarInt::from(block.total_size()));
        let mut summary = serialize(&(block.header, sizes, VarInt(1), block.header.merkle_root));
        summary.extend(block.txdata.first().map(serialize).unwrap_or_default());
        summary.extend(serialize(&VarInt::from(height)));
        let bytes = (!block.txdata.is_empty()).then(|| Arc::new(serialize(block)));
        Self { header: block.header, height, bytes, summary, is_invalid: false }
    }
}
