//! Native assets.

use chainsink_text::bech32;

use super::ADDED;
use super::prelude::*;
use crate::block::Asset;
use crate::hash::blake2b;

table! {
    /// A native asset.
    MultiAsset = multi_asset in MULTI_ASSET {
        policy: Bytes28,
        /// Any bytes, not always text.
        name: Asset32,
        /// As in CIP-14.
        fingerprint: Varchar,
    }
    indexes {
        unique_multi_asset: Unique(policy, name),
        idx_multi_asset_unit_hex: Hex(policy, name) comment ADDED,
        idx_multi_asset_policy_hex: Hex(policy) comment ADDED,
    }
}

table! {
    /// An amount of an asset in an output. It needs the group `utxo` too.
    MaTxOut = ma_tx_out in MULTI_ASSET {
        quantity: Word64,
        tx_out_id: Id => tx_out,
        ident: Id => multi_asset,
    }
    // Koios makes a wider idx_ma_tx_out_ident if that name is free.
    indexes { idx_ma_tx_out_tx_out_id: Tree(tx_out_id), ma_tx_out_ident_idx: Tree(ident) comment ADDED }
}

table! {
    /// The minting or burning of an asset.
    MaTxMint = ma_tx_mint in MULTI_ASSET {
        /// Negative for a burn.
        quantity: Int65,
        tx_id: Id => tx,
        ident: Id => multi_asset,
    }
    indexes { idx_ma_tx_mint_tx_id: Tree(tx_id), idx_ma_tx_mint_ident: Tree(ident) comment ADDED }
}

pub static ASSETS: KeySpace = KeySpace::ids("multi_asset", &[Part::Bytes("policy", 28), Part::Rest("name")]);

pub fn write_holdings(assets: &[Asset<'_>], tx_out_id: u64, rows: &mut Rows) {
    for asset in assets {
        let ident = ident(asset, rows);
        rows.push(MaTxOut { quantity: asset.quantity as u64, tx_out_id, ident });
    }
}

pub fn write_mint(assets: &[Asset<'_>], context: TxContext, rows: &mut Rows) {
    for asset in assets {
        let ident = ident(asset, rows);
        rows.push(MaTxMint { quantity: asset.quantity, tx_id: context.tx_id, ident });
    }
}

#[inline]
pub fn with_key<T>(&Asset { policy, name, .. }: &Asset<'_>, then: impl FnOnce(&[u8]) -> T) -> T {
    let mut buffer = [0; 28 + Asset::MAX_NAME_BYTES];
    buffer[..28].copy_from_slice(policy);
    buffer[28..][..name.len()].copy_from_slice(name);
    then(&buffer[..28 + name.len()])
}

fn ident(asset: &Asset<'_>, rows: &mut Rows) -> u64 {
    with_key(asset, |key| {
        rows.intern(&ASSETS, key, |rows| {
            let fingerprint = &bech32::encode("asset", &blake2b::<20>(&[key]));
            rows.push(MultiAsset { policy: asset.policy, name: asset.name, fingerprint })
        })
    })
}
