//! Operations, their types, and hardforks.

use chainsink_engine::schema::{BigInt, Bool, Bytea, Integer, SignedSmallInt, SmallInt, Text};
use chainsink_engine::{Rows, table};

use super::CORE;
use crate::decode::{self, Decoded, Effect};
use crate::protocol::{OPERATIONS, type_id};

table! {
    /// A type of operation.
    OperationType = operation_types in CORE, ids Own {
        id: SmallInt,
        /// Such as `hive::protocol::vote_operation`.
        name: Text,
        is_virtual: Bool,
    }
    indexes { operation_types_pkey: Primary(id), operation_types_name_key: Unique(name) }
}

table! {
    /// An operation, real or virtual.
    Operation = operations in CORE, ids Own, undo "id >= (({height}::bigint + 1) << 32)" {
        /// Block number × 2³² + position in the block × 2⁸ + type id.
        id: BigInt,
        /// -1 outside any transaction.
        trx_in_block: SignedSmallInt,
        /// The place in its transaction, virtual operations counted too.
        op_pos: Integer,
        /// In hived's binary form with legacy asset symbols. Strings are exactly as on the chain.
        body_binary: Bytea,
        /// JSON, which the views give as `jsonb`. NUL and invalid UTF-8 are U+FFFD here.
        body: Text,
    }
    indexes {
        operations_pkey: Primary(id),
        operations_block: Tree(((id >> 32)::integer)),
        operations_type_block: Tree(((id & 255)::integer), ((id >> 32)::integer)),
    }
}

table! {
    /// A hardfork, and the virtual operation that announced it.
    AppliedHardfork = applied_hardforks in CORE, ids Own, undo "block_num > {height}" {
        hardfork_num: SmallInt,
        block_num: Integer,
        hardfork_vop_id: BigInt => operations,
    }
    indexes { applied_hardforks_pkey: Primary(hardfork_num) }
}

pub(crate) fn write_types(rows: &mut Rows) {
    for (layout, id) in OPERATIONS.iter().zip(0u8..) {
        let name = &format!("hive::protocol::{}", layout.name);
        rows.push(OperationType { id: id.into(), name, is_virtual: id >= type_id::FIRST_VIRTUAL });
    }
}

#[inline]
pub(super) fn write(block: &Decoded<'_>, operation: &decode::Operation, rows: &mut Rows) {
    if !operation.is_kept {
        return;
    }
    rows.push(Operation {
        id: operation.id,
        trx_in_block: operation.trx_in_block.into(),
        op_pos: operation.op_in_trx.into(),
        body_binary: &block.binary[operation.binary.clone()],
        body: &block.json[operation.json.clone()],
    });
    if let Effect::Hardfork(number @ 1..) = operation.effect {
        let block_num = block.header.number.into();
        rows.push(AppliedHardfork { hardfork_num: number.into(), block_num, hardfork_vop_id: operation.id });
    }
}
