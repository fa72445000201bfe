//! What `chainsink verify` holds the rows to, besides their references.

use chainsink_engine::schema::Check;

pub static ALL: [Check; 6] = [
    Check {
        fault: "do not follow the block before them",
        table: "block",
        query: "SELECT b.id FROM block b JOIN block before ON before.id = b.id - 1
                WHERE (b.height, b.parent_hash) IS DISTINCT FROM (before.height + 1, before.hash)",
    },
    Check {
        fault: "do not have their sealed result, or the collections and transactions that they say",
        table: "block",
        query: "SELECT b.id FROM block b LEFT JOIN sealed_result r USING (height)
                LEFT JOIN (SELECT height, count(*) AS collections FROM collection GROUP BY 1) AS c USING (height)
                LEFT JOIN (SELECT height, count(*) AS txs FROM tx GROUP BY 1) AS t USING (height)
                WHERE r.block_hash IS DISTINCT FROM b.hash
                    OR collection_count <> coalesce(collections, 0) OR tx_count <> coalesce(txs, 0)",
    },
    Check {
        // The root of a spork has no transactions, and its result follows none.
        fault: "do not follow the result before them",
        table: "sealed_result",
        query: "SELECT r.id FROM sealed_result r JOIN block b USING (height)
                JOIN sealed_result before ON before.height = r.height - 1
                WHERE r.previous_hash <> before.hash AND b.tx_count > 0",
    },
    Check {
        fault: "are not the result that their block's seal names",
        table: "sealed_result",
        query: "SELECT r.id FROM sealed_result r JOIN seal s ON s.sealed_block_hash = r.block_hash
                WHERE s.result_hash <> r.hash",
    },
    Check {
        fault: "do not have the transactions that they say",
        table: "collection",
        query: "SELECT id FROM collection
                LEFT JOIN (SELECT collection_id AS id, count(*) AS txs FROM tx GROUP BY 1) AS t USING (id)
                WHERE tx_count <> coalesce(txs, 0)",
    },
    Check {
        fault: "are not at their transaction's height",
        table: "tx_event",
        query: "SELECT e.id FROM tx_event e JOIN tx ON tx.id = e.tx_id WHERE e.height <> tx.height",
    },
];
