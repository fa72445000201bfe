//! Types as text, such as `{String:[A.1654653399040a61.FlowToken.Vault]}`.

/// By their numbers in CCF. An underscore stands for a number that is not in use.
const BUILT_IN: &str = "Bool String Character Address Int Int8 Int16 Int32 Int64 Int128 Int256 UInt UInt8 UInt16 \
    UInt32 UInt64 UInt128 UInt256 Word8 Word16 Word32 Word64 Fix64 UFix64 Path CapabilityPath StoragePath PublicPath \
    PrivatePath AuthAccount PublicAccount AuthAccount.Keys PublicAccount.Keys AuthAccount.Contracts \
    PublicAccount.Contracts DeployedContract AccountKey \
    Block Any AnyStruct AnyResource Type Never Number SignedNumber Integer \
    SignedInteger FixedPoint SignedFixedPoint Bytes Void Function Word128 Word256 AnyStructAttachment \
    AnyResourceAttachment StorageCapabilityController AccountCapabilityController Account Account.Contracts \
    Account.Keys Account.Inbox Account.StorageCapabilities Account.AccountCapabilities Account.Capabilities \
    Account.Storage Mutate Insert Remove Identity Storage SaveValue LoadValue CopyValue BorrowValue Contracts \
    AddContract UpdateContract RemoveContract Keys AddKey RevokeKey Inbox PublishInboxCapability \
    UnpublishInboxCapability ClaimInboxCapability Capabilities StorageCapabilities AccountCapabilities \
    PublishCapability UnpublishCapability GetStorageCapabilityController IssueStorageCapabilityController \
    GetAccountCapabilityController IssueAccountCapabilityController CapabilitiesMapping AccountMapping HashableStruct \
    FixedSizeUnsignedInteger Fix128 _ UFix128 _ Storable StringBuilder";

pub fn built_in(number: u64) -> Option<&'static str> {
    static NAMES: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| BUILT_IN.split(' ').collect());
    NAMES.get(usize::try_from(number).ok()?).copied().filter(|name| *name != "_")
}

pub fn optional(inner: &str) -> String {
    format!("({inner})?")
}

pub fn array(item: &str, size: Option<u64>) -> String {
    size.map_or_else(|| format!("[{item}]"), |size| format!("[{item};{size}]"))
}

pub fn dictionary(key: &str, value: &str) -> String {
    format!("{{{key}:{value}}}")
}

pub fn generic(name: &str, argument: &str) -> String {
    if argument.is_empty() { name.to_owned() } else { format!("{name}<{argument}>") }
}

pub fn intersection(mut types: Vec<String>) -> String {
    types.sort_unstable();
    format!("{{{}}}", types.join(","))
}

pub fn reference(mut entitlements: Vec<String>, is_any: bool, target: &str) -> String {
    if entitlements.is_empty() {
        return format!("&{target}");
    }
    entitlements.sort_unstable();
    format!("auth({})&{target}", entitlements.join(if is_any { "|" } else { "," }))
}

pub fn function(parameters: &[String], result: &str) -> String {
    format!("fun({}):{result}", parameters.join(","))
}
