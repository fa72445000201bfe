//! chainsink, with one more table: the CIP-25 metadata of Cardano's tokens.

use chainsink::cardano::Cardano;
use chainsink::cardano::block::Asset;
use chainsink::cardano::tables::{groups, multi_asset, tx};
use chainsink::schema::{Group, Id, Jsonb, Text};
use chainsink::{Own, Resolved, Result, Rows, table};
use serde_json::Value;

const CIP25_LABEL: u64 = 721;

static TOKENS: Group = Group { name: "tokens", about: "CIP-25 metadata.", by_default: true, growth: 0.05 };

table! {
    /// What a mint said of a token. The token's last row is the one in force.
    TokenMetadata = token_metadata in TOKENS {
        ident: Id => multi_asset,
        tx_id: Id => tx,
        name: Option<Text>,
        image: Option<Text>,
        json: Jsonb,
    }
    indexes { token_metadata_ident: Tree(ident) }
}

fn write(resolved: &Resolved<Cardano>, rows: &mut Rows) -> Result<()> {
    for (tx, tx_id) in resolved.block.txs.iter().zip(resolved.first_id::<tx::Tx>()..) {
        let labelled = tx.metadata.iter().find(|(label, _)| *label == CIP25_LABEL && !tx.failed);
        // Anyone can put anything under the label, so what does not fit is passed over.
        let json = labelled.and_then(|(_, metadatum)| metadatum.json.as_deref());
        let Some(policies) = json.and_then(|json| serde_json::from_slice(json).ok()) else { continue };
        for asset in tx.mint.iter().filter(|asset| asset.quantity > 0) {
            let Some(about) = entry_of(asset, &policies) else { continue };
            let ident = multi_asset::with_key(asset, |key| rows.get(&multi_asset::ASSETS, key));
            rows.push(TokenMetadata {
                ident: ident.unwrap_or_default()[0],
                tx_id,
                name: text(&about["name"]).as_deref(),
                image: text(&about["image"]).as_deref(),
                json: about.to_string().as_bytes(),
            });
        }
    }
    Ok(())
}

/// Version 1 has text as keys. Version 2 has bytes, which read as `0x…` here.
fn entry_of<'a>(asset: &Asset, policies: &'a Value) -> Option<&'a Value> {
    let policy = hex::encode(asset.policy);
    let first = || policies.get(&policy)?.get(str::from_utf8(asset.name).ok()?);
    first().or_else(|| policies.get(format!("0x{policy}"))?.get(format!("0x{}", hex::encode(asset.name))))
}

/// A text of over 64 bytes comes as a list of pieces.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::Array(pieces) => pieces.iter().map(Value::as_str).collect(),
        _ => value.as_str().map(str::to_owned),
    }
}

fn main() -> std::process::ExitCode {
    chainsink::main([Own::new(&TOKENS, write).table::<TokenMetadata>().needs(&groups::MULTI_ASSET)])
}
