//! What is known of blocks that are finalized and not yet sealed. These rows are written beside the sync, and
//! nothing in the sealed tables comes from them.

use chainsink_engine::schema::{
    BigInt, Bool, Bytea, Integer, Jsonb, Numeric64, Row, Table, Text, Timestamp, View,
};
use chainsink_engine::table;

use super::CORE;

table! {
    /// Behind the view `finalized_block`.
    UnsealedBlock = unsealed_block in CORE, ids Serial, role Internal {
        height: BigInt,
        hash: Bytea,
        parent_hash: Bytea,
        time: Timestamp,
    }
    indexes { unsealed_block_height_key: Unique(height) }
}

table! {
    /// Behind the view `finalized_collection`.
    UnsealedCollection = unsealed_collection in CORE, ids Serial, role Internal {
        height: BigInt,
        index: Integer,
        hash: Bytea,
        /// NULL while the collection is missing.
        tx_count: Option<Integer>,
    }
    indexes { unsealed_collection_key: Unique(height, index) }
}

table! {
    /// Behind the view `provisional_result`.
    UnsealedResult = unsealed_result in CORE, ids Serial, role Internal {
        height: BigInt,
        hash: Bytea,
        previous_hash: Bytea,
        /// How many distinct executors have a receipt for it.
        executors: Integer,
        /// `pending`, `processing`, `waiting` or `abandoned`.
        pipeline: Text,
    }
    indexes { unsealed_result_height: Tree(height) }
}

table! {
    /// Behind the view `provisional_tx`.
    UnsealedTx = unsealed_tx in CORE, ids Serial, role Internal {
        height: BigInt,
        index: Integer,
        hash: Bytea,
        failed: Bool,
        error_message: Option<Text>,
        computation_used: Option<Numeric64>,
    }
    indexes { unsealed_tx_height: Tree(height) }
}

table! {
    /// Behind the view `provisional_event`.
    UnsealedEvent = unsealed_event in CORE, ids Serial, role Internal {
        height: BigInt,
        tx_index: Integer,
        tx_hash: Bytea,
        index: BigInt,
        r#type: Text,
        payload: Jsonb,
    }
    indexes { unsealed_event_height: Tree(height) }
}

table! {
    /// A receipt that was seen before its block was sealed. It stays afterwards, behind the view `known_receipt`.
    SeenReceipt = seen_receipt in CORE, ids Serial, role Internal {
        /// Of the block that was executed.
        height: BigInt,
        result_hash: Bytea,
        executor: Bytea,
        /// Where it was seen first: `payload` or `call`.
        source: Text,
    }
    indexes { seen_receipt_key: Unique(result_hash, executor) }
}

pub fn tables() -> [&'static Table; 6] {
    [
        UnsealedBlock::table(),
        UnsealedCollection::table(),
        UnsealedResult::table(),
        UnsealedTx::table(),
        UnsealedEvent::table(),
        SeenReceipt::table(),
    ]
}

/// The unsealed blocks that follow the last sealed one without a gap. A block thus leaves these views in the very
/// commit that seals it, and what a rollback or an earlier spork has left behind is never shown.
macro_rules! with_unsealed {
    ($query:literal) => {
        concat!(
            "WITH tip AS (SELECT height, hash FROM block ORDER BY id DESC LIMIT 1),
             unsealed AS (
                 SELECT u.height, u.hash, u.parent_hash, u.time FROM tip, LATERAL (
                     SELECT *, row_number() OVER later AS place, first_value(parent_hash) OVER later AS root
                     FROM chainsink.unsealed_block WHERE height > tip.height WINDOW later AS (ORDER BY height)
                 ) AS u WHERE u.height = tip.height + place AND root = tip.hash
             ) ",
            $query
        )
    };
}

pub static VIEWS: [View; 7] = [
    View {
        name: "finalized_block",
        about: "`height`, `hash`, `parent_hash`, `time` and `sealed` of every finalized block, without a gap",
        query: with_unsealed!(
            "SELECT height, hash, parent_hash, time, true AS sealed FROM block
             UNION ALL SELECT *, false FROM unsealed"
        ),
    },
    View {
        name: "finalized_collection",
        about: "`height`, `block_hash`, `index`, `hash`, `tx_count` and `sealed` of their collections. `tx_count` is \
                NULL while one is missing",
        query: with_unsealed!(
            "SELECT height, b.hash AS block_hash, index, c.hash, c.tx_count, true AS sealed
             FROM collection AS c JOIN block AS b USING (height)
             UNION ALL SELECT height, b.hash, index, c.hash, c.tx_count, false
             FROM chainsink.unsealed_collection AS c JOIN unsealed AS b USING (height)"
        ),
    },
    View {
        name: "heights",
        about: "One row: `sealed`, `finalized`, and `last_full`, up to which no collection is missing",
        query: with_unsealed!(
            "SELECT sealed, finalized, coalesce(missing - 1, finalized) AS last_full FROM (
                 SELECT tip.height AS sealed, greatest(tip.height, (SELECT max(height) FROM unsealed)) AS finalized,
                     (SELECT min(height) FROM chainsink.unsealed_collection JOIN unsealed USING (height)
                      WHERE tx_count IS NULL) AS missing
                 FROM tip
             ) AS found"
        ),
    },
    View {
        name: "provisional_result",
        about: "The results forest: `height`, `hash`, `previous_hash`, `executors` and `pipeline` \
                of each unsealed result",
        query: with_unsealed!(
            "SELECT height, r.hash, previous_hash, executors, pipeline
             FROM chainsink.unsealed_result AS r JOIN unsealed USING (height)"
        ),
    },
    View {
        name: "provisional_tx",
        about: "Outcomes that executors agree on, and that no seal has confirmed: `height`, `index`, `hash`, `failed`, \
                `error_message` and `computation_used`",
        query: with_unsealed!(
            "SELECT height, index, t.hash, failed, error_message, computation_used
             FROM chainsink.unsealed_tx AS t JOIN unsealed USING (height)"
        ),
    },
    View {
        name: "provisional_event",
        about: "Their events: `height`, `tx_index`, `tx_hash`, `index`, `type` and `payload`",
        query: with_unsealed!(
            "SELECT height, tx_index, tx_hash, index, type, payload
             FROM chainsink.unsealed_event JOIN unsealed USING (height)"
        ),
    },
    View {
        name: "known_receipt",
        about: "Each receipt once, from payloads and calls: `result_hash`, `executor`, `source`, and the executed \
                block's `height` if that is known",
        query: "SELECT result_hash, executor, source, height FROM chainsink.seen_receipt
                UNION ALL SELECT DISTINCT result_hash, executor, 'payload', s.height
                FROM receipt AS r LEFT JOIN sealed_result AS s ON s.hash = result_hash
                WHERE NOT EXISTS (
                    SELECT FROM chainsink.seen_receipt WHERE (result_hash, executor) = (r.result_hash, r.executor)
                )",
    },
];
