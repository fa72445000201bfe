//! What `chainsink verify` checks in the rows, besides their references.

use chainsink_engine::schema::Check;

use crate::profile::Outputs;

pub fn of(outputs: Outputs) -> &'static [Check] {
    const NEED_SPENT_OUTPUTS: usize = 4;
    if outputs == Outputs::All { &ALL } else { &ALL[..ALL.len() - NEED_SPENT_OUTPUTS] }
}

static ALL: [Check; 9] = [
    Check {
        fault: "do not follow the block before them",
        table: "block",
        query: "SELECT id FROM (
                    SELECT id, previous_id, block_no, slot_no, lag(id) OVER (ORDER BY id) AS id_before,
                        max(block_no) OVER before AS height_before, max(slot_no) OVER before AS slot_before
                    FROM block WHERE epoch_no IS NOT NULL
                    WINDOW before AS (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
                ) AS b
                WHERE previous_id IS DISTINCT FROM coalesce(id_before, 1) OR block_no <> height_before + 1
                    OR slot_no <= slot_before",
    },
    Check {
        fault: "do not have as many transactions as they say",
        table: "block",
        query: "SELECT id FROM block
                LEFT JOIN (SELECT block_id AS id, count(*) AS found FROM tx GROUP BY 1) AS t USING (id)
                WHERE tx_count <> coalesce(found, 0)",
    },
    Check {
        // Until a first load ends, a mark may name a transaction that is still to come.
        fault: "are marked as spent, but no input spends them",
        table: "tx_out",
        query: "SELECT id FROM tx_out o WHERE consumed_by_tx_id <= (SELECT max(id) FROM tx)
                AND NOT EXISTS (SELECT FROM tx_in i WHERE i.tx_out_id = o.tx_id AND i.tx_out_index = o.index)",
    },
    Check {
        fault: "have totals that are not those of their blocks",
        table: "epoch_finalized",
        query: "SELECT e.id FROM epoch_finalized e LEFT JOIN (
                    SELECT epoch_no, count(*) AS blocks, sum(tx_count) AS txs, sum(paid) AS paid,
                        CASE WHEN bool_or(unknown) THEN NULL ELSE coalesce(sum(fees), 0) END AS fees
                    FROM block LEFT JOIN (
                        SELECT block_id AS id, sum(out_sum) AS paid, sum(fee) AS fees, bool_or(fee IS NULL) AS unknown
                        FROM tx GROUP BY 1
                    ) AS t USING (id) GROUP BY 1
                ) AS b ON b.epoch_no = e.no
                WHERE (e.blk_count::bigint, e.tx_count::numeric, e.out_sum::numeric, e.fees::numeric)
                    IS DISTINCT FROM (b.blocks, b.txs, coalesce(b.paid, 0), b.fees)
                    -- A back-fill finds an epoch's last fee a block before its total.
                    AND NOT (e.fees IS NULL AND EXISTS (SELECT FROM chainsink.cursor WHERE lane > 0))",
    },
    Check {
        fault: "end an epoch that has no totals",
        table: "block",
        query: "SELECT max(id) FROM block WHERE epoch_no < (SELECT max(epoch_no) FROM block)
                GROUP BY epoch_no HAVING epoch_no NOT IN (SELECT no FROM epoch_finalized)",
    },
    Check {
        fault: "name an output that does not exist, or whose spent mark is not theirs",
        table: "tx_in",
        query: "SELECT i.id FROM tx_in i LEFT JOIN tx_out o ON o.tx_id = i.tx_out_id AND o.index = i.tx_out_index
                WHERE o.consumed_by_tx_id IS DISTINCT FROM i.tx_in_id",
    },
    Check {
        fault: "have outputs that do not add up to their out_sum",
        table: "tx",
        query: "SELECT id FROM tx
                LEFT JOIN (SELECT tx_id AS id, sum(value) AS made FROM tx_out GROUP BY 1) AS o USING (id)
                WHERE out_sum <> coalesce(made, 0)",
    },
    Check {
        fault: "do not balance in ada",
        table: "tx",
        query: "SELECT id FROM tx
                LEFT JOIN (SELECT consumed_by_tx_id AS id, sum(value) AS spent FROM tx_out GROUP BY 1) AS i USING (id)
                LEFT JOIN (SELECT tx_id AS id, sum(amount) AS withdrawn FROM withdrawal GROUP BY 1) AS w USING (id)
                WHERE size > 0 AND coalesce(spent, 0) + coalesce(withdrawn, 0)
                    <> out_sum + fee + deposit + CASE WHEN valid_contract THEN treasury_donation ELSE 0 END",
    },
    Check {
        fault: "do not balance in some asset",
        table: "tx",
        query: "SELECT DISTINCT tx_id FROM (
                    SELECT tx_id, ident, quantity::numeric FROM ma_tx_mint
                    UNION ALL
                    SELECT moved.tx_id, ident, moved.sign * quantity
                    FROM ma_tx_out m JOIN tx_out o ON o.id = m.tx_out_id,
                        LATERAL (VALUES (o.consumed_by_tx_id, 1), (o.tx_id, -1)) AS moved (tx_id, sign)
                ) AS movement
                WHERE tx_id <= (SELECT max(id) FROM tx) GROUP BY tx_id, ident HAVING sum(quantity) <> 0",
    },
];
