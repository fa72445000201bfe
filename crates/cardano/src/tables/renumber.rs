//! The migration to schema version 6. Before it, four tables had other ids with the ledger than without.

use serde_json::json;

use crate::config::Genesis;

/// What [`SQL`] needs of the config.
pub fn facts(genesis: &Genesis) -> String {
    let conway = genesis.ledger.conway.as_ref();
    let members = conway.iter().flat_map(|conway| &conway.committee);
    let members = members.map(
        |(cold, _)| json!({"raw": const_hex::encode(cold.hash()), "has_script": cold.script().is_some()}),
    );
    let facts = json!({
        "genesis": const_hex::encode(genesis.fingerprint),
        "quorum": genesis.ledger.update_quorum,
        "epoch": genesis.first_conway_epoch,
        "members": members.collect::<Vec<_>>(),
        "url": conway.map(|conway| &conway.constitution.url),
        "hash": conway.map(|conway| const_hex::encode(conway.constitution.hash)),
        "guardrail": conway.and_then(|conway| conway.guardrail).map(const_hex::encode),
    });
    facts.to_string()
}

/// Gives the rows the ids of a new load. With a ledger that never stopped, only those of `cost_model` change.
pub const SQL: &str = "DO $$
DECLARE
    facts jsonb := current_setting('chainsink.facts')::jsonb;
    is_ours boolean := (SELECT genesis FROM chainsink.state) = decode(facts ->> 'genesis', 'hex');
    first_hash bytea := decode(facts ->> 'hash', 'hex');
    first_block bigint := (SELECT block_id FROM constitution c JOIN voting_anchor a ON a.id = voting_anchor_id
        WHERE gov_action_proposal_id IS NULL);
    lacks_genesis boolean := first_block IS NULL;
    link record;
BEGIN
    CREATE TEMP TABLE moved (name text, was bigint, id bigint) ON COMMIT DROP;
    INSERT INTO moved
    SELECT 'cost_model', id, 1 + ('x' || left(encode(hash, 'hex'), 13))::bit(52)::bigint FROM cost_model;

    CREATE TEMP TABLE mention ON COMMIT DROP AS
    SELECT raw, has_script, place, block_id FROM (
        SELECT raw, has_script, place FROM committee_hash JOIN (
            SELECT hot_key_id, ARRAY[tx_id, 1, cert_index, 0] FROM committee_registration
            UNION ALL SELECT cold_key_id, ARRAY[tx_id, 1, cert_index, 1] FROM committee_registration
            UNION ALL SELECT cold_key_id, ARRAY[tx_id, 1, cert_index, 1] FROM committee_de_registration
            UNION ALL SELECT committee_voter, ARRAY[tx_id, 2, id, 0] FROM voting_procedure
        ) AS named (id, place) USING (id)
        UNION ALL
        SELECT decode(split_part(member, '-', 2), 'hex'), member LIKE 'script%', ARRAY[tx_id, 3, index, 0]
        FROM (SELECT * FROM gov_action_proposal WHERE type = 'NewCommittee' OFFSET 0) AS proposal,
            jsonb_object_keys(description::jsonb -> 'contents' -> 2) AS member
    ) AS mention JOIN tx ON tx.id = place[1];

    -- No column has a block's era, but the config or the genesis keys' votes say when Conway began.
    first_block := coalesce(first_block, least(
        (SELECT min(block_id) FROM voting_anchor),
        (SELECT min(block_id) FROM mention),
        (SELECT min(id) FROM block
         WHERE block_no <= (SELECT height FROM chainsink.cursor WHERE table_group = 'governance')
             AND epoch_no >= least((facts ->> 'epoch')::bigint, (SELECT min(epoch_no) + 1 FROM (
                 SELECT epoch_no FROM param_proposal WHERE protocol_major = 9
                 GROUP BY 1 HAVING count(DISTINCT key) >= (facts ->> 'quorum')::bigint) AS passed)))));
    IF lacks_genesis AND first_block IS NOT NULL AND NOT is_ours THEN
        RAISE 'the config is for another network than the database holds: sync once with its own';
    END IF;

    -- The ledger has stored what the genesis says, so with it the config does not matter.
    INSERT INTO mention SELECT raw, has_script, '{0}', first_block FROM committee
    JOIN committee_member ON committee_id = committee.id JOIN committee_hash h ON h.id = committee_hash_id
    WHERE gov_action_proposal_id IS NULL;
    IF NOT FOUND THEN
        INSERT INTO mention SELECT decode(raw, 'hex'), has_script, '{0}', first_block
        FROM jsonb_to_recordset(facts -> 'members') AS member (raw text, has_script boolean) WHERE is_ours;
    END IF;
    CREATE TEMP TABLE member ON COMMIT DROP AS
    SELECT *, row_number() OVER (ORDER BY place, has_script DESC, raw) AS id FROM (
        SELECT DISTINCT ON (raw, has_script) * FROM mention WHERE first_block IS NOT NULL ORDER BY 1, 2, place
    ) AS first;
    INSERT INTO moved
    SELECT 'committee_hash', old.id, member.id FROM committee_hash old JOIN member USING (raw, has_script);

    -- Downloads outlive an unfinished rebuild of governance, and their anchors will come back one later.
    INSERT INTO moved SELECT 'voting_anchor', id, id + 1
    FROM (SELECT voting_anchor_id FROM off_chain_vote_data UNION SELECT voting_anchor_id FROM off_chain_vote_fetch_error) AS d (id)
    WHERE id > (SELECT coalesce(max(id), 0) FROM voting_anchor) AND lacks_genesis AND first_hash IS NOT NULL
        AND NOT EXISTS (SELECT FROM chainsink.cursor WHERE table_group = 'ledger');

    lacks_genesis := lacks_genesis AND first_block IS NOT NULL AND first_hash IS NOT NULL;
    IF lacks_genesis THEN
        DELETE FROM voting_anchor WHERE (url, data_hash, type) = (facts ->> 'url', first_hash, 'constitution')
        RETURNING id INTO link;
        INSERT INTO moved SELECT 'voting_anchor', link.id, 1
        UNION ALL SELECT 'voting_anchor', id, 1 + row_number() OVER (ORDER BY id) FROM voting_anchor
        UNION ALL SELECT 'constitution', id, id + 1 FROM constitution;
    END IF;

    DELETE FROM moved WHERE was = id;
    FOR link IN SELECT * FROM (VALUES
        ('cost_model', '{cost_model.id, param_proposal.cost_model_id, epoch_param.cost_model_id}'::text[]),
        ('constitution', '{constitution.id}'),
        ('committee_hash', '{committee_hash.id, committee_registration.cold_key_id, committee_registration.hot_key_id,
            committee_de_registration.cold_key_id, voting_procedure.committee_voter, committee_member.committee_hash_id}'),
        ('voting_anchor', '{voting_anchor.id, gov_action_proposal.voting_anchor_id, constitution.voting_anchor_id,
            voting_procedure.voting_anchor_id, drep_registration.voting_anchor_id,
            committee_de_registration.voting_anchor_id, off_chain_vote_data.voting_anchor_id,
            off_chain_vote_fetch_error.voting_anchor_id}')
    ) AS links (name, paths), unnest(paths) AS path LOOP
        -- By way of negative ids, so that no two rows ever share one.
        EXECUTE format(
            'UPDATE %1$I AS t SET %2$I = -moved.id FROM moved WHERE moved.name = %3$L AND moved.was = t.%2$I;
             UPDATE %1$I SET %2$I = -%2$I WHERE %2$I < 0',
            split_part(link.path, '.', 1), split_part(link.path, '.', 2), link.name);
    END LOOP;

    INSERT INTO committee_hash (id, raw, has_script)
    SELECT id, raw, has_script FROM member WHERE id NOT IN (SELECT id FROM committee_hash);
    IF lacks_genesis THEN
        INSERT INTO voting_anchor (id, url, data_hash, type, block_id)
        VALUES (1, facts ->> 'url', first_hash, 'constitution', first_block);
        INSERT INTO constitution (id, voting_anchor_id, script_hash) VALUES (1, 1, decode(facts ->> 'guardrail', 'hex'));
    END IF;

    -- The tables' places in the schema's list, where the address table comes before them.
    CREATE TEMP TABLE recount ON COMMIT DROP AS
    SELECT place + (SELECT (layout::jsonb @> '{\"addresses\": \"table\"}')::int FROM chainsink.state) AS place,
        block_no AS height
    FROM block JOIN (
        SELECT 43, coalesce(block_id, first_block) FROM constitution
        LEFT JOIN gov_action_proposal p ON p.id = gov_action_proposal_id LEFT JOIN tx ON tx.id = p.tx_id
        UNION ALL SELECT 45, block_id FROM voting_anchor
        UNION ALL SELECT 49, block_id FROM member
    ) AS counted (place, id) USING (id)
    WHERE first_block IS NOT NULL;
END $$";
