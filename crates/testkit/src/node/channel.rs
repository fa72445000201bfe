//! One mini-protocol of one connection: checks what arrives, and packs replies into segments.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use pallas_codec::{Fragment, minicbor as codec};
use pallas_network::multiplexer::AgentChannel;

use super::State;
use super::spec::{Protocol, SEGMENT_BYTES};

pub struct Channel {
    agent: AgentChannel,
    protocol: &'static Protocol,
    state: Arc<State>,
    /// The start of a message whose end has not arrived.
    partial: Vec<u8>,
    requests: VecDeque<Vec<u8>>,
    unsent: Vec<u8>,
}

impl Channel {
    pub fn new(agent: AgentChannel, protocol: &'static Protocol, state: Arc<State>) -> Self {
        Self { agent, protocol, state, partial: Vec::new(), requests: VecDeque::new(), unsent: Vec::new() }
    }

    pub fn protocol(&self) -> &'static Protocol {
        self.protocol
    }

    /// Records a fault of the client's. Returning the error closes the connection, as a node would.
    pub fn violation(&self, fault: impl Display) -> Error {
        let violation = format!("{}: {fault}", self.protocol.name);
        self.state.record(violation.clone());
        anyhow!(violation)
    }

    pub async fn request<M: Fragment>(&mut self) -> Result<M> {
        codec::decode(&self.raw_request().await?).map_err(|error| self.violation(error))
    }

    /// Replies wait until the requests run out, so that pipelined ones share segments.
    pub async fn raw_request(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(request) = self.requests.pop_front() {
                return Ok(request);
            }
            self.flush().await?;
            self.receive(0).await?;
        }
    }

    /// Takes in the segments that have arrived, or waits for one. Safe to cancel.
    pub async fn receive(&mut self, being_answered: usize) -> Result<()> {
        let mut next = Some(self.agent.dequeue_chunk().await?);
        while let Some(segment) = next {
            self.take_in(&segment, being_answered)?;
            next = self.arrived().await;
        }
        Ok(())
    }

    /// A segment that is here already.
    pub async fn arrived(&mut self) -> Option<Vec<u8>> {
        tokio::select! {
            biased;
            segment = self.agent.dequeue_chunk() => segment.ok(),
            () = std::future::ready(()) => None,
        }
    }

    /// Returns when the connection ends, or the client speaks although the protocol is over.
    pub async fn expect_silence(&mut self) -> Result<()> {
        self.flush().await?;
        if self.requests.is_empty() {
            self.agent.dequeue_chunk().await?;
        }
        Err(self.violation("a message after the last"))
    }

    pub async fn send(&mut self, message: &impl Fragment) -> Result<()> {
        codec::encode(message, &mut self.unsent)?;
        let (full, rest) = self.unsent.as_chunks::<SEGMENT_BYTES>();
        for segment in full {
            self.agent.enqueue_chunk(segment.to_vec()).await?;
        }
        self.unsent.drain(..self.unsent.len() - rest.len());
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.agent.enqueue_chunk(self.unsent.clone()).await?;
            self.unsent.clear();
        }
        Ok(())
    }

    fn take_in(&mut self, segment: &[u8], being_answered: usize) -> Result<()> {
        let protocol = self.protocol;
        if !(1..=SEGMENT_BYTES).contains(&segment.len()) {
            return Err(self.violation(format_args!("a segment of {} bytes", segment.len())));
        }
        self.partial.extend(segment);
        while let Some(length) = item_length(&self.partial).map_err(|error| self.violation(error))? {
            let message: Vec<u8> = self.partial.drain(..length).collect();
            let unanswered = self.requests.len() + being_answered;
            protocol.check(&message, unanswered).map_err(|fault| self.violation(fault))?;
            self.requests.push_back(message);
            let mut activity = self.state.activity.lock();
            activity.deepest_pipeline = activity.deepest_pipeline.max(unanswered + 1);
        }
        if self.partial.len() > protocol.message_bytes {
            return Err(self.violation(format_args!("a message of over {} bytes", protocol.message_bytes)));
        }
        if !self.partial.is_empty() && !protocol.may_span_segments {
            return Err(self.violation("a message in several segments"));
        }
        Ok(())
    }
}

/// `None` until the first item is complete.
fn item_length(bytes: &[u8]) -> Result<Option<usize>> {
    let mut decoder = minicbor::Decoder::new(bytes);
    match decoder.skip() {
        Ok(()) => Ok(Some(decoder.position())),
        Err(error) if error.is_end_of_input() => Ok(None),
        Err(error) => Err(error.into()),
    }
}
