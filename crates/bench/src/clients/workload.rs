//! Which of Blockfrost's queries are timed, and with what. The queries themselves are the user's files.

/// Where real values for a query come from: a column of a table.
#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    pub table: &'static str,
    pub value: &'static str,
}

impl Key {
    /// chainsink's own indexes are to serve these.
    pub fn needs_no_extra_index(self) -> bool {
        [ADDRESS, ACCOUNT, ASSET, POLICY].contains(&self)
    }
}

const ADDRESS: Key = Key { table: "tx_out", value: "address" };
const ACCOUNT: Key =
    Key { table: "delegation", value: "(SELECT view FROM stake_address WHERE id = addr_id)" };
const ASSET: Key = Key { table: "multi_asset", value: "encode(policy || name, 'hex')" };
const POLICY: Key = Key { table: "multi_asset", value: "encode(policy, 'hex')" };
const TX: Key = Key { table: "tx", value: "encode(hash, 'hex')" };
const HEIGHT: Key = Key { table: "block", value: "block_no" };
const BLOCK: Key = Key { table: "block", value: "encode(hash, 'hex')" };

const ONE: &str = "($key)";
const FIRST_PAGE: &str = "('asc', 100, 1, $key)";

/// A file without its `.sql`, its key, and its arguments. They are the calls that wallets, explorers and
/// transaction builders make all the time.
pub const QUERIES: [(&str, Key, &str); 20] = [
    ("addresses/addresses_404", ADDRESS, "($key, NULL)"),
    ("addresses/addresses_address", ADDRESS, "($key, NULL)"),
    ("addresses/addresses_address_utxos", ADDRESS, "('asc', 100, 1, $key, NULL)"),
    (
        "addresses/addresses_address_transactions",
        ADDRESS,
        "('desc', 100, 1, $key, NULL, NULL, NULL, NULL, NULL)",
    ),
    ("accounts/accounts_stake_address", ACCOUNT, ONE),
    ("accounts/accounts_stake_address_utxos", ACCOUNT, FIRST_PAGE),
    ("accounts/accounts_stake_address_addresses", ACCOUNT, FIRST_PAGE),
    ("accounts/accounts_stake_address_addresses_assets", ACCOUNT, FIRST_PAGE),
    ("accounts/accounts_stake_address_delegations", ACCOUNT, FIRST_PAGE),
    ("assets/assets_asset", ASSET, ONE),
    ("assets/assets_asset_addresses", ASSET, FIRST_PAGE),
    ("assets/assets_asset_transactions", ASSET, FIRST_PAGE),
    ("assets/assets_policy_policy_id", POLICY, FIRST_PAGE),
    ("txs/txs_hash", TX, ONE),
    ("txs/txs_hash_utxos_1", TX, ONE),
    ("txs/txs_hash_utxos_2", TX, ONE),
    ("txs/txs_hash_metadata", TX, ONE),
    ("blocks/blocks_latest", HEIGHT, ""),
    ("blocks/blocks_hash_or_number", HEIGHT, ONE),
    ("blocks/blocks_hash_or_number_txs", BLOCK, "($key, 100, 1, 'asc')"),
];
