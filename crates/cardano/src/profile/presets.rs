//! Which groups a preset, `--with` and `--without` come to.

use anyhow::Result;
use chainsink_engine::refuse;
use chainsink_engine::schema::{Group, StoredProfile};
use itertools::Itertools;
use tracing::warn;

use super::ProfileArgs;
use crate::groups::*;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    /// Blocks, transactions, epochs, and the names of stake addresses and pools
    Minimal,
    /// utxo
    UtxoOnly,
    /// utxo, metadata, stake_delegation, pool
    Spo,
    /// utxo, multi_asset, metadata, scripts_datums
    Dapp,
    /// dapp, spo, governance, cbor
    EverythingNoLedger,
    /// The same, and ledger
    Everything,
}

impl Preset {
    fn groups(self) -> Vec<&'static Group> {
        match self {
            Self::Minimal => vec![],
            Self::UtxoOnly => vec![&UTXO],
            Self::Spo => vec![&UTXO, &METADATA, &STAKING, &POOL],
            Self::Dapp => vec![&UTXO, &MULTI_ASSET, &METADATA, &SCRIPTS],
            Self::EverythingNoLedger => {
                [Self::Dapp.groups(), Self::Spo.groups(), vec![&GOVERNANCE, &CBOR]].concat()
            }
            Self::Everything => [Self::EverythingNoLedger.groups(), vec![&LEDGER]].concat(),
        }
    }
}

/// The groups to go on with, which are never fewer than a database with rows has.
pub fn choose(profile_args: &ProfileArgs, profile: StoredProfile<'_>) -> Result<Vec<String>> {
    let stored = profile.any();
    let holds = |group: &Group| profile.binding().is_some_and(|stored| stored.has(group));
    let is_left_out = |group: &Group| group.is_in(&profile_args.without);
    for group @ Group { name, .. } in OPTIONAL.into_iter().filter(|group| is_left_out(group)) {
        if group.is_in(&profile_args.with) {
            refuse!("both --with and --without name {name}"; "leave out one of them");
        } else if holds(group) {
            refuse!(
                "this database has the group {name}, and --without drops nothing";
                DropGroup => "empty it with chainsink drop {name}, or leave out --without {name}"
            );
        }
    }
    let starts_with = |group: &Group| match (profile_args.preset, stored) {
        (Some(preset), _) => preset.groups().contains(&group),
        (None, Some(stored)) => stored.has(group),
        (None, None) => group.by_default && *group != TX_IN,
    };
    let is_asked_for = |group: &&Group| group.is_in(&profile_args.with) || starts_with(group);
    let mut chosen = OPTIONAL.into_iter().filter(is_asked_for).collect_vec();
    // A database that went without tx_in does not get it by asking for the utxo that it has.
    let had_utxo =
        holds(&UTXO) || (profile_args.preset.is_none() && stored.is_some_and(|stored| stored.has(&UTXO)));
    let goes_with_utxo =
        |group: &Group| *group == TX_IN && is_left_out(&UTXO) && !TX_IN.is_in(&profile_args.with);
    chosen.retain(|group| !is_left_out(group) && !goes_with_utxo(group));
    if chosen.contains(&&UTXO) && !had_utxo && !is_left_out(&TX_IN) {
        chosen.push(&TX_IN);
    }
    for (group, needed) in NEEDS.into_iter().filter(|(group, _)| chosen.contains(group)).collect_vec() {
        if is_left_out(needed) {
            refuse!(
                "the group {} needs {}", group.name, needed.name;
                "leave out --without {}, or pass --without {} too", needed.name, group.name
            );
        }
        chosen.push(needed);
    }
    let is_beyond = |group: &&Group| holds(group) && !chosen.contains(group) && **group != TX_IN;
    if let beyond @ [_, ..] = &OPTIONAL.into_iter().filter(is_beyond).collect_vec()[..] {
        warn!(
            "the preset lacks groups that this database has, and they are kept up to date all the same: {}; \
             to empty one, run chainsink drop GROUP",
            beyond.iter().map(|group| group.name).join(", ")
        );
    }
    let kept = OPTIONAL.into_iter().filter(|group| chosen.contains(group) || holds(group));
    Ok([&CORE].into_iter().chain(kept).map(|group| group.name.to_owned()).collect())
}
