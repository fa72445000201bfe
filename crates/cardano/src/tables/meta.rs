//! Tables that describe the database itself, or belong to cardano-db-sync's own machinery.

use super::epoch::EpochSyncEnabled;
use super::prelude::*;
use crate::config::Genesis;
use crate::profile::EpochView;

table! {
    /// One row about the network.
    Meta = meta in CORE {
        start_time: Timestamp,
        network_name: Varchar,
        /// The release of cardano-db-sync whose schema this is.
        version: Varchar,
    }
    indexes { unique_meta: Unique(start_time) }
}

table! {
    /// One row, with the migration numbers of that release.
    SchemaVersion = schema_version in CORE {
        stage_one: BigInt,
        stage_two: BigInt,
        stage_three: BigInt,
    }
}

table! {
    /// Empty.
    ExtraMigrations = extra_migrations in CORE, ids Serial {
        token: Varchar,
        description: Option<Varchar>,
    }
}

table! {
    /// Empty.
    ReverseIndex = reverse_index in CORE, ids Serial {
        block_id: Id => block,
        min_ids: Varchar,
    }
}

table! {
    /// For a SMASH server to write.
    DelistedPool = delisted_pool in CORE, ids Serial, role ByHand {
        hash_raw: Bytes28,
    }
    indexes { unique_delisted_pool: Unique(hash_raw) }
}

table! {
    /// For a SMASH server to write.
    ReservedPoolTicker = reserved_pool_ticker in CORE, ids Serial, role ByHand {
        name: Varchar,
        pool_hash: Bytes28,
    }
    indexes { unique_reserved_pool_ticker: Unique(name), idx_reserved_pool_ticker_pool_hash: Tree(pool_hash) }
}

pub fn write(genesis: &Genesis, epoch_view: EpochView, rows: &mut Rows) {
    rows.push(Meta { start_time: genesis.byron.start, network_name: &genesis.network, version: "13.7.2.1" });
    rows.push(SchemaVersion { stage_one: 15, stage_two: 51, stage_three: 6 });
    rows.push(EpochSyncEnabled { singleton: true, enabled: epoch_view == EpochView::On });
}
