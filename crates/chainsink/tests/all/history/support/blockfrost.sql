-- Blockfrost's replies, each in a column `reply`, with an `id` to order them by. A query follows this.
SET jit = off;
WITH blocks AS (
    SELECT b.id, jsonb_build_object(
        'time', extract(epoch FROM b.time)::bigint, 'height', b.block_no, 'hash', encode(b.hash, 'hex'),
        'slot', b.slot_no, 'epoch', b.epoch_no, 'epoch_slot', b.epoch_slot_no,
        -- Blockfrost's database is from before cardano-db-sync changed this prefix.
        'slot_leader', (SELECT coalesce(p.view, replace(l.description, 'GenesisKey-', 'Genesis-'))
            FROM slot_leader l LEFT JOIN pool_hash p ON p.id = l.pool_hash_id WHERE l.id = b.slot_leader_id),
        'size', b.size, 'tx_count', b.tx_count,
        'output', (SELECT sum(out_sum)::text FROM tx WHERE block_id = b.id),
        'fees', (SELECT sum(fee)::text FROM tx WHERE block_id = b.id),
        'block_vrf', b.vrf_key, 'op_cert', encode(b.op_cert, 'hex'), 'op_cert_counter', b.op_cert_counter::text,
        'previous_block', (SELECT encode(hash, 'hex') FROM block WHERE id = b.previous_id),
        'next_block', (SELECT encode(hash, 'hex') FROM block WHERE previous_id = b.id)) AS reply
    FROM block b
), block_hashes AS (
    SELECT b.id, b.epoch_no, l.pool_hash_id, to_jsonb(encode(b.hash, 'hex')) AS reply
    FROM block b JOIN slot_leader l ON l.id = b.slot_leader_id
), epochs AS (
    -- Preview's epochs last a day.
    SELECT e.no AS id, jsonb_build_object(
        'epoch', e.no,
        'start_time', extract(epoch FROM m.start_time)::bigint + 86400 * e.no,
        'end_time', extract(epoch FROM m.start_time)::bigint + 86400 * (e.no + 1),
        'first_block_time', extract(epoch FROM e.start_time)::bigint,
        'last_block_time', extract(epoch FROM e.end_time)::bigint,
        'block_count', e.blk_count, 'tx_count', e.tx_count, 'output', e.out_sum::text, 'fees', e.fees::text,
        'active_stake', (SELECT sum(amount)::text FROM epoch_stake WHERE epoch_no = e.no)) AS reply
    FROM epoch e, meta m
), parameters AS (
    -- The other columns go by their own names.
    SELECT epoch_no AS id, to_jsonb(p) || jsonb_build_object(
        'epoch', epoch_no, 'max_block_header_size', max_bh_size, 'e_max', max_epoch, 'n_opt', optimal_pool_count,
        'a0', influence, 'rho', monetary_expand_rate, 'tau', treasury_growth_rate,
        'decentralisation_param', decentralisation, 'nonce', encode(nonce, 'hex'),
        'protocol_major_ver', protocol_major, 'protocol_minor_ver', protocol_minor,
        'key_deposit', key_deposit::text, 'pool_deposit', pool_deposit::text, 'min_pool_cost', min_pool_cost::text,
        'min_utxo', coalesce(coins_per_utxo_size, min_utxo_value)::text, 'max_val_size', max_val_size::text,
        'coins_per_utxo_size', coins_per_utxo_size::text, 'coins_per_utxo_word', coins_per_utxo_size::text,
        'max_tx_ex_mem', max_tx_ex_mem::text, 'max_tx_ex_steps', max_tx_ex_steps::text,
        'max_block_ex_mem', max_block_ex_mem::text, 'max_block_ex_steps', max_block_ex_steps::text,
        'pvt_p_p_security_group', pvtpp_security_group,
        'cost_models_raw', (SELECT costs FROM cost_model WHERE id = cost_model_id)) AS reply
    FROM epoch_param p
), epoch_stakes AS (
    SELECT e.id, e.epoch_no, e.pool_id,
        jsonb_build_object('stake_address', s.view, 'pool_id', p.view, 'amount', e.amount::text) AS reply
    FROM epoch_stake e JOIN stake_address s ON s.id = e.addr_id JOIN pool_hash p ON p.id = e.pool_id
), metadata AS (
    SELECT m.id, m.key, m.tx_id, jsonb_build_object(
        'tx_hash', encode(tx.hash, 'hex'), 'label', m.key::text, 'json_metadata', m.json,
        'cbor_metadata', m.bytes::text, 'metadata', encode(m.bytes, 'hex')) AS reply
    FROM tx_metadata m JOIN tx ON tx.id = m.tx_id
), assets AS (
    SELECT a.policy || a.name AS unit, jsonb_build_object(
        'asset', encode(a.policy || a.name, 'hex'), 'policy_id', encode(a.policy, 'hex'),
        'asset_name', encode(a.name, 'hex'), 'fingerprint', a.fingerprint, 'quantity', mints.quantity::text,
        'initial_mint_tx_hash', (SELECT encode(hash, 'hex') FROM tx WHERE id = mints.first),
        'mint_or_burn_count', mints.count, 'metadata', NULL,
        'onchain_metadata', (SELECT json -> ('0x' || encode(a.policy, 'hex')) -> ('0x' || encode(a.name, 'hex'))
            FROM tx_metadata WHERE tx_id = mints.first AND key = 721)) AS reply
    FROM multi_asset a,
        LATERAL (SELECT sum(quantity) AS quantity, count(*), min(tx_id) AS first FROM ma_tx_mint WHERE ident = a.id) mints
), pool_updates AS (
    SELECT u.id, u.hash_id, u.registered_tx_id AS tx_id, jsonb_build_object(
        'cert_index', u.cert_index, 'pool_id', p.view, 'hex', encode(p.hash_raw, 'hex'),
        'vrf_key', encode(u.vrf_key_hash, 'hex'), 'pledge', u.pledge::text, 'declared_pledge', u.pledge::text,
        'margin_cost', u.margin, 'fixed_cost', u.fixed_cost::text, 'active_epoch', u.active_epoch_no,
        'reward_account', (SELECT view FROM stake_address WHERE id = u.reward_addr_id),
        'owners', array(SELECT view FROM pool_owner o JOIN stake_address s ON s.id = o.addr_id
            WHERE pool_update_id = u.id ORDER BY o.id),
        'metadata', jsonb_build_object(
            'url', m.url, 'hash', encode(m.hash, 'hex'), 'name', NULL, 'description', NULL, 'homepage', NULL),
        'relays', array(
            SELECT jsonb_build_object('ipv4', ipv4, 'ipv6', ipv6, 'dns', dns_name, 'dns_srv', dns_srv_name, 'port', port)
            FROM pool_relay WHERE update_id = u.id ORDER BY id)) AS reply
    FROM pool_update u JOIN pool_hash p ON p.id = u.hash_id LEFT JOIN pool_metadata_ref m ON m.id = u.meta_id
), pools AS (
    SELECT DISTINCT ON (hash_id) hash_id AS id, reply || jsonb_build_object('registration', array(
        SELECT encode(tx.hash, 'hex') FROM pool_update r JOIN tx ON tx.id = r.registered_tx_id
        WHERE r.hash_id = u.hash_id ORDER BY r.id)) AS reply
    FROM pool_updates u ORDER BY hash_id, u.id DESC
), pool_actions AS (
    SELECT tx.id, hash_id,
        jsonb_build_object('tx_hash', encode(tx.hash, 'hex'), 'cert_index', cert_index, 'action', action) AS reply
    FROM tx JOIN (
        SELECT hash_id, registered_tx_id AS tx_id, cert_index, 'registered' AS action FROM pool_update
        UNION ALL SELECT hash_id, announced_tx_id, cert_index, 'deregistered' FROM pool_retire
    ) certificate ON tx.id = tx_id
), redeemers AS (
    SELECT r.id, r.script_hash, jsonb_build_object(
        'tx_hash', encode(tx.hash, 'hex'), 'tx_index', r.index, 'purpose', r.purpose,
        'redeemer_data_hash', encode(d.hash, 'hex'), 'datum_hash', encode(d.hash, 'hex'),
        'unit_mem', r.unit_mem::text, 'unit_steps', r.unit_steps::text, 'fee', r.fee::text) AS reply
    FROM redeemer r JOIN tx ON tx.id = r.tx_id JOIN redeemer_data d ON d.id = r.redeemer_data_id
), script_utxos AS (
    SELECT o.id, s.hash, jsonb_build_object(
        'address', o.address, 'tx_hash', encode(tx.hash, 'hex'), 'output_index', o.index,
        'amount', jsonb_build_array(jsonb_build_object('unit', 'lovelace', 'quantity', o.value::text)),
        'block', (SELECT encode(hash, 'hex') FROM block WHERE id = tx.block_id),
        'data_hash', encode(o.data_hash, 'hex'),
        'inline_datum', (SELECT encode(bytes, 'hex') FROM datum WHERE id = o.inline_datum_id),
        'reference_script_hash', encode(s.hash, 'hex')) AS reply
    FROM tx_out o JOIN script s ON s.id = o.reference_script_id JOIN tx ON tx.id = o.tx_id
    WHERE o.consumed_by_tx_id IS NULL
), delegations AS (
    SELECT d.id, d.tx_id, jsonb_build_object(
        'index', d.cert_index, 'cert_index', d.cert_index, 'address', s.view, 'pool_id', p.view,
        'active_epoch', d.active_epoch_no) AS reply
    FROM delegation d JOIN stake_address s ON s.id = d.addr_id JOIN pool_hash p ON p.id = d.pool_hash_id
), stakes AS NOT MATERIALIZED (
    SELECT cert_index AS id, tx_id,
        jsonb_build_object('cert_index', cert_index, 'address', s.view, 'registration', registration) AS reply
    FROM stake_address s JOIN (
        SELECT addr_id, tx_id, cert_index, true AS registration FROM stake_registration
        UNION ALL SELECT addr_id, tx_id, cert_index, false FROM stake_deregistration
    ) certificate ON s.id = addr_id
), mirs AS NOT MATERIALIZED (
    SELECT payment.id, tx_id,
        jsonb_build_object('pot', pot, 'cert_index', cert_index, 'address', s.view, 'amount', amount::text) AS reply
    FROM stake_address s JOIN (
        SELECT id, addr_id, tx_id, cert_index, amount, 'reserve' AS pot FROM reserve
        UNION ALL SELECT id, addr_id, tx_id, cert_index, amount, 'treasury' FROM treasury
    ) payment ON s.id = addr_id
), txs AS (
    SELECT tx.id, jsonb_build_object(
        'hash', encode(tx.hash, 'hex'), 'block', encode(b.hash, 'hex'), 'block_height', b.block_no,
        'block_time', extract(epoch FROM b.time)::bigint, 'slot', b.slot_no, 'index', tx.block_index,
        'output_amount', jsonb_build_array(jsonb_build_object('unit', 'lovelace', 'quantity', tx.out_sum::text)),
        'fees', tx.fee::text, 'deposit', tx.deposit::text, 'size', tx.size,
        'invalid_before', tx.invalid_before::text, 'invalid_hereafter', tx.invalid_hereafter::text,
        'utxo_count', (SELECT count(*) FROM tx_in WHERE tx_in_id = tx.id) + (SELECT count(*) FROM tx_out WHERE tx_id = tx.id),
        'withdrawal_count', (SELECT count(*) FROM withdrawal WHERE tx_id = tx.id),
        'mir_cert_count', (SELECT count(*) FROM mirs WHERE tx_id = tx.id),
        'delegation_count', (SELECT count(*) FROM delegation WHERE tx_id = tx.id),
        'stake_cert_count', (SELECT count(*) FROM stakes WHERE tx_id = tx.id),
        'pool_update_count', (SELECT count(*) FROM pool_update WHERE registered_tx_id = tx.id),
        'pool_retire_count', (SELECT count(*) FROM pool_retire WHERE announced_tx_id = tx.id),
        'asset_mint_or_burn_count', (SELECT count(*) FROM ma_tx_mint WHERE tx_id = tx.id),
        'redeemer_count', (SELECT count(*) FROM redeemer WHERE tx_id = tx.id),
        'valid_contract', tx.valid_contract, 'treasury_donation', tx.treasury_donation::text) AS reply
    FROM tx JOIN block b ON b.id = tx.block_id
)
