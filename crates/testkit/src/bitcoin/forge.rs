//! Blocks and transactions made by hand, with regtest's proof of work.

use bitcoin::block::{Header, Version};
use bitcoin::hashes::Hash;
use bitcoin::script::{Builder, PushBytes};
use bitcoin::{
    Amount, Block, CompactTarget, Network, OutPoint, ScriptBuf, Sequence, Transaction, TxIn, TxMerkleNode,
    TxOut, Witness, absolute, transaction,
};

const EASIEST_BITS: u32 = 0x207f_ffff;
const COMMITMENT_START: [u8; 6] = [0x6a, 0x24, 0xaa, 0x21, 0xa9, 0xed];

pub fn genesis() -> Block {
    bitcoin::constants::genesis_block(Network::Regtest)
}

pub fn output(satoshis: u64, script: impl Into<Vec<u8>>) -> TxOut {
    TxOut { value: Amount::from_sat(satoshis), script_pubkey: ScriptBuf::from_bytes(script.into()) }
}

pub fn transaction(input: Vec<TxIn>, output: Vec<TxOut>) -> Transaction {
    Transaction { version: transaction::Version::TWO, lock_time: absolute::LockTime::ZERO, input, output }
}

/// An unsigned transaction.
pub fn spend(spent: impl IntoIterator<Item = OutPoint>, outputs: Vec<TxOut>) -> Transaction {
    let input = |previous_output| TxIn { previous_output, ..TxIn::default() };
    transaction(spent.into_iter().map(input).collect(), outputs)
}

/// Its script is the height, and then a push of `tag`.
pub fn coinbase(height: u32, tag: &[u8], outputs: Vec<TxOut>) -> Transaction {
    let tag = <&PushBytes>::try_from(tag).expect("a short tag");
    let script_sig = Builder::new().push_int(height.into()).push_slice(tag).into_script();
    transaction(vec![TxIn { script_sig, sequence: Sequence::MAX, ..TxIn::default() }], outputs)
}

/// The first transaction is the coinbase. It gains a witness commitment if any other has a witness.
pub fn block(parent: &Header, txdata: Vec<Transaction>) -> Block {
    let header = Header {
        version: Version::from_consensus(0x2000_0000),
        prev_blockhash: parent.block_hash(),
        merkle_root: TxMerkleNode::all_zeros(),
        time: parent.time + 600,
        bits: CompactTarget::from_consensus(EASIEST_BITS),
        nonce: 0,
    };
    let mut block = Block { header, txdata };
    if block.txdata.iter().flat_map(|tx| &tx.input).any(|input| !input.witness.is_empty()) {
        commit_to_witnesses(&mut block);
    }
    seal(&mut block);
    block
}

/// Sets the merkle root, and finds the proof of work.
pub fn seal(block: &mut Block) {
    block.header.merkle_root = block.compute_merkle_root().expect("a coinbase");
    mine(&mut block.header);
}

pub fn mine(header: &mut Header) {
    while header.validate_pow(header.target()).is_err() {
        header.nonce += 1;
    }
}

fn commit_to_witnesses(block: &mut Block) {
    let reserved = [0; 32];
    let commitment = Block::compute_witness_commitment(&block.witness_root().expect("a coinbase"), &reserved);
    let coinbase = &mut block.txdata[0];
    coinbase.input[0].witness = Witness::from_slice(&[reserved]);
    coinbase.output.push(output(0, [&COMMITMENT_START[..], commitment.as_byte_array()].concat()));
}
