//! chainsink, with what goes into and out of Cardano's scripts. It finds its own earlier rows by key.

use chainsink::cardano::Cardano;
use chainsink::cardano::block::{Credential, Input};
use chainsink::cardano::tables::tx;
use chainsink::keys::{KeySpace, Part};
use chainsink::schema::{Bytea, Group, Id, Integer, Numeric64};
use chainsink::{Own, Resolved, Result, Rows, table};

static CONTRACTS: Group =
    Group { name: "contracts", about: "Scripts' funds.", by_default: true, growth: 0.1 };

table! {
    /// An output that a script guards.
    Lock = contract_lock in CONTRACTS {
        tx_hash: Bytea,
        index: Integer,
        script: Bytea,
        lovelace: Numeric64,
    }
    indexes { contract_lock_output: Unique(tx_hash, index) }
}

table! {
    /// The spending of one.
    Unlock = contract_unlock in CONTRACTS {
        lock_id: Id => contract_lock,
        tx_id: Id => tx,
    }
}

static LOCKS: KeySpace = KeySpace::ids("contract_lock", &[Part::Bytes("tx_hash", 32), Part::Number("index")]);

fn write(resolved: &Resolved<Cardano>, rows: &mut Rows) -> Result<()> {
    for (tx, tx_id) in resolved.block.txs.iter().zip(resolved.first_id::<tx::Tx>()..) {
        for input in tx.spent() {
            if let Some([lock_id, ..]) = rows.take(&LOCKS, &input.key()) {
                rows.push(Unlock { lock_id, tx_id });
            }
        }
        for (output, index) in tx.created().iter().zip(tx.created_indexes()) {
            // To follow one contract, compare `script` with its hash here.
            let Some(Credential::Script(script)) = &output.address.payment else { continue };
            let id = rows.push(Lock { tx_hash: &tx.hash, index, script, lovelace: output.coin });
            rows.put(&LOCKS, &Input { tx: tx.hash, index }.key(), [id, 0, 0, 0]);
        }
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    chainsink::main([Own::new(&CONTRACTS, write).table::<Lock>().table::<Unlock>().keys(&LOCKS)])
}
