//! Execution results and their receipts.

use super::history::{Execution, History};
use super::ids::{self, List};
use super::outline::{Topic, noise};
use super::wire::{Chunk, ExecutionResult, ReceiptMeta, ServiceEvent};
use super::{EXECUTORS, Era, Fork, Id};

const ANNOUNCED_VERSION: &str = "0.48.0";

pub fn executor_id(executor: u8) -> Id {
    [0xe0 + executor; 32]
}

impl History {
    pub fn parent_fork(&self, height: u64, fork: Fork) -> Fork {
        if fork == Fork::Winner { fork } else { self.rivals[&(height, fork)].1 }
    }

    pub fn final_state(&self, height: u64, fork: Fork) -> Vec<u8> {
        noise(&mut self.spec.dice(Topic::State, height, fork.number()), 32)
    }

    pub fn result(&self, height: u64, fork: Fork) -> ExecutionResult {
        let block_id = self.link(height).id.to_vec();
        let has_beacon = self.spec.has_beacon(height);
        let beacon = || {
            let boundary = format!(r#"{{"BlockHeight":{height},"Version":"{ANNOUNCED_VERSION}"}}"#);
            let payload = format!(r#"{{"VersionBoundaries":[{boundary}],"Sequence":{height}}}"#);
            ServiceEvent { kind: "version-beacon".to_owned(), payload: payload.into_bytes() }
        };
        let service_events = has_beacon.then(beacon).into_iter().collect();
        if height == self.root() {
            let zero = || vec![0; 32];
            let end_state = self.final_state(height, fork);
            let chunk = Chunk {
                start_state: zero(),
                event_collection: zero(),
                block_id: zero(),
                end_state,
                ..Chunk::default()
            };
            return ExecutionResult {
                previous_result_id: zero(),
                block_id,
                chunks: vec![chunk],
                service_events,
                execution_data_id: zero(),
            };
        }
        let dice = &mut self.spec.dice(Topic::Result, height, fork.number());
        let (outline, parent) = (self.spec.outline(height), self.parent_fork(height, fork));
        let mut state = self.final_state(height - 1, parent);
        let chunks = outline.iter().enumerate().map(|(index, sketches)| {
            let is_system = index + 1 == outline.len();
            let end_state = if is_system { self.final_state(height, fork) } else { noise(dice, 32) };
            Chunk {
                collection_index: index as u32,
                start_state: std::mem::replace(&mut state, end_state.clone()),
                event_collection: noise(dice, 32),
                block_id: block_id.clone(),
                computation: sketches.iter().map(|sketch| sketch.computation(fork)).sum(),
                transactions: sketches.len() as u32,
                index: index as u64,
                end_state,
                service_event_count: u32::from(is_system && has_beacon && self.spec.era == Era::Current),
            }
        });
        let chunks = chunks.collect();
        ExecutionResult {
            previous_result_id: self.result_id(height - 1, parent).to_vec(),
            block_id,
            chunks,
            service_events,
            execution_data_id: noise(dice, 32),
        }
    }

    pub fn compute_result_id(&self, height: u64, fork: Fork) -> Id {
        let result = self.result(height, fork);
        let service_events = List::of(&result.service_events, |all, event| {
            let boundary = List::default().number(height).bytes(ANNOUNCED_VERSION.as_bytes());
            let body = List::default().list(List::default().list(boundary)).number(height);
            all.list(List::default().bytes(event.kind.as_bytes()).list(body))
        });
        ids::result(&result, service_events, self.spec.era)
    }

    pub fn receipts(&self, execution: &Execution) -> impl Iterator<Item = ReceiptMeta> {
        let height = self.root() + u64::from(execution.above_root);
        let chunks = self.spec.outline(height).len();
        (0..EXECUTORS).filter(|executor| execution.executors >> executor & 1 == 1).map(move |executor| {
            let detail = execution.fork.number() << 8 | u64::from(executor);
            let dice = &mut self.spec.dice(Topic::Receipt, height, detail);
            ReceiptMeta {
                executor_id: executor_id(executor).to_vec(),
                result_id: self.result_id(height, execution.fork).to_vec(),
                spocks: (0..chunks).map(|_| noise(dice, 48)).collect(),
                executor_signature: noise(dice, 48),
            }
        })
    }
}
