//! What differs between Hive's networks.

use serde::{Deserialize, Serialize};

use crate::protocol::asset::Form;
use crate::protocol::block::{Header, Id};

const MAINNET_FIRST_BLOCK: Id =
    match const_hex::const_decode_to_array(b"0000000109833ce528d5bbfb3f6225b39ee10086") {
        Ok(id) => id,
        Err(_) => panic!("it is not 20 bytes in hex"),
    };
const MAINNET_FIRST_TIME: u32 = 1_458_835_500;

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    #[default]
    Mainnet,
    /// Mainnet's rules and symbols, with other keys
    Mirrornet,
    /// A testnet build of hived: TST, TESTS and TBD
    Testnet,
}

/// A chain is known by its first block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Genesis {
    pub network: Network,
    pub first_block: Id,
}

impl Genesis {
    pub const MAINNET: Self = Self { network: Network::Mainnet, first_block: MAINNET_FIRST_BLOCK };

    /// A mirrornet replays mainnet's blocks at their own times.
    pub fn of(first: &Header<'_>) -> Self {
        let network = match first.id() {
            MAINNET_FIRST_BLOCK => Network::Mainnet,
            _ if first.time == MAINNET_FIRST_TIME => Network::Mirrornet,
            _ => Network::Testnet,
        };
        Self { network, first_block: first.id() }
    }
}

impl Network {
    pub fn name(self) -> &'static str {
        ["mainnet", "mirrornet", "testnet"][self as usize]
    }

    pub fn key_prefix(self) -> &'static str {
        if self == Self::Testnet { "TST" } else { "STM" }
    }

    pub fn legacy_form(self) -> Form {
        if self == Self::Testnet { Form::LegacyTestnet } else { Form::Legacy }
    }

    /// The accounts of genesis, in the order of their ids. Only a load without virtual operations needs this list.
    pub fn first_accounts(self) -> &'static [&'static str] {
        match self {
            Self::Testnet => &["miners", "null", "steem.dao", "hive.fund", "temp", "initminer", "steem"],
            _ => &["miners", "null", "temp", "initminer", "steem"],
        }
    }
}
