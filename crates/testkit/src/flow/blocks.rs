//! Headers, and the payloads of blocks.

use rand::seq::SliceRandom;

use super::history::History;
use super::outline::{Topic, noise};
use super::wire::{
    AggregatedSignature, Block, Guarantee, Header, QuorumCertificate, Seal, TimeoutCertificate, Timestamp,
};
use super::{Era, Fork};

/// 1 January 2025, the time of height 0.
const FIRST_MILLISECOND: u64 = 1_735_689_600_000;
const MILLISECONDS_PER_BLOCK: u64 = 803;

impl History {
    pub fn timestamp(&self, height: u64) -> Option<Timestamp> {
        let millis = FIRST_MILLISECOND + height * MILLISECONDS_PER_BLOCK;
        let nanos = millis % 1000 * 1_000_000 + if self.spec.era == Era::Old { height % 999_983 } else { 0 };
        Some(Timestamp { seconds: (millis / 1000) as i64, nanos: nanos as i32 })
    }

    pub fn unnamed_header(&self, height: u64) -> Header {
        let dice = &mut self.spec.dice(Topic::Header, height, 0);
        let header = Header {
            parent_id: self.root_parent.to_vec(),
            height,
            timestamp: self.timestamp(height),
            payload_hash: noise(dice, 32),
            proposer_id: vec![0; 32],
            chain_id: self.spec.chain_id.to_owned(),
            ..Header::default()
        };
        if height == self.root() {
            return header;
        }
        let (view, parent) = (self.link(height).view, self.link(height - 1));
        let last_view_tc = (view > parent.view + 1).then(|| TimeoutCertificate {
            view: view - 1,
            high_qc_views: vec![parent.view; 3],
            highest_qc: Some(QuorumCertificate {
                view: parent.view,
                block_id: parent.id.to_vec(),
                signer_indices: noise(dice, 6),
                sig_data: noise(dice, 48),
            }),
            signer_indices: noise(dice, 6),
            sig_data: noise(dice, 48),
        });
        Header {
            parent_id: parent.id.to_vec(),
            view,
            parent_view: parent.view,
            parent_voter_indices: noise(dice, 6),
            parent_voter_sig_data: noise(dice, 96),
            proposer_id: noise(dice, 32),
            proposer_sig_data: noise(dice, 48),
            last_view_tc,
            ..header
        }
    }

    pub fn header(&self, height: u64) -> Header {
        let link = self.link(height);
        self.tell(height, [&link.id, &link.winner]);
        Header { id: link.id.to_vec(), ..self.unnamed_header(height) }
    }

    pub fn block(&self, height: u64, full: bool) -> Block {
        let header = self.header(height);
        let dice = &mut self.spec.dice(Topic::Payload, height, 0);
        let body = self.body(height);
        let guarantees = body.collections().iter().map(|collection| {
            let signature = noise(dice, 48);
            Guarantee {
                collection_id: collection.id.to_vec(),
                signatures: vec![signature.clone()],
                reference_block_id: header.parent_id.clone(),
                signature,
                signer_indices: noise(dice, 6),
                cluster_chain_id: b"cluster-1-00".to_vec(),
            }
        });
        let mut block = Block {
            id: header.id.clone(),
            parent_id: header.parent_id.clone(),
            height,
            timestamp: header.timestamp.clone(),
            guarantees: guarantees.collect(),
            signatures: vec![header.parent_voter_sig_data.clone()],
            ..Block::default()
        };
        if !full {
            return block;
        }
        block.protocol_state_id = noise(dice, 32);
        block.header = Some(header);
        if height == self.root() {
            return block;
        }
        let sealed = self.sealed_as_of(height - 1) + 1..=self.sealed_as_of(height);
        block.seals = sealed.map(|sealed| self.seal(sealed)).collect();
        block.seals.shuffle(dice);
        let executions = self.link(height - 1).executions as usize..self.link(height).executions as usize;
        for execution in self.executions[executions].iter().filter(|execution| execution.enters_block) {
            block.receipts.extend(self.receipts(execution));
            if execution.brings_result {
                block
                    .results
                    .push(self.result(self.root() + u64::from(execution.above_root), execution.fork));
            }
        }
        block
    }

    fn seal(&self, height: u64) -> Seal {
        let link = self.link(height);
        self.tell(height, [&link.id, &link.winner]);
        let dice = &mut self.spec.dice(Topic::Payload, height, 1);
        let approval = |_| AggregatedSignature {
            verifier_signatures: vec![noise(dice, 48)],
            signer_ids: vec![noise(dice, 32)],
        };
        Seal {
            block_id: link.id.to_vec(),
            execution_receipt_id: link.winner.to_vec(),
            final_state: self.final_state(height, Fork::Winner),
            result_id: link.winner.to_vec(),
            approvals: (0..self.spec.outline(height).len()).map(approval).collect(),
        }
    }
}
