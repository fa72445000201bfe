//! Byron's own formats: addresses and both kinds of block.

use super::block::{Block, BlockPlan, Era, Tip, TxParts};
use super::cbor::Cbor;
use super::genesis;
use super::hash::{Hash28, Hash32, blake2b_256, byron_address_hash};
use super::network::{GENESIS_KEYS, MAGIC, Network};
use super::random::Random;

const KEY_ADDRESS: u8 = 0;
const REDEEM_ADDRESS: u8 = 2;

const EMPTY_LIST: &[u8] = &[0x9f, 0xff];
const EMPTY_MAP: &[u8] = &[0xa0];
const NO_EXTRA_DATA: &[u8] = &[0x81, 0xa0];
const NO_UPDATE: &[u8] = &[0x82, 0x80, 0x9f, 0xff];

/// A wallet's address. Those of the older wallets carry an encrypted derivation path.
pub fn key_address(random: &mut Random) -> Vec<u8> {
    let path = random.chance(0.4).then(|| random.bytes());
    address(random.bytes(), &attributes(path), KEY_ADDRESS)
}

/// The address of a made-up key with this hash.
pub fn byron_address(root: Hash28) -> Vec<u8> {
    address(root, &attributes(None), KEY_ADDRESS)
}

/// The address that holds an AVVM genesis balance.
pub fn redeem_address(key: &[u8; 32]) -> Vec<u8> {
    let attributes = attributes(None);
    let spending = Cbor::encode(|c| {
        c.array(3).label(REDEEM_ADDRESS).array(2).label(REDEEM_ADDRESS).bytes(key).raw(&attributes)
    });
    address(byron_address_hash(&spending), &attributes, REDEEM_ADDRESS)
}

pub fn attributes(derivation_path: Option<[u8; 28]>) -> Vec<u8> {
    Cbor::encode(|c| {
        match derivation_path {
            Some(path) => c.map(2).label(1).bytes(&Cbor::encode(|c| c.bytes(&path))),
            None => c.map(1),
        };
        c.label(2).bytes(&Cbor::encode(|c| c.uint(MAGIC)))
    })
}

fn address(root: Hash28, attributes: &[u8], kind: u8) -> Vec<u8> {
    let payload = Cbor::encode(|c| c.array(3).bytes(&root).raw(attributes).label(kind));
    Cbor::encode(|c| c.array(2).embedded(&payload).uint(crc32fast::hash(&payload)))
}

impl Block {
    /// The epoch boundary block that opens a Byron epoch.
    pub fn boundary(network: &Network, parent: Option<Tip>, epoch: u64) -> Block {
        let parent = parent.unwrap_or_else(|| genesis_tip(network));
        let header = Cbor::encode(|c| {
            c.array(5).uint(MAGIC).bytes(&parent.hash).bytes(&blake2b_256(EMPTY_LIST));
            c.array(2).uint(epoch).array(1).uint(parent.height).raw(NO_EXTRA_DATA)
        });
        let (hash, bytes) = wrap(0, &header, EMPTY_LIST);
        let slot = epoch * network.byron_epoch_length();
        Block { era: Era::Byron, slot, height: parent.height, hash, is_boundary: true, bytes }
    }
}

pub fn main_block(plan: &BlockPlan, network: &Network, transactions: &[TxParts]) -> Block {
    let parent = plan.parent.unwrap_or_else(|| genesis_tip(network));
    let height = parent.height + 1;
    // The genesis keys take turns.
    let keys = network.byron_keys((plan.slot % u64::from(GENESIS_KEYS)) as u32);
    let epoch_length = network.byron_epoch_length();
    let witnesses = Cbor::encode(|c| c.begin_array().each(transactions, |c, tx| c.raw(&tx.witnesses)).end());

    let header = Cbor::encode(|c| {
        c.array(5).uint(MAGIC).bytes(&parent.hash);

        c.array(4).array(3).uint(transactions.len() as u64);
        c.bytes(&merkle_root(transactions)).bytes(&blake2b_256(&witnesses));
        c.array(2).label(3).bytes(&blake2b_256(EMPTY_MAP));
        c.bytes(&blake2b_256(EMPTY_LIST)).bytes(&blake2b_256(NO_UPDATE));

        c.array(4).array(2).uint(plan.slot / epoch_length).uint(plan.slot % epoch_length);
        c.bytes(&keys.issuer).array(1).uint(height);
        c.array(2).label(2).array(2);
        c.array(4).uint(0u8).bytes(&keys.issuer).bytes(&keys.delegate).bytes(&keys.certificate);
        c.bytes(&plan.signatures().bytes::<64>());

        c.array(4).array(3).uint(Era::Byron.protocol_major()).uint(0u8).uint(0u8);
        c.array(2).text("cardano-sl").uint(1u8).raw(EMPTY_MAP).bytes(&blake2b_256(NO_EXTRA_DATA))
    });
    let body = Cbor::encode(|c| {
        c.array(4)
            .begin_array()
            .each(transactions, |c, tx| c.array(2).raw(&tx.body).raw(&tx.witnesses))
            .end();
        c.array(2).label(3).set(0, true).raw(EMPTY_LIST).raw(NO_UPDATE)
    });
    let (hash, bytes) = wrap(Era::Byron.wrapper_tag(), &header, &body);
    Block { era: Era::Byron, slot: plan.slot, height, hash, is_boundary: false, bytes }
}

fn genesis_tip(network: &Network) -> Tip {
    Tip { hash: genesis::byron_hash(network), height: 0 }
}

/// A block's hash and bytes. Unlike later ones, a Byron hash covers the wrapper too.
fn wrap(tag: u8, header: &[u8], body: &[u8]) -> (Hash32, Vec<u8>) {
    let hash = blake2b_256(&Cbor::encode(|c| c.array(2).label(tag).raw(header)));
    (hash, Cbor::encode(|c| c.array(2).label(tag).array(3).raw(header).raw(body).raw(NO_EXTRA_DATA)))
}

fn merkle_root(transactions: &[TxParts]) -> Hash32 {
    match transactions {
        [] => blake2b_256(&[]),
        [leaf] => blake2b_256(&[&[0], leaf.body.as_slice()].concat()),
        _ => {
            let (left, right) = transactions.split_at(transactions.len().next_power_of_two() / 2);
            blake2b_256(&[&[1][..], &merkle_root(left), &merkle_root(right)].concat())
        }
    }
}
