//! What `chainsink verify` holds the rows to, besides their references.

use chainsink_engine::schema::Check;

pub static ALL: [Check; 6] = [
    Check {
        fault: "do not follow the block before them",
        table: "block",
        query: "SELECT b.id FROM block b JOIN block before ON before.id = b.id - 1
                WHERE (b.height, b.previous_hash) IS DISTINCT FROM (before.height + 1, before.hash)",
    },
    Check {
        fault: "do not have the transactions or fees that they say",
        table: "block",
        query: "SELECT id FROM block
                LEFT JOIN (SELECT height, count(*) AS txs, sum(fee) AS paid FROM tx GROUP BY 1) AS t USING (height)
                WHERE tx_count <> coalesce(txs, 0) OR fees <> paid",
    },
    Check {
        fault: "have inputs or outputs that do not add up to their counts, value and fee",
        table: "tx",
        query: "SELECT id FROM tx
                LEFT JOIN (SELECT tx_id AS id, count(*) AS inputs, sum(value) AS spent FROM input GROUP BY 1) AS i USING (id)
                LEFT JOIN (SELECT tx_id AS id, count(*) AS outputs, sum(value) AS paid FROM output GROUP BY 1) AS o USING (id)
                WHERE input_count <> coalesce(inputs, 0) OR output_count <> coalesce(outputs, 0)
                    OR value <> coalesce(paid, 0) OR NOT coinbase AND fee <> spent - value",
    },
    Check {
        fault: "spend an output whose value or spent mark is not theirs",
        table: "input",
        query: "SELECT i.id FROM input i JOIN output o ON o.id = i.output_id
                WHERE (o.spent_by_tx_id, o.value) IS DISTINCT FROM (i.tx_id, i.value)",
    },
    Check {
        fault: "are unspent twice",
        table: "output",
        query: "SELECT max(o.id) FROM (SELECT txid FROM tx GROUP BY 1 HAVING count(*) > 1) AS repeated
                JOIN tx USING (txid) JOIN output o ON o.tx_id = tx.id
                WHERE spendable AND spent_by_tx_id IS NULL GROUP BY txid, o.index HAVING count(*) > 1",
    },
    Check {
        // Until a first load ends, a mark may name a transaction that is still to come.
        fault: "are marked as spent, but no input spends them",
        table: "output",
        query: "WITH unexplained AS MATERIALIZED (
                    SELECT id, tx_id, spent_by_tx_id FROM output o WHERE spent_by_tx_id <= (SELECT max(id) FROM tx)
                    AND NOT EXISTS (SELECT FROM input i WHERE i.output_id = o.id)
                )
                SELECT o.id FROM unexplained o JOIN tx made ON made.id = o.tx_id JOIN tx later ON later.id = o.spent_by_tx_id
                WHERE made.txid <> later.txid OR made.id = later.id",
    },
];
