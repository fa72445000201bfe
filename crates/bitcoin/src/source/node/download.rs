//! Gets a raw block from a node, in whichever way it serves them, into memory or a nameless file.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use chainsink_engine::http::ByteCount;
use chainsink_engine::{Stop, WithHint};
use serde_json::json;
use struson::reader::{JsonReader, JsonStreamReader, ValueType};
use tempfile::SpooledTempFile;
use ureq::Body;
use ureq::http::Response;

use super::client::{Client, RpcError, Server};
use crate::hash::{Hash, double_sha256, to_hex};
use crate::header::HEADER_BYTES;
use crate::tx::Tx;
use crate::wire::{Reader, Short};

const BYTES_IN_MEMORY: usize = 2 << 20;
const CHUNK_BYTES: u64 = 128 << 10;
/// The magic and size that Teranode may put first.
const FRAME_BYTES: usize = 8;
const ASSET_PORT: u16 = 8090;

#[derive(Clone, Copy)]
enum Transport {
    Rest,
    Rpc,
    Asset,
}

pub struct Downloader<'a> {
    pub client: &'a Client,
    pub asset: Option<&'a Server>,
    pub spill_folder: &'a PathBuf,
    pub session: &'a DownloadState,
    pub stop: &'a Stop,
}

/// What the downloads of one feed share.
#[derive(Default)]
pub struct DownloadState {
    /// The first transport that worked. Later downloads try no other.
    transport: OnceLock<Transport>,
    pub received: ByteCount,
}

impl Downloader<'_> {
    /// Downloads a block and checks its header. The rest may still be cut short or damaged.
    pub fn block(&self, hash: &Hash, height: u64) -> Result<SpooledTempFile> {
        if self.asset.is_some() {
            return self.by(Transport::Asset, hash);
        }
        if let Some(&transport) = self.session.transport.get() {
            return self.by(transport, hash);
        }
        let (transport, mut block) = match self.by(Transport::Rest, hash) {
            Ok(block) => (Transport::Rest, block),
            Err(_) => (Transport::Rpc, self.by(Transport::Rpc, hash)?),
        };
        if !is_teranodes_summary(&mut block, height)? {
            _ = self.session.transport.set(transport);
            return Ok(block);
        }
        self.by(Transport::Asset, hash).inspect(|_| _ = self.session.transport.set(Transport::Asset))
    }

    fn by(&self, transport: Transport, hash: &Hash) -> Result<SpooledTempFile> {
        std::fs::create_dir_all(self.spill_folder)?;
        let (mut block, hex) =
            (tempfile::spooled_tempfile_in(BYTES_IN_MEMORY, self.spill_folder), to_hex(hash));
        match transport {
            Transport::Rpc => {
                read_hex_result(self.body(self.client.post("getblock", json!([hex, 0]), None)?), &mut block)?
            }
            Transport::Rest => self.get(&self.client.server, &format!("rest/block/{hex}.bin"), &mut block)?,
            Transport::Asset => {
                let usual = self.client.server.at_port(ASSET_PORT);
                let server = self.asset.unwrap_or(&usual);
                let api = if server.url.0.path().trim_end_matches('/').ends_with("/api/v1") {
                    ""
                } else {
                    "api/v1/"
                };
                let got = self.get(server, &format!("{api}block_legacy/{hex}?wire=1"), &mut block);
                got.with_context(|| format!("cannot get a block from Teranode's asset server at {server}")).hint(
                    "name that server with --asset-url; a seeded Teranode has no blocks from before its seed",
                )?
            }
        }
        let head = peek(&mut block, 0, (FRAME_BYTES + HEADER_BYTES) as u64)?;
        let is_header = |&start: &usize| {
            head.get(start..start + HEADER_BYTES).is_some_and(|header| double_sha256(&[header]) == *hash)
        };
        let start = [0, FRAME_BYTES]
            .into_iter()
            .find(is_header)
            .with_context(|| format!("it sent something else for block {hex}"))?;
        block.seek(SeekFrom::Start(start as u64))?;
        Ok(block)
    }

    fn body(&self, response: Response<Body>) -> impl Read {
        self.session.received.reader(response.into_body().into_reader(), self.stop)
    }

    fn get(&self, server: &Server, path: &str, block: &mut impl Write) -> Result<()> {
        let response = self.client.get(server, path)?;
        ensure!(response.status().is_success(), "it answers {}", response.status());
        io::copy(&mut BufReader::with_capacity(CHUNK_BYTES as usize, self.body(response)), block)?;
        Ok(())
    }
}

/// Leaves the file at `start`.
fn peek(file: &mut SpooledTempFile, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    Read::by_ref(file).take(length).read_to_end(&mut bytes)?;
    file.seek(SeekFrom::Start(start)).map(|_| bytes)
}

/// Teranode's `getblock` gives the counts, subtrees, coinbase and height, and no other transaction.
fn is_teranodes_summary(block: &mut SpooledTempFile, height: u64) -> io::Result<bool> {
    let start = block.stream_position()?;
    let bytes = peek(block, start, BYTES_IN_MEMORY as u64)?;
    let stated_height = || -> Result<u64, Short> {
        let reader = &mut Reader(&bytes);
        let (_header, _tx_count, _size) =
            (reader.bytes(HEADER_BYTES as u64)?, reader.compact_size()?, reader.compact_size()?);
        let subtrees = reader.compact_size()?;
        reader.bytes(subtrees.saturating_mul(32))?;
        let is_coinbase = Tx::read(reader)?.inputs().next().is_some_and(|input| *input.txid == [0; 32]);
        reader.compact_size().and_then(|height| is_coinbase.then_some(height).ok_or(Short))
    };
    Ok(stated_height().is_ok_and(|stated| stated == height))
}

/// The reply is twice the block's size, so it is decoded as it arrives.
fn read_hex_result(reply: impl Read, block: &mut impl Write) -> Result<()> {
    let mut json = JsonStreamReader::new(reply);
    json.begin_object().context("its answer to getblock is not JSON")?;
    while json.has_next()? {
        match (json.next_name_owned()?.as_str(), json.peek()?) {
            ("result", ValueType::String) => {
                let (mut text, mut chunk) = (json.next_string_reader()?, Vec::new());
                while text.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
                    block
                        .write_all(&const_hex::decode(&chunk).context("it sent a block that is not hex")?)?;
                    chunk.clear();
                }
            }
            ("error", ValueType::Object) => {
                let refusal: RpcError = json.deserialize_next()?;
                return Err(refusal
                    .into_error("getblock")
                    .unwrap_or_else(|| anyhow!("it lacks a block of its chain")));
            }
            _ => json.skip_value()?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::Network;

    #[test]
    fn teranodes_summary_of_a_block_is_told_from_the_block() {
        let block = Network::named("bsv-regtest").unwrap().genesis_block.unwrap();
        let (head, coinbase) = block.split_at(HEADER_BYTES + 1);
        let summary = |subtrees: u8| {
            [head, &[0xfd, 0x1d, 0x01, subtrees], &vec![7; 32 * usize::from(subtrees)], coinbase, &[9]]
                .concat()
        };
        for (bytes, expected) in [(summary(0), true), (summary(2), true), (block.clone(), false)] {
            let mut file = tempfile::spooled_tempfile(BYTES_IN_MEMORY);
            file.write_all(&bytes).and_then(|()| file.rewind()).unwrap();
            assert_eq!(is_teranodes_summary(&mut file, 9).unwrap(), expected);
        }
    }
}
