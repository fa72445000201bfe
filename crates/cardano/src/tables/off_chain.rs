//! Tables for downloaded metadata. [`off_chain`](crate::off_chain) fills them, beside the sync.

use super::prelude::*;

table! {
    /// A pool's metadata.
    PoolData = off_chain_pool_data in OFF_CHAIN_POOLS, ids Serial {
        pool_id: Id => pool_hash,
        ticker_name: Varchar,
        hash: Bytes32,
        /// Its name, description, ticker and homepage.
        json: Jsonb,
        bytes: Bytea,
        pmr_id: Id => pool_metadata_ref,
    }
    indexes {
        idx_off_chain_pool_data_pmr_id: Tree(pmr_id),
        unique_off_chain_pool_data: Unique(pool_id, pmr_id),
    }
}

table! {
    /// A failed download of a pool's metadata.
    PoolFetchError = off_chain_pool_fetch_error in OFF_CHAIN_POOLS, ids Serial {
        pool_id: Id => pool_hash,
        fetch_time: Timestamp,
        pmr_id: Id => pool_metadata_ref,
        fetch_error: Varchar,
        retry_count: Word31,
    }
    indexes {
        idx_off_chain_pool_fetch_error_pmr_id: Tree(pmr_id),
        unique_off_chain_pool_fetch_error: Unique(pool_id, fetch_time, retry_count),
    }
}

table! {
    /// The document behind a `voting_anchor`.
    VoteData = off_chain_vote_data in OFF_CHAIN_VOTES, ids Serial {
        voting_anchor_id: Id => voting_anchor,
        hash: Bytea,
        json: Jsonb,
        bytes: Bytea,
        /// Why it is not valid.
        warning: Option<Varchar>,
        language: Varchar,
        comment: Option<Varchar>,
        /// Whether it follows CIP-100, 108 or 119. NULL if it is not JSON.
        is_valid: Option<Bool>,
    }
    indexes { unique_off_chain_vote_data: Unique(voting_anchor_id, hash) }
}

table! {
    /// An author of such a document.
    VoteAuthor = off_chain_vote_author in OFF_CHAIN_VOTES, ids Serial {
        off_chain_vote_data_id: Id => off_chain_vote_data,
        name: Option<Varchar>,
        witness_algorithm: Varchar,
        public_key: Varchar,
        signature: Varchar,
        warning: Option<Varchar>,
    }
}

table! {
    /// What a DRep says of itself.
    VoteDrepData = off_chain_vote_drep_data in OFF_CHAIN_VOTES, ids Serial {
        off_chain_vote_data_id: Id => off_chain_vote_data,
        payment_address: Option<Varchar>,
        given_name: Varchar,
        objectives: Option<Varchar>,
        motivations: Option<Varchar>,
        qualifications: Option<Varchar>,
        image_url: Option<Varchar>,
        image_hash: Option<Varchar>,
    }
}

table! {
    /// A link to updates of a document.
    VoteExternalUpdate = off_chain_vote_external_update in OFF_CHAIN_VOTES, ids Serial {
        off_chain_vote_data_id: Id => off_chain_vote_data,
        title: Varchar,
        uri: Varchar,
    }
}

table! {
    /// A failed download of a document.
    VoteFetchError = off_chain_vote_fetch_error in OFF_CHAIN_VOTES, ids Serial {
        voting_anchor_id: Id => voting_anchor,
        fetch_error: Varchar,
        fetch_time: Timestamp,
        retry_count: Word31,
    }
    indexes { unique_off_chain_vote_fetch_error: Unique(voting_anchor_id, retry_count) }
}

table! {
    /// What a proposal says of itself.
    VoteGovActionData = off_chain_vote_gov_action_data in OFF_CHAIN_VOTES, ids Serial {
        off_chain_vote_data_id: Id => off_chain_vote_data,
        title: Varchar,
        r#abstract: Varchar,
        motivation: Varchar,
        rationale: Varchar,
    }
}

table! {
    /// A reference in a document.
    VoteReference = off_chain_vote_reference in OFF_CHAIN_VOTES, ids Serial {
        off_chain_vote_data_id: Id => off_chain_vote_data,
        label: Varchar,
        uri: Varchar,
        hash_digest: Option<Varchar>,
        hash_algorithm: Option<Varchar>,
    }
}
