//! The mock against pallas's clients, and against clients that break the rules.

use std::io::{Read, Write};
use std::net::TcpStream;

use pallas_network::facades::NodeClient;
use pallas_network::miniprotocols::chainsync::{self, NextResponse};
use pallas_network::miniprotocols::handshake::{self, Confirmation, n2c, n2n};
use pallas_network::miniprotocols::{Point, blockfetch};
use pallas_network::multiplexer::{Bearer, Header, Plexer};

use super::*;
use crate::cardano::{Cbor, Chain, ChainSpec, MAGIC, blake2b_256, generate};

const SPEC: ChainSpec = ChainSpec {
    seed: 1,
    transactions: 200,
    start: crate::cardano::Start::Byron,
    shape: crate::cardano::Shape::Mainnet,
    busy_address: false,
};

fn point(block: &Block) -> Point {
    Point::Specific(block.slot, block.hash.to_vec())
}

async fn connect(node: &MockNode) -> Option<(chainsync::N2NClient, blockfetch::Client)> {
    let mut plexer = Plexer::new(Bearer::connect_tcp(node.peer()).await.ok()?);
    let [greeting, headers, bodies] = [0, 2, 3].map(|number| plexer.subscribe_client(number));
    plexer.spawn();
    let mut versions = n2n::VersionTable::v11_and_above(MAGIC.into());
    versions.values.retain(|&version, _| version == 14);
    let answer = handshake::N2NClient::new(greeting).handshake(versions).await.unwrap();
    matches!(answer, Confirmation::Accepted(14, _))
        .then(|| (chainsync::Client::new(headers), blockfetch::Client::new(bodies)))
}

#[tokio::test]
async fn a_peer_gets_every_header_and_body_of_a_chain_in_files() {
    let folder = tempfile::tempdir().unwrap();
    let db = generate(&SPEC, folder.path()).unwrap().db;
    let blocks: Vec<_> = Chain::new(&SPEC).collect();
    assert!(read_blocks(&db).unwrap() == blocks);
    let node = MockNode::from_files(MAGIC, &db).unwrap();
    let (mut headers, mut bodies) = connect(&node).await.unwrap();

    assert!(matches!(headers.request_next().await.unwrap(), NextResponse::RollBackward(Point::Origin, _)));
    for block in &blocks {
        let Ok(NextResponse::RollForward(header, _)) = headers.request_next().await else { panic!() };
        let wrapper = header.byron_prefix.map_or(Vec::new(), |(kind, _)| vec![0x82, kind]);
        assert_eq!(blake2b_256(&[wrapper, header.cbor].concat()), block.hash);
        assert_eq!(header.variant, block.era as u8);
    }
    assert!(matches!(headers.request_next().await.unwrap(), NextResponse::Await));
    let fetched = bodies.fetch_range((point(&blocks[0]), point(blocks.last().unwrap()))).await.unwrap();
    assert!(fetched.iter().eq(blocks.iter().map(|block| &block.bytes)));
    assert_eq!(node.violations(), [""; 0]);
}

#[tokio::test]
async fn a_local_client_is_rolled_back_to_its_intersection_and_then_to_a_fork() {
    let mut chain = Chain::new(&SPEC);
    let mut blocks: Vec<_> = chain.by_ref().take(100).collect();
    let rival: Vec<_> = chain.fork(1).take(3).collect();
    blocks.extend(chain.take(2));
    let node = MockNode::new(MAGIC, &blocks);
    let mut client = NodeClient::new(Bearer::connect_unix(node.socket_path()).await.unwrap());
    let mut versions = n2c::VersionTable::v10_and_above(MAGIC.into());
    versions.values.retain(|&version, _| version >= 32_784);
    client.handshake().handshake(versions).await.unwrap();
    let client = client.chainsync();

    let (found, _) = client.find_intersect(vec![point(&rival[0]), point(&blocks[101])]).await.unwrap();
    assert_eq!(found, Some(point(&blocks[101])));
    let next = client.request_next().await.unwrap();
    assert!(matches!(next, NextResponse::RollBackward(to, _) if to == point(&blocks[101])));
    assert!(matches!(client.request_next().await.unwrap(), NextResponse::Await));
    node.fork(2, &rival);
    let next = client.recv_while_must_reply().await.unwrap();
    assert!(matches!(next, NextResponse::RollBackward(to, _) if to == point(&blocks[99])));
    let next = client.request_next().await.unwrap();
    assert!(matches!(next, NextResponse::RollForward(block, _) if block.0 == rival[0].bytes));
    assert_eq!(node.violations(), [""; 0]);
}

#[tokio::test]
async fn it_comes_back_on_the_same_address_and_refuses_another_network() {
    let node = MockNode::new(MAGIC, &[]);
    let (mut headers, _) = connect(&node).await.unwrap();
    node.drop_connections();
    assert!(headers.request_next().await.is_err());
    node.stop();
    assert!(connect(&node).await.is_none());
    node.start();
    assert!(connect(&node).await.is_some());
    node.set_magic(MAGIC + 1);
    assert!(connect(&node).await.is_none());
}

#[test]
fn a_spoiled_block_keeps_its_header_and_stays_well_formed() {
    for block in Chain::new(&SPEC) {
        let stored = Stored::in_memory(&block).unwrap();
        let spoiled = stored.spoil(block.bytes.clone()).unwrap();
        assert!(spoiled != block.bytes && spoiled.starts_with(&block.bytes[..stored.layout.header.end]));
        let mut decoder = minicbor::Decoder::new(&spoiled);
        decoder.skip().unwrap();
        assert_eq!(decoder.position(), spoiled.len());
    }
}

#[test]
fn what_a_node_would_not_take_is_recorded() {
    let propose = |version: u8| {
        let data = Cbor::encode(|c| c.array(4).uint(MAGIC).raw(&[0xf5, 0, 0xf4]));
        Cbor::encode(|c| c.array(2).label(0).map(1).label(version).raw(&data))
    };
    let segment = |protocol: u16, payload: &[u8]| {
        let header = Header { protocol, timestamp: 0, payload_len: payload.len() as u16 };
        [&<[u8; 8]>::from(header)[..], payload].concat()
    };
    for (protocol, payload, expected) in [
        (0, propose(13), "unknown version 13"),
        (0, propose(16), "is not 5 items"),
        (2, vec![0x81, 1], "not a client's to send"),
        (2, vec![0x82, 4, 0x9f, 0x80, 0xff], "an indefinite length"),
        (2, vec![0x81, 0, 0x82, 4, 0x80], "while the server has agency"),
        (2, [0x81, 0].repeat(301), "more than 300 requests"),
        (2, vec![0; 12_289], "a segment of 12289 bytes"),
        (3, vec![0x83, 0, 0x80, 0x80], "a range from the origin"),
        (8, vec![0x82, 0, 0x1a, 0, 1, 0, 0], "keep-alive"),
        (0x8002, vec![0x81, 0], "not served"),
    ] {
        let node = MockNode::new(MAGIC, &[]);
        let mut stream = TcpStream::connect(node.peer()).unwrap();
        if protocol != 0 {
            stream.write_all(&segment(0, &propose(14))).unwrap();
            stream.read_exact(&mut [0; 8]).unwrap();
        }
        stream.write_all(&segment(protocol, &payload)).unwrap();
        // The node hangs up, by a reset or otherwise.
        let _ = stream.read_to_end(&mut Vec::new());
        assert!(node.violations().concat().contains(expected), "{expected}: {:?}", node.violations());
    }
}
