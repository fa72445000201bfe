//! Blocks made by hand, on top of the sample chain.

use chainsink_testkit::cardano::{Block, BlockPlan, Cbor, Era, TxParts};

use crate::support::cardano::sample::{NETWORK, TIP, block, up_to};

/// The key and the CBOR of a field in a transaction's body.
pub type Field<'a> = (u8, &'a [u8]);

/// Each further block comes so many epochs after [`TIP`]. It may have a transaction that moves no output.
pub fn extended(further: &[(u64, Option<Field<'_>>)]) -> Vec<Block> {
    let tx = |(key, value): Field<'_>| {
        TxParts::unsigned(Cbor::encode(|c| {
            c.map(4).label(0).array(0).label(1).array(0).label(2).uint(0u8).label(key).raw(value)
        }))
    };
    let mut blocks = up_to(TIP).to_vec();
    for ((epochs, field), number) in further.iter().zip(1..) {
        let slot = block(TIP).slot + number + epochs * NETWORK.shelley_epoch_length();
        let plan = BlockPlan::new(Era::Conway, blocks.last().map(Block::tip), slot);
        blocks.push(plan.forge(&NETWORK, field.map(tx).as_slice()));
    }
    blocks
}
