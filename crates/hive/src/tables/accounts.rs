//! Accounts, and the history of each.

use anyhow::{Context, Result, ensure};
use chainsink_engine::keys::{KeySpace, Part};
use chainsink_engine::schema::{BigInt, Integer, Varchar};
use chainsink_engine::{Rows, table};

use super::{CORE, tally};
use crate::decode::{Decoded, Effect, NameIndex, Operation};
use crate::{Hive, Profile};

table! {
    /// An account.
    Account = accounts in CORE, ids Own, undo "block_num > {height}" {
        /// From 0, in the order of creation.
        id: Integer,
        name: Varchar,
        /// Where it was created. That block may be pruned, or before the first.
        block_num: Integer,
    }
    indexes { accounts_pkey: Primary(id), accounts_name_key: Unique(name), accounts_block: Tree(block_num) }
}

table! {
    /// An operation in the history of an account that it impacts.
    AccountOperation = account_operations in CORE, ids Own, undo "operation_id >= (({height}::bigint + 1) << 32)" {
        account_id: Integer => accounts,
        /// Who acted.
        transacting_account_id: Integer => accounts,
        /// From 0 for each account.
        account_op_seq_no: Integer,
        operation_id: BigInt => operations,
    }
    indexes {
        account_operations_key: Unique(account_id, account_op_seq_no),
        account_operations_type: Tree(account_id, ((operation_id & 255)::integer)),
        account_operations_newest: Ranges(operation_id),
    }
}

/// From a name to the account's id and its next sequence number. Without indexes, that comes from the
/// [noted lengths](super::lengths).
static BY_NAME: KeySpace = KeySpace {
    from: "accounts a, LATERAL (SELECT CASE WHEN (SELECT stage = 'ready' FROM chainsink.state)
        THEN (SELECT max(account_op_seq_no) + 1 FROM account_operations WHERE account_id = a.id)
        ELSE (SELECT noted.operations FROM chainsink.history_lengths noted WHERE account_id = a.id)
        END AS operations) AS history",
    key: &[Part::Name("name")],
    value: &[Part::Number("id"), Part::Number("coalesce(operations, 0)")],
    spent_by: None,
};
static TALLIED: KeySpace =
    KeySpace { from: "accounts LEFT JOIN account_tally ON account_id = id", ..BY_NAME };

pub(super) fn keys(profile: &Profile) -> &'static KeySpace {
    if profile.hides_sequence_numbers() { &TALLIED } else { &BY_NAME }
}

#[derive(Clone, Copy)]
struct AccountState {
    id: u64,
    operations: u64,
    has_changed: bool,
}

/// The accounts that a block mentions. Each is looked up once, and put back once.
pub(super) struct Accounts<'a> {
    hive: &'a Hive,
    block: &'a Decoded<'a>,
    /// By [`NameIndex`]. `None` for one that does not exist.
    states: Vec<Option<AccountState>>,
    /// An account that is about to be created, and the operation that does it.
    coming: Option<(NameIndex, &'a Operation)>,
    /// An id for each sequence number given out, if the rows do not show them all.
    counted: Option<Vec<u64>>,
}

impl<'a> Accounts<'a> {
    pub fn look_up(hive: &'a Hive, block: &'a Decoded<'a>, rows: &mut Rows) -> Self {
        let keys = keys(&hive.profile);
        let find = |name: &&[u8]| {
            rows.get(keys, name).map(|[id, operations, ..]| AccountState {
                id,
                operations,
                has_changed: false,
            })
        };
        let (states, counted) =
            (block.names.iter().map(find).collect(), hive.profile.hides_sequence_numbers().then(Vec::new));
        Self { hive, block, states, coming: None, counted }
    }

    fn id(&self, name: NameIndex) -> Option<u64> {
        self.states[name as usize].map(|state| state.id)
    }

    fn text(&self, name: NameIndex) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.block.names[name as usize])
    }

    pub fn producer(&self) -> Result<u64> {
        let producer = self.block.producer;
        self.id(producer)
            .with_context(|| format!("no operation has created its witness {:?}", self.text(producer)))
    }

    fn create(&mut self, name: NameIndex, rows: &mut Rows) -> Result<()> {
        let text = self.text(name);
        ensure!(self.id(name).is_none(), "it creates the account {text:?}, which exists");
        let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        ensure!(is_plain, "it creates an account named {text:?}");
        let id = rows.next_id::<Account>() - 1;
        rows.push(Account { id, name: &text, block_num: self.block.header.number.into() });
        self.states[name as usize] = Some(AccountState { id, operations: 0, has_changed: true });
        Ok(())
    }

    pub fn create_implied(&mut self, rows: &mut Rows) -> Result<()> {
        for &name in &self.block.implied {
            if self.id(name).is_none() {
                self.create(name, rows)?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn apply(&mut self, operation: &'a Operation, rows: &mut Rows) -> Result<()> {
        match operation.effect {
            Effect::Creates(name) if self.id(name).is_some() => {}
            Effect::Creates(name) if self.hive.profile.no_virtual_ops => self.create(name, rows)?,
            Effect::Creates(name) => self.coming = Some((name, operation)),
            Effect::Created(name, creator) => {
                self.create(name, rows)?;
                // Its history opens with the operation that created it.
                let is_tracked = self.hive.filter.tracks(self.block.names[name as usize]);
                if let Some((coming, creating)) = self.coming.take()
                    && coming == name
                    && is_tracked
                {
                    self.add(name, creator, creating, rows);
                }
            }
            Effect::None | Effect::Hardfork(_) => {}
        }
        for &(name, actor) in &self.block.impacted[operation.impacted.clone()] {
            self.add(name, actor, operation, rows);
        }
        Ok(())
    }

    /// An operation that a filter drops still takes a sequence number.
    #[inline]
    fn add(&mut self, name: NameIndex, actor: NameIndex, operation: &Operation, rows: &mut Rows) {
        if !self.block.is_kept {
            return;
        }
        let actor = self.id(actor);
        let Some(state) = &mut self.states[name as usize] else { return };
        if operation.is_kept {
            rows.push(AccountOperation {
                account_id: state.id,
                transacting_account_id: actor.unwrap_or(state.id),
                account_op_seq_no: state.operations,
                operation_id: operation.id,
            });
        }
        (state.operations, state.has_changed) = (state.operations + 1, true);
        if let Some(counted) = &mut self.counted {
            counted.push(state.id);
        }
    }

    pub fn finish(self, rows: &mut Rows) {
        for (name, state) in self.block.names.iter().zip(self.states) {
            if let Some(AccountState { id, operations, has_changed: true }) = state {
                rows.put(keys(&self.hive.profile), name, [id, operations, 0, 0]);
            }
        }
        tally::write(self.block.header.number, &self.counted.unwrap_or_default(), rows);
    }
}
