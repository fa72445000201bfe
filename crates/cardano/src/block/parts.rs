//! How much of a block to decode.

use chainsink_engine::Detail;

use crate::profile::MetadataKeys;

/// What is left out is empty in the decoded block.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub detail: Detail,
    pub addresses: AddressForm,
    /// Of outputs. Those of a mint or a collateral return are always there.
    pub assets: bool,
    /// Scripts, datums and redeemers. The witnesses' scripts are always there, but without their hashes.
    pub scripts: bool,
    pub inline_datums: bool,
    /// Which labels, if any.
    pub metadata: Option<&'a MetadataKeys>,
    pub metadata_form: MetadataForm,
}

/// What to make of an address besides its credentials.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AddressForm {
    None,
    Text,
    Bytes,
    Both,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MetadataForm {
    Label,
    /// PostgreSQL sorts the keys, and drops their repeats.
    Jsonb,
    Text,
}

impl From<Detail> for Parts<'_> {
    fn from(detail: Detail) -> Self {
        Self {
            detail,
            addresses: AddressForm::Text,
            assets: true,
            scripts: true,
            inline_datums: true,
            metadata: Some(&MetadataKeys(None)),
            metadata_form: MetadataForm::Jsonb,
        }
    }
}
