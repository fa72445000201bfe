//! HAF's views and functions, in plain SQL.

use std::sync::LazyLock;

use chainsink_engine::schema::View;
use itertools::Itertools;

use crate::protocol::{Alternative, OPERATIONS, type_id};

/// The planner inlines the functions on ids, so that they match the indexes.
pub(super) const DEFINITIONS: &str = "
    CREATE OR REPLACE FUNCTION hafd.operation_id_to_block_num(_id bigint) RETURNS integer
        LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN (_id >> 32)::integer;
    CREATE OR REPLACE FUNCTION hafd.operation_id_to_type_id(_id bigint) RETURNS integer
        LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN (_id & 255)::integer;
    CREATE OR REPLACE FUNCTION hafd.operation_id_to_pos(_id bigint) RETURNS integer
        LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN ((_id >> 8) & 16777215)::integer;
    CREATE OR REPLACE FUNCTION hafd.operation_id(_block_num integer, _type integer, _pos_in_block integer)
        RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
        RETURN (_block_num::bigint << 32) | (_pos_in_block::bigint << 8) | _type;
    CREATE OR REPLACE VIEW hafd.hive_state AS
        SELECT 1 AS id, final_height::integer AS consistent_block, false AS is_dirty,
            CASE WHEN stage <> 'ready' THEN 'REINDEX'
                WHEN node_height <= (SELECT max(height) FROM chainsink.cursor) THEN 'LIVE' ELSE 'P2P' END AS state,
            coalesce((layout::jsonb ->> 'prune_blocks')::integer, 0) AS pruning
        FROM chainsink.state;
    CREATE OR REPLACE FUNCTION hive.app_get_irreversible_block() RETURNS integer
        LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT coalesce(consistent_block, 0) FROM hafd.hive_state';
    DO $$ BEGIN
        CREATE TYPE hive.blocks_range AS (first_block integer, last_block integer);
    EXCEPTION WHEN duplicate_object THEN END $$;
    -- A number stands for itself, and a time for the nearest block that is on that side of it.
    CREATE OR REPLACE FUNCTION hive.block_at(given text, side text) RETURNS integer
    LANGUAGE plpgsql STABLE STRICT AS $$
        DECLARE nearest integer;
        BEGIN
            IF given ~ '^ *[-+]?[0-9]+ *$' THEN
                IF given::integer <= 0 THEN RAISE 'a block number must be above 0'; END IF;
                RETURN given::integer;
            END IF;
            IF side = '>=' THEN
                SELECT num INTO nearest FROM hafd.blocks WHERE created_at >= given::timestamp ORDER BY created_at LIMIT 1;
            ELSE
                SELECT num INTO nearest FROM hafd.blocks WHERE created_at <= given::timestamp
                    AND (side = '<=' OR created_at < given::timestamp) ORDER BY created_at DESC LIMIT 1;
            END IF;
            IF nearest IS NULL THEN RAISE 'no block is found for the time %', given; END IF;
            RETURN nearest;
        END
    $$;
    CREATE OR REPLACE FUNCTION hive.convert_to_block_num(_block text) RETURNS integer
        LANGUAGE sql STABLE AS $$ SELECT hive.block_at(_block, '<=') $$;
    CREATE OR REPLACE FUNCTION hive.convert_to_blocks_range(_from text, _to text) RETURNS hive.blocks_range
    LANGUAGE plpgsql STABLE AS $$
        DECLARE blocks hive.blocks_range := (hive.block_at(_from, '>='), hive.block_at(_to, '<'));
        BEGIN
            IF blocks.first_block > blocks.last_block THEN RAISE 'the range ends before it begins'; END IF;
            RETURN blocks;
        END
    $$;
    -- HAfAH's queries name it even when they are not asked for that style.
    CREATE OR REPLACE FUNCTION hive.get_legacy_style_operation(bytea) RETURNS json LANGUAGE plpgsql STABLE AS $$
        BEGIN RAISE feature_not_supported USING MESSAGE = 'chainsink has no legacy-style JSON', HINT = 'use body'; END
    $$;";

/// Drops what [`DEFINITIONS`] and the notes of a first load make.
pub(super) const REMOVAL: &[&str] = &[
    "DROP FUNCTION IF EXISTS hafd.operation_id_to_block_num(bigint), hafd.operation_id_to_type_id(bigint),
         hafd.operation_id_to_pos(bigint), hafd.operation_id(integer, integer, integer),
         hive.app_get_irreversible_block(), hive.block_at(text, text), hive.convert_to_block_num(text),
         hive.convert_to_blocks_range(text, text), hive.get_legacy_style_operation(bytea),
         chainsink.note_lengths(bigint, bigint), chainsink.complete_lengths(bigint)",
    "DROP VIEW IF EXISTS hafd.hive_state",
    "DROP TYPE IF EXISTS hive.blocks_range",
    "DROP TABLE IF EXISTS chainsink.history_lengths, chainsink.history_read",
];

const OPERATION: &str = "o.id, (o.id >> 32)::integer AS block_num, o.trx_in_block, o.op_pos, \
                         (o.id & 255)::integer AS op_type_id";
const BODY: &str = "o.body_binary, o.body::jsonb AS body";

pub(super) static ALL: LazyLock<Vec<View>> = LazyLock::new(|| {
    let account_operations = "SELECT *, (operation_id & 255)::integer AS op_type_id, \
                              (operation_id >> 32)::integer AS block_num FROM hafd.account_operations";
    let extended = format!(
        "SELECT {OPERATION}, b.created_at AS timestamp, {BODY}
         FROM hafd.operations o JOIN hafd.blocks b ON b.num = (o.id >> 32)::integer"
    );
    let signatures = "SELECT m.* FROM hafd.transactions_multisig m";
    let mut views: Vec<View> = [
        pair("blocks_view", "The table.", "SELECT * FROM hafd.blocks", "WHERE num"),
        pair("transactions_view", "The table.", "SELECT * FROM hafd.transactions", "WHERE block_num"),
        pair(
            "transactions_multisig_view",
            "The table.",
            signatures,
            "JOIN hafd.transactions USING (trx_hash) WHERE block_num",
        ),
        pair(
            "applied_hardforks_view",
            "The table.",
            "SELECT * FROM hafd.applied_hardforks",
            "WHERE block_num",
        ),
        pair("accounts_view", "`id` and `name`.", "SELECT id, name FROM hafd.accounts", "WHERE block_num"),
        pair(
            "operations_view",
            "The table with `block_num` and `op_type_id`, and `body` as `jsonb`.",
            &format!("SELECT {OPERATION}, {BODY} FROM hafd.operations o"),
            "WHERE (o.id >> 32)::integer",
        ),
        pair(
            "operations_view_extended",
            "`operations_view` with the block's `timestamp`.",
            &extended,
            "WHERE b.num",
        ),
        pair(
            "account_operations_view",
            "The table with `op_type_id` and `block_num`.",
            account_operations,
            "WHERE (operation_id >> 32)::integer",
        ),
    ]
    .into_iter()
    .flatten()
    .collect();
    views.push(View {
        name: "block_day_stats_view",
        about: "For each 28,800 irreversible blocks, how many real operations of each type they have.",
        query: day_stats(&OPERATIONS[..type_id::FIRST_VIRTUAL.into()]).leak(),
    });
    let query = day_stats(&OPERATIONS).leak();
    views.push(View { name: "block_day_stats_all_ops_view", about: "The same for all types.", query });
    views
});

/// A view, and its twin. `block` leads from the query up to the block's number.
fn pair(name: &'static str, about: &'static str, query: &str, block: &str) -> [View; 2] {
    let twin = View {
        name: format!("irreversible_{name}").leak(),
        about: "The same, up to the irreversible block.",
        query: format!("{query} {block} <= (SELECT final_height::integer FROM chainsink.state)").leak(),
    };
    [View { name, about, query: query.to_owned().leak() }, twin]
}

fn day_stats(types: &[Alternative]) -> String {
    let by_name = types.iter().enumerate().sorted_by_key(|(_, layout)| layout.name);
    let columns = by_name.map(|(id, Alternative { name, .. })| {
        format!("coalesce(sum(count) FILTER (WHERE op_type_id = {id}), 0)::integer AS {name}")
    });
    format!(
        "SELECT block_day, {} FROM (
             SELECT block_num / 28800 AS block_day, op_type_id, count(*) FROM hive.irreversible_operations_view
             WHERE op_type_id < {} GROUP BY 1, 2
         ) AS counts GROUP BY 1 ORDER BY 1",
        { columns }.join(", "),
        types.len()
    )
}
