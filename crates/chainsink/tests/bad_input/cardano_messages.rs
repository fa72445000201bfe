//! What a node or a peer says, from the handshake to a block.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use chainsink_cardano::source::{Endpoint, Network, Remote};
use chainsink_engine::{FeedEvent, Node, Stop};
use chainsink_testkit::cardano::{Block, Cbor, Era, MAGIC};
use socket2::Socket;

use crate::cardano::{SAMPLE, genesis_of};
use crate::support::fuzz;

/// In a script it stands before each protocol's number and messages.
const TURN: &[u8] = b"<turn>";

fn script(block: &Block, is_local: bool) -> Vec<u8> {
    let mut decoder = minicbor::Decoder::new(&block.bytes);
    let (_, era, _, start) = (decoder.array(), decoder.u8().unwrap(), decoder.array(), decoder.position());
    decoder.skip().unwrap();
    let header = &block.bytes[start..decoder.position()];
    let tip = &Cbor::encode(|c| c.array(2).array(2).uint(block.slot).bytes(&block.hash).uint(block.height));
    let chain_sync = if is_local { 5 } else { 2 };
    Cbor::encode(|c| {
        c.raw(TURN)
            .label(0)
            .array(3)
            .label(1)
            .uint(if is_local { 32784u32 } else { 14 })
            .array(1)
            .uint(MAGIC);
        c.raw(TURN).label(chain_sync).array(3).label(5).array(0).raw(tip);
        c.raw(TURN).label(chain_sync).array(3).label(2);
        if is_local {
            return c.embedded(&block.bytes).raw(tip);
        }
        match block.era {
            Era::Byron => c.array(2).label(0).array(2).array(2).label(era).uint(0u8),
            _ => c.array(2).label(era - 1),
        };
        c.embedded(header)
            .raw(tip)
            .raw(TURN)
            .label(3)
            .array(1)
            .label(2)
            .array(2)
            .label(4)
            .embedded(&block.bytes)
    })
}

/// Answers on each protocol once the client has spoken on it, or seems not about to.
fn play(mut socket: Socket, script: &[u8], patience: Duration) -> Result<()> {
    socket.set_read_timeout(Some(patience))?;
    let mut starts: Vec<_> = (0..script.len()).filter(|&at| script[at..].starts_with(TURN)).collect();
    starts.push(script.len());
    for turn in starts.windows(2) {
        let Some((&protocol, messages)) = script[turn[0] + TURN.len()..turn[1]].split_first() else {
            continue;
        };
        let mut head = [0; 8];
        while socket.read_exact(&mut head).is_ok() {
            socket.read_exact(&mut vec![0; u16::from_be_bytes([head[6], head[7]]).into()])?;
            if head[5] == protocol {
                break;
            }
        }
        for payload in messages.chunks(1000) {
            socket.write_all(
                &[&[0, 0, 0, 0, 0x80, protocol][..], &(payload.len() as u16).to_be_bytes(), payload].concat(),
            )?;
        }
    }
    socket.shutdown(Shutdown::Write)?;
    socket.set_read_timeout(None)?;
    Ok(socket.read_to_end(&mut Vec::new()).map(drop)?)
}

fn first_block(remote: &Remote) -> Result<()> {
    let mut feed = remote.connect(&[None], &Stop::new())?;
    loop {
        match feed.next(Duration::from_secs(1))? {
            FeedEvent::Block(..) => return Ok(()),
            FeedEvent::NoCommonPoint => bail!("it has no common point"),
            _ => {}
        }
    }
}

fn fuzz_node(name: &str, endpoint: Endpoint, listener: Socket) {
    let remote = Remote { endpoint, network: Arc::new(Network::new(&genesis_of(&SAMPLE.0), &[]).unwrap()) };
    let small = |era| SAMPLE.1.iter().filter(|block| block.era == era).min_by_key(|block| block.bytes.len());
    let sound: Vec<_> =
        Era::ALL.into_iter().map(|era| script(small(era).unwrap(), remote.is_trusted())).collect();
    fuzz(name, 100, sound.clone(), move |script, _| {
        let is_sound = sound.iter().any(|sound| sound == script);
        let patience = Duration::from_millis(if is_sound { 60_000 } else { 20 });
        thread::scope(|scope| {
            scope.spawn(|| play(listener.accept()?.0, script, patience));
            first_block(&remote)
        })
    });
}

#[test]
fn from_a_local_node() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("node.socket");
    let listener = UnixListener::bind(&path).unwrap();
    fuzz_node("cardano-local-messages", Endpoint::Socket(path), listener.into());
}

#[test]
fn from_a_peer() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    fuzz_node(
        "cardano-peer-messages",
        Endpoint::Peer(listener.local_addr().unwrap().to_string()),
        listener.into(),
    );
}
