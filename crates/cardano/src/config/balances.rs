//! The balances in the genesis files, as transactions that never existed.

use super::Genesis;
use crate::block::{Address, AddressForm, Output, Tx};
use crate::hash::{Hash32, blake2b};

const STAKING_TX_HASH: &Hash32 = b"Shelley Genesis Staking Tx Hash ";

/// The ledger names a genesis output by the hash of its address.
fn balance(bytes: &[u8], address: Address, lovelace: u64) -> Tx<'static> {
    let outputs = vec![Output::plain(address, lovelace)];
    Tx { hash: blake2b(&[bytes]), outputs, output_count: 1, fee: Some(0), ..Tx::default() }
}

impl Genesis {
    pub fn byron_txs(&self) -> Vec<Tx<'static>> {
        let balances = self.byron.balances.iter();
        balances
            .map(|(bytes, lovelace)| balance(bytes, Address::byron(bytes, AddressForm::Both), *lovelace))
            .collect()
    }

    /// The funds, then one transaction for the pools and delegations.
    pub fn shelley_txs(&self) -> Vec<Tx<'static>> {
        let mut txs = Vec::new();
        for (bytes, lovelace) in &self.shelley.funds {
            if let Some(address) = Address::parse(bytes, AddressForm::Both) {
                txs.push(balance(bytes, address, *lovelace));
            }
        }
        txs.sort_by_key(|tx| tx.hash);
        if self.shelley.has_staking() {
            txs.push(Tx { hash: *STAKING_TX_HASH, fee: Some(0), ..Tx::default() });
        }
        txs
    }
}
