//! cardano-db-sync's SQL types.

pub use chainsink_engine::schema::{
    BigInt, Bool, Bytea, Double, Id, Integer, JoinedBytea, Jsonb, SignedBigInt, Timestamp, Varchar,
};
use chainsink_engine::schema::{Numeric64, Numeric128, SignedNumeric64, SmallInt};

chainsink_engine::domains! {
    Addr29 = addr29type(Bytea);
    Asset32 = asset32type(Bytea);
    Bytes28 = hash28type(Bytea);
    Bytes32 = hash32type(Bytea);
    Int65 = int65type(SignedNumeric64);
    Lovelace = lovelace(Numeric64);
    OutSum = outsum(Word128);
    TxIndex = txindex(SmallInt);
    Word31 = word31type(Integer);
    Word63 = word63type(BigInt);
    Word64 = word64type(Numeric64);
    Word128 = word128type(Numeric128);
}

chainsink_engine::enums! {
    AnchorType = anchortype {
        GovAction = "gov_action", DRep = "drep", Other = "other", Vote = "vote",
        CommitteeResignation = "committee_dereg", Constitution = "constitution",
    }
    ActionType = govactiontype {
        ParameterChange = "ParameterChange", HardForkInitiation = "HardForkInitiation",
        TreasuryWithdrawals = "TreasuryWithdrawals", NoConfidence = "NoConfidence",
        NewCommittee = "NewCommittee", NewConstitution = "NewConstitution", InfoAction = "InfoAction",
    }
    RewardType = rewardtype {
        Leader = "leader", Member = "member", Reserves = "reserves", Treasury = "treasury", Refund = "refund",
        ProposalRefund = "proposal_refund",
    }
    /// In the ledger's order.
    ScriptPurpose = scriptpurposetype {
        Spend = "spend", Mint = "mint", Cert = "cert", Reward = "reward", Vote = "vote", Propose = "propose",
    }
    ScriptType = scripttype {
        Multisig = "multisig", Timelock = "timelock",
        PlutusV1 = "plutusV1", PlutusV2 = "plutusV2", PlutusV3 = "plutusV3",
    }
    SyncState = syncstatetype { Lagging = "lagging", Following = "following" }
    Vote = vote { Yes = "Yes", No = "No", Abstain = "Abstain" }
    VoterRole = voterrole { Committee = "ConstitutionalCommittee", DRep = "DRep", Pool = "SPO" }
}
