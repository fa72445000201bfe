-- The tables that Teranode has when its seeder ends, as it would declare them before any row is in.
CREATE TABLE state (
    key varchar(32) PRIMARY KEY,
    data bytea NOT NULL,
    inserted_at timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP,
    updated_at timestamptz
);
CREATE TABLE blocks (
    id bigserial PRIMARY KEY,
    parent_id bigserial REFERENCES blocks,
    version integer NOT NULL,
    hash bytea NOT NULL, previous_hash bytea NOT NULL, merkle_root bytea NOT NULL,
    block_time bigint NOT NULL, n_bits bytea NOT NULL, nonce bigint NOT NULL,
    height bigint NOT NULL, chain_work bytea NOT NULL,
    tx_count bigint NOT NULL, size_in_bytes bigint NOT NULL,
    subtree_count bigint NOT NULL, subtrees bytea NOT NULL, coinbase_tx bytea NOT NULL,
    invalid boolean NOT NULL DEFAULT false,
    mined_set boolean NOT NULL DEFAULT false, subtrees_set boolean NOT NULL DEFAULT false,
    peer_id text NOT NULL,
    inserted_at timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP, processed_at timestamptz, persisted_at timestamptz,
    median_time_past bigint NOT NULL DEFAULT 0, coinbase_bump bytea, on_main_chain boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX ux_blocks_hash ON blocks (hash);

CREATE TABLE transactions (
    id bigserial PRIMARY KEY,
    hash bytea NOT NULL,
    version bigint NOT NULL, lock_time bigint NOT NULL, fee bigint NOT NULL, size_in_bytes bigint NOT NULL,
    coinbase boolean NOT NULL DEFAULT false, frozen boolean NOT NULL DEFAULT false,
    conflicting boolean NOT NULL DEFAULT false, locked boolean NOT NULL DEFAULT false,
    delete_at_height bigint, unmined_since bigint, preserve_until bigint,
    inserted_at timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP, conflict_owner bytea
);
CREATE UNIQUE INDEX ux_transactions_hash ON transactions (hash);
CREATE INDEX px_unmined_since_transactions ON transactions (unmined_since) WHERE unmined_since IS NOT NULL;
CREATE INDEX ux_transactions_delete_at_height ON transactions (delete_at_height) WHERE delete_at_height IS NOT NULL;
CREATE TABLE inputs (
    transaction_id bigint REFERENCES transactions ON DELETE CASCADE, idx bigint,
    previous_transaction_hash bytea NOT NULL, previous_tx_idx bigint NOT NULL,
    previous_tx_satoshis bigint NOT NULL, previous_tx_script bytea,
    unlocking_script bytea NOT NULL, sequence_number bigint NOT NULL,
    PRIMARY KEY (transaction_id, idx)
);
CREATE TABLE outputs (
    transaction_id bigint REFERENCES transactions ON DELETE CASCADE, idx bigint,
    locking_script bytea NOT NULL, satoshis bigint NOT NULL, coinbase_spending_height bigint NOT NULL,
    utxo_hash bytea NOT NULL, spending_data bytea, frozen boolean DEFAULT false, spendablein integer,
    PRIMARY KEY (transaction_id, idx)
);
CREATE INDEX px_outputs_unspent_by_parent ON outputs (transaction_id) WHERE spending_data IS NULL;
CREATE TABLE block_ids (
    transaction_id bigint REFERENCES transactions ON DELETE CASCADE, block_id bigint,
    block_height bigint NOT NULL, subtree_idx bigint NOT NULL,
    PRIMARY KEY (transaction_id, block_id)
);
CREATE TABLE conflicting_children (
    transaction_id bigint REFERENCES transactions ON DELETE CASCADE, child_transaction_id bigint,
    PRIMARY KEY (transaction_id, child_transaction_id)
);
