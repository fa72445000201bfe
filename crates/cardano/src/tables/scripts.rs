//! Scripts, and the data that they are given.

use super::prelude::*;
use crate::block::{self, Era, Ratio, Tx};
use crate::hash::Hash28;
use crate::json;
use crate::state::TrackedParams;

table! {
    /// A script from a transaction's witnesses, auxiliary data or outputs.
    Script = script in SCRIPTS {
        /// The first transaction to show it.
        tx_id: Id => tx,
        hash: Bytes28,
        r#type: ScriptType,
        /// For a native script, unless `jsonb` cannot hold it.
        json: Option<Jsonb>,
        /// For a Plutus script, and for a native one that has no `json`.
        bytes: Option<Bytea>,
        /// For a Plutus script.
        serialised_size: Option<Word31>,
    }
    indexes { unique_script: Unique(hash), idx_script_tx_id: Tree(tx_id) }
}

table! {
    /// A datum from a transaction's witnesses or outputs.
    Datum = datum in SCRIPTS {
        hash: Bytes32,
        /// The first transaction to show it.
        tx_id: Id => tx,
        /// NULL if `jsonb` cannot hold it.
        value: Option<Jsonb>,
        /// Its CBOR, as in the block.
        bytes: Bytea,
    }
    indexes { unique_datum: Unique(hash), idx_datum_tx_id: Tree(tx_id) }
}

table! {
    /// One run of a Plutus script.
    Redeemer = redeemer in SCRIPTS {
        tx_id: Id => tx,
        unit_mem: Word63,
        unit_steps: Word63,
        /// What the units cost. It needs the group `ledger` once a Conway proposal may have changed the prices.
        fee: Option<Lovelace>,
        purpose: ScriptPurpose,
        /// Which input, policy, certificate, withdrawal, voter or proposal, in the ledger's order.
        index: Word31,
        /// For a spend, it needs the group `utxo`.
        script_hash: Option<Bytes28>,
        redeemer_data_id: Id => redeemer_data,
    }
    indexes { redeemer_redeemer_data_id_idx: Tree(redeemer_data_id) }
}

table! {
    /// A redeemer's argument. Columns as in `datum`.
    RedeemerData = redeemer_data in SCRIPTS {
        hash: Bytes32,
        tx_id: Id => tx,
        value: Option<Jsonb>,
        bytes: Bytea,
    }
    indexes { unique_redeemer_data: Unique(hash), redeemer_data_tx_id_idx: Tree(tx_id) }
}

table! {
    /// A key that a transaction declares as a required signer.
    ExtraKeyWitness = extra_key_witness in SCRIPTS {
        hash: Bytes28,
        tx_id: Id => tx,
    }
    indexes { idx_extra_key_witness_tx_id: Tree(tx_id) }
}

pub static SCRIPT_IDS: KeySpace = KeySpace::ids("script", &[Part::Bytes("hash", 28)]);
pub static DATUMS: KeySpace = KeySpace::ids("datum", &[Part::Bytes("hash", 32)]);
pub static REDEEMER_DATA: KeySpace = KeySpace::ids("redeemer_data", &[Part::Bytes("hash", 32)]);

pub fn script(script: &block::Script<'_>, context: TxContext, rows: &mut Rows) -> u64 {
    rows.intern(&SCRIPT_IDS, &script.hash, |rows| {
        let has_json = !script.is_plutus() && rows.scope().writes(Script::table());
        let json = if has_json { json::native_script(script.bytes) } else { None };
        rows.push(Script {
            tx_id: context.tx_id,
            hash: &script.hash,
            r#type: script.kind,
            json: json.as_deref(),
            bytes: json.is_none().then_some(script.bytes),
            serialised_size: script.is_plutus().then_some(script.bytes.len() as u64),
        })
    })
}

pub fn datum(block::Datum { hash, bytes }: &block::Datum<'_>, context: TxContext, rows: &mut Rows) -> u64 {
    rows.intern(&DATUMS, hash, |rows| {
        rows.push(Datum { hash, tx_id: context.tx_id, value: value_of(bytes, rows).as_deref(), bytes })
    })
}

fn value_of(data: &[u8], rows: &Rows) -> Option<Vec<u8>> {
    if rows.scope().writes(Datum::table()) { json::plutus_data(data) } else { None }
}

/// The ids that a transaction's redeemers will get, for the rows that point at them.
pub struct RedeemerIds<'a> {
    tx: &'a Tx<'a>,
    first_id: u64,
    /// For each certificate, the first that equals it. Empty if there is no certificate redeemer.
    first_equal: Vec<usize>,
}

impl<'a> RedeemerIds<'a> {
    pub fn new(tx: &'a Tx<'a>, context: TxContext, rows: &Rows) -> Self {
        let certificates = &tx.certificates;
        let first_equal = |at: usize| match context.era {
            Era::Conway => at,
            _ => certificates[..at].iter().position(|earlier| *earlier == certificates[at]).unwrap_or(at),
        };
        let needed = tx.redeemers.iter().any(|redeemer| redeemer.purpose == ScriptPurpose::Cert);
        let first_equal =
            if needed { (0..certificates.len()).map(first_equal).collect() } else { Vec::new() };
        Self { tx, first_id: rows.next_id::<Redeemer>(), first_equal }
    }

    pub fn id(&self, purpose: ScriptPurpose, index: u64) -> Option<u64> {
        // Before Conway a certificate could repeat, and the first one's redeemer served them all.
        let index = if purpose == ScriptPurpose::Cert {
            *self.first_equal.get(index as usize)? as u64
        } else {
            index
        };
        let found = self
            .tx
            .redeemers
            .binary_search_by_key(&(purpose, index), |redeemer| (redeemer.purpose, redeemer.index));
        match found {
            Ok(at) if !self.tx.failed => Some(self.first_id + at as u64),
            _ => None,
        }
    }
}

pub fn write_redeemers(
    tx: &Tx<'_>,
    context: TxContext,
    links: &RedeemerIds<'_>,
    spent_scripts: &[(u64, Hash28)],
    params: &TrackedParams,
    rows: &mut Rows,
) {
    for redeemer in &tx.redeemers {
        let block::Datum { hash, bytes } = &redeemer.data;
        let redeemer_data_id = rows.intern(&REDEEMER_DATA, hash, |rows| {
            rows.push(RedeemerData {
                hash,
                tx_id: context.tx_id,
                value: value_of(bytes, rows).as_deref(),
                bytes,
            })
        });
        let at = redeemer.index as usize;
        let script_hash = match redeemer.purpose {
            ScriptPurpose::Spend => {
                let spent = spent_scripts.iter().find(|(input, _)| *input == redeemer.index);
                rows.dependent(Redeemer::table(), &UTXO, spent.map(|(_, script)| script))
            }
            ScriptPurpose::Mint => {
                tx.mint.chunk_by(|a, b| a.policy == b.policy).nth(at).map(|assets| assets[0].policy)
            }
            ScriptPurpose::Cert if links.first_equal.get(at) == Some(&at) => tx.certificates[at].script(),
            ScriptPurpose::Cert => None,
            ScriptPurpose::Reward => {
                tx.withdrawals.get(at).and_then(|(account, _)| account.credential.script())
            }
            ScriptPurpose::Vote => tx.votes.get(at).and_then(|(voter, _)| voter.script()),
            ScriptPurpose::Propose => tx.proposals.get(at).and_then(|proposal| proposal.action.guardrail()),
        };
        let fee_at = |prices| fee([redeemer.memory, redeemer.steps], prices);
        let fee = match params.prices.in_epoch(context.epoch) {
            Some(prices) => fee_at(prices),
            None => rows.dependent(
                Redeemer::table(),
                &LEDGER,
                params.in_ledger.and_then(|in_force| fee_at(in_force.prices)),
            ),
        };
        rows.push(Redeemer {
            tx_id: context.tx_id,
            unit_mem: redeemer.memory,
            unit_steps: redeemer.steps,
            fee,
            purpose: redeemer.purpose,
            index: redeemer.index,
            script_hash: script_hash.map(|hash| &hash[..]),
            redeemer_data_id,
        });
    }
}

/// The exact sum of units times prices, rounded up.
fn fee(units: [u64; 2], prices: [Ratio; 2]) -> Option<u64> {
    let [(whole_a, rest_a, of_a), (whole_b, rest_b, of_b)] = [0, 1].map(|at| {
        let (cost, of) =
            (u128::from(units[at]) * u128::from(prices[at].numerator), u128::from(prices[at].denominator));
        (cost / of, cost % of, of)
    });
    let rounding = u128::from(rest_a + rest_b > 0) + u128::from(rest_a * of_b > (of_b - rest_b) * of_a);
    whole_a.checked_add(whole_b)?.checked_add(rounding)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fee_rounds_the_sum_and_not_each_part() {
        let prices = [Ratio { numerator: 1, denominator: 3 }, Ratio { numerator: 1, denominator: 6 }];
        for (memory, steps) in itertools::iproduct!(0..13u64, 0..13u64) {
            assert_eq!(fee([memory, steps], prices), Some((2 * memory + steps).div_ceil(6)));
        }
    }
}
