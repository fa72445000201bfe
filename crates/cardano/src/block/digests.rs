//! The hashes of parsed blocks, computed together: four at a time are about three times as quick.

use std::borrow::Cow;

use blake2b_simd::Params;
use blake2b_simd::many::{HashManyJob, hash_many};
use chainsink_engine::Detail;

use super::{Block, Datum, Parts, Producer, Script, Tx, TxBytes};
use crate::cbor::sort_keeping_last;

/// What to hash, and where its digest goes.
type Requests<'b> = Vec<(Cow<'b, [u8]>, &'b mut [u8])>;

pub fn fill(blocks: &mut [Block<'_>], parts: Parts<'_>) {
    let mut requests = Requests::new();
    for block in blocks.iter_mut() {
        if let (Producer::Praos { header, issuer_key, issuer, .. }, Detail::Full) =
            (&mut block.producer, parts.detail)
        {
            requests.extend([(Cow::from(*header), &mut block.hash[..]), (Cow::from(*issuer_key), issuer)]);
        }
        block.txs.iter_mut().for_each(|tx| list_tx(tx, parts.scripts, &mut requests));
    }
    let (inputs, digests): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
    let job =
        |(input, digest): (_, &&mut [u8])| HashManyJob::new(Params::new().hash_length(digest.len()), input);
    let mut jobs: Vec<_> = inputs.iter().map(|input| &input[..]).zip(&digests).map(job).collect();
    hash_many(&mut jobs);
    jobs.iter().zip(digests).for_each(|(job, digest)| digest.copy_from_slice(job.to_hash().as_bytes()));

    // The ledger holds these in maps by hash. Scripts that have none here still count once.
    for tx in blocks.iter_mut().flat_map(|block| &mut block.txs) {
        sort_keeping_last(&mut tx.scripts, |a, b| {
            (&a.hash, a.language, a.bytes).cmp(&(&b.hash, b.language, b.bytes))
        });
        sort_keeping_last(&mut tx.datums, |a, b| a.hash.cmp(&b.hash));
    }
}

fn list_tx<'b>(tx: &'b mut Tx<'_>, with_scripts: bool, requests: &mut Requests<'b>) {
    let of_datum = |datum: &'b mut Datum<'_>| (Cow::from(datum.bytes), &mut datum.hash[..]);
    let of_script = |script: &'b mut Script<'_>| {
        (Cow::from([&[script.language], script.bytes].concat()), &mut script.hash[..])
    };
    if let TxBytes::Parts { body, .. } = tx.bytes {
        requests.push((body.into(), &mut tx.hash));
    }
    for output in tx.outputs.iter_mut().chain(tx.collateral_return.as_deref_mut()) {
        requests.extend(output.inline_datum.as_mut().map(of_datum));
        requests.extend(output.script.as_deref_mut().map(of_script));
    }
    requests.extend(
        tx.datums.iter_mut().chain(tx.redeemers.iter_mut().map(|redeemer| &mut redeemer.data)).map(of_datum),
    );
    if with_scripts {
        requests.extend(tx.scripts.iter_mut().chain(&mut tx.auxiliary_scripts).map(of_script));
    }
}
