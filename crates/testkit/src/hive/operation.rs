//! An operation before it is in a block, and the types that the generator makes.

use super::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    pub id: u8,
    pub name: &'static str,
}

pub mod kind {
    use super::Kind;

    pub const FIRST_VIRTUAL: u8 = 50;

    macro_rules! kinds {
        ($($constant:ident $id:literal $name:literal,)*) => {
            $(pub const $constant: Kind = Kind { id: $id, name: concat!($name, "_operation") };)*
            pub const ALL: &[Kind] = &[$($constant),*];
        };
    }

    kinds! {
        VOTE 0 "vote",
        COMMENT 1 "comment",
        TRANSFER 2 "transfer",
        TRANSFER_TO_VESTING 3 "transfer_to_vesting",
        LIMIT_ORDER_CREATE 5 "limit_order_create",
        LIMIT_ORDER_CANCEL 6 "limit_order_cancel",
        FEED_PUBLISH 7 "feed_publish",
        ACCOUNT_CREATE 9 "account_create",
        ACCOUNT_WITNESS_VOTE 12 "account_witness_vote",
        CUSTOM_JSON 18 "custom_json",
        COMMENT_OPTIONS 19 "comment_options",
        CLAIM_ACCOUNT 22 "claim_account",
        CREATE_CLAIMED_ACCOUNT 23 "create_claimed_account",
        CLAIM_REWARD_BALANCE 39 "claim_reward_balance",
        DELEGATE_VESTING_SHARES 40 "delegate_vesting_shares",
        ACCOUNT_UPDATE2 43 "account_update2",
        AUTHOR_REWARD 51 "author_reward",
        CURATION_REWARD 52 "curation_reward",
        COMMENT_REWARD 53 "comment_reward",
        FILL_VESTING_WITHDRAW 56 "fill_vesting_withdraw",
        FILL_ORDER 57 "fill_order",
        HARDFORK 60 "hardfork",
        COMMENT_PAYOUT_UPDATE 61 "comment_payout_update",
        PRODUCER_REWARD 64 "producer_reward",
        DHF_FUNDING 67 "dhf_funding",
        EFFECTIVE_COMMENT_VOTE 72 "effective_comment_vote",
        TRANSFER_TO_VESTING_COMPLETED 77 "transfer_to_vesting_completed",
        ACCOUNT_CREATED 80 "account_created",
        LIMIT_ORDER_CANCELLED 85 "limit_order_cancelled",
        PRODUCER_MISSED 86 "producer_missed",
    }
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub kind: u8,
    pub value: Value,
    /// The one who acts is first. A virtual operation that impacts nobody is never reported.
    pub impacted: Vec<String>,
}

impl Operation {
    pub fn new(kind: Kind, impacted: &[&str], fields: impl Into<Vec<(&'static str, Value)>>) -> Self {
        let mut distinct: Vec<String> = Vec::new();
        for &name in impacted {
            if !name.is_empty() && !distinct.iter().any(|known| known == name) {
                distinct.push(name.to_owned());
            }
        }
        let value = Value::Variant(kind.id, kind.name, Box::new(Value::Record(fields.into())));
        Self { kind: kind.id, value, impacted: distinct }
    }

    pub fn is_virtual(&self) -> bool {
        self.kind >= kind::FIRST_VIRTUAL
    }

    pub(super) fn field(&self, name: &str) -> Option<&Value> {
        let Value::Variant(_, _, record) = &self.value else { return None };
        let Value::Record(fields) = &**record else { return None };
        fields.iter().find(|field| field.0 == name).map(|field| &field.1)
    }
}
