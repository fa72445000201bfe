//! What `chainsink verify` holds the rows to, besides their references and counts.

use chainsink_engine::schema::Check;

/// The first holds only if every sequence number has its row.
pub static ALL: [Check; 6] = [
    Check {
        fault: "have a gap in their sequence numbers",
        table: "accounts",
        query: "SELECT account_id FROM account_operations GROUP BY 1 HAVING max(account_op_seq_no) + 1 <> count(*)",
    },
    Check {
        fault: "do not follow the block before them",
        table: "blocks",
        query: "SELECT num FROM (SELECT num, prev, lag(hash) OVER (ORDER BY num) AS before FROM blocks) AS b
                WHERE prev <> before",
    },
    Check {
        fault: "are of a block that is missing",
        table: "transactions",
        query: "SELECT block_num FROM transactions WHERE NOT EXISTS (SELECT FROM blocks WHERE num = block_num)",
    },
    Check {
        fault: "are of a transaction that is missing",
        table: "transactions_multisig",
        query: "SELECT 0 FROM transactions_multisig m
                WHERE NOT EXISTS (SELECT FROM transactions t WHERE t.trx_hash = m.trx_hash)",
    },
    Check {
        fault: "are of a block or a transaction that is missing",
        table: "operations",
        query: "SELECT id FROM operations o
                LEFT JOIN blocks ON num = (id >> 32)::integer
                LEFT JOIN transactions t ON (t.block_num, t.trx_in_block) = (num, o.trx_in_block)
                WHERE num IS NULL OR o.trx_in_block >= 0 AND t.block_num IS NULL AND num > 1",
    },
    Check {
        fault: "have a body of another type than their id says",
        table: "operations",
        query: r#"SELECT o.id FROM operations o LEFT JOIN operation_types t ON t.id = o.id & 255
                  WHERE get_byte(body_binary, 0) <> o.id & 255
                      OR split_part(body, '"', 4) IS DISTINCT FROM split_part(t.name, '::', 3)"#,
    },
];
