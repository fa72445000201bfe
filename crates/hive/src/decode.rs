//! All that can be worked out of a block without knowing those before it.

use std::ops::Range;

use anyhow::Result;
use hashbrown::HashMap;

use crate::Hive;
use crate::execution::{Execution, PlacedOperation};
use crate::protocol::block::{Header, Id, Transaction};
use crate::protocol::{AccountRole, BLOCK_EXTENSIONS, OPERATION, Renderer, type_id};

/// An index into [`Decoded::names`].
pub type NameIndex = u32;

/// What an operation means for other tables.
#[derive(Clone, Copy)]
pub enum Effect {
    None,
    /// The operation creates the account, unless that exists. An `account_created` then follows.
    Creates(NameIndex),
    /// The virtual operation `account_created`, with the new account and its creator.
    Created(NameIndex, NameIndex),
    Hardfork(u32),
}

pub struct Operation {
    pub id: u64,
    pub trx_in_block: i16,
    pub op_in_trx: u32,
    /// Whether it passes the filters.
    pub is_kept: bool,
    pub effect: Effect,
    pub json: Range<usize>,
    pub binary: Range<usize>,
    /// A range of [`Decoded::impacted`].
    pub impacted: Range<usize>,
}

pub struct Decoded<'a> {
    pub header: Header<'a>,
    pub link: chainsink_engine::Header,
    /// Whether it is at or after the first block. Of an earlier one only what creates accounts is decoded.
    pub is_kept: bool,
    pub signing_key: Option<String>,
    pub extensions: Option<String>,
    pub producer: NameIndex,
    /// Accounts that must exist from here on, although no operation creates them.
    pub implied: Vec<NameIndex>,
    /// Each account that the block mentions, once.
    pub names: Vec<&'a [u8]>,
    /// The transactions that are kept, each with its index in the block and its id.
    pub transactions: Vec<(usize, Id, Transaction<'a>)>,
    pub operations: Vec<Operation>,
    /// Tracked accounts, each with the one that acted.
    pub impacted: Vec<(NameIndex, NameIndex)>,
    pub json: String,
    pub binary: Vec<u8>,
}

#[derive(Default)]
struct NameTable<'a> {
    list: Vec<&'a [u8]>,
    indexes: HashMap<&'a [u8], NameIndex>,
}

impl<'a> NameTable<'a> {
    fn intern(&mut self, name: &'a [u8]) -> NameIndex {
        *self.indexes.entry(name).or_insert_with(|| {
            self.list.push(name);
            self.list.len() as NameIndex - 1
        })
    }
}

struct Decoder<'h, 'a> {
    hive: &'h Hive,
    renderer: Renderer<'a>,
    names: NameTable<'a>,
    impacted: Vec<(NameIndex, NameIndex)>,
    /// The accounts that the current operation mentions.
    mentioned: Vec<(NameIndex, AccountRole)>,
}

fn creates(type_id: u8) -> bool {
    type_id::CREATING.contains(&type_id) || type_id::MINING.contains(&type_id)
}

impl<'a> Decoder<'_, 'a> {
    fn operation(&mut self, id: u64, placed: &PlacedOperation<'a>) -> Result<Operation> {
        let (renderer, filter) = (&mut self.renderer, &self.hive.filter);
        let (json, binary, first) = (renderer.json.len(), renderer.binary.len(), self.impacted.len());
        renderer.render(&OPERATION, placed.bytes)?;
        if !placed.extras.is_empty() {
            renderer.json.insert_str(renderer.json.len() - "}}".len(), str::from_utf8(placed.extras)?);
        }
        self.mentioned.clear();
        self.mentioned
            .extend(renderer.mentions.drain(..).map(|each| (self.names.intern(each.name), each.role)));
        let last = |wanted: fn(AccountRole) -> bool| {
            self.mentioned.iter().rfind(|each| wanted(each.1)).map(|each| each.0)
        };
        let (actor, party) =
            (last(|role| role != AccountRole::Party), last(|role| role == AccountRole::Party));
        self.mentioned.retain(|&(name, role)| {
            role != AccountRole::Signer && filter.tracks(self.names.list[name as usize])
        });
        self.mentioned.sort_unstable();
        self.mentioned.dedup_by_key(|(name, _)| *name);
        // Where several act, each is its own actor.
        let with_actor = |&(name, role): &(NameIndex, AccountRole)| match actor {
            Some(actor) if role == AccountRole::Party => (name, actor),
            _ => (name, name),
        };
        self.impacted.extend(self.mentioned.iter().map(with_actor));

        let effect = match (placed.type_id(), party.or(actor)) {
            (type_id::HARDFORK, _) => Effect::Hardfork(placed.fields().u32()?),
            (type_id::ACCOUNT_CREATED, Some(name)) => Effect::Created(name, actor.unwrap_or(name)),
            (type_id, Some(name)) if creates(type_id) => Effect::Creates(name),
            _ => Effect::None,
        };
        let is_kept = filter.is_off()
            || (!self.mentioned.is_empty() && filter.passes(placed.type_id(), &renderer.json[json..]));
        if !is_kept {
            renderer.json.truncate(json);
            renderer.binary.truncate(binary);
        }
        Ok(Operation {
            id,
            trx_in_block: placed.trx_in_block,
            op_in_trx: placed.op_in_trx,
            is_kept,
            effect,
            json: json..renderer.json.len(),
            binary: binary..renderer.binary.len(),
            impacted: first..self.impacted.len(),
        })
    }
}

impl<'a> Decoded<'a> {
    pub(crate) fn new(hive: &Hive, bytes: &'a [u8]) -> Result<Self> {
        let (Execution { block, operations: placed }, network) = (Execution::read(bytes)?, hive.network());
        block.check_merkle_root(network)?;
        let header = block.header;
        let is_kept = header.number >= hive.profile.first_block.unwrap_or(1);

        let (renderer, names) = (Renderer::new(network), NameTable::default());
        let mut decoder = Decoder { hive, renderer, names, impacted: Vec::new(), mentioned: Vec::new() };
        decoder.renderer.json.reserve(if is_kept { 3 * bytes.len() } else { 0 });
        let mut operations = Vec::with_capacity(placed.len());
        let mut is_wanted = vec![is_kept && hive.filter.is_off(); block.transactions.len()];
        for (placed, position) in placed.iter().zip(0u64..) {
            if is_kept || creates(placed.type_id()) || placed.type_id() == type_id::ACCOUNT_CREATED {
                let id = u64::from(header.number) << 32 | position << 8 | u64::from(placed.type_id());
                let operation = operations.push_mut(decoder.operation(id, placed)?);
                operation.is_kept &= is_kept;
                if let Ok(index) = usize::try_from(placed.trx_in_block)
                    && let Some(is_wanted) = is_wanted.get_mut(index)
                {
                    *is_wanted |= operation.is_kept;
                }
            }
        }
        let transactions = block.transactions.into_iter().enumerate().filter(|(index, _)| is_wanted[*index]);

        let Decoder { renderer, mut names, impacted, .. } = decoder;
        let (producer, mut implied) = (names.intern(header.witness), Vec::new());
        if hive.profile.no_virtual_ops {
            if header.number == 1 {
                implied.extend(network.first_accounts().iter().map(|name| names.intern(name.as_bytes())));
            }
            implied.push(producer);
        }
        let mut extensions = Renderer::new(network);
        if header.extensions != [0] {
            extensions.render(&BLOCK_EXTENSIONS, header.extensions)?;
        }
        Ok(Self {
            header,
            link: header.link(),
            is_kept,
            signing_key: if is_kept { header.signing_key(network) } else { None },
            extensions: (!extensions.json.is_empty()).then_some(extensions.json),
            producer,
            implied,
            names: names.list,
            transactions: transactions.map(|(index, each)| (index, each.id(), each)).collect(),
            operations,
            impacted,
            json: renderer.json,
            binary: renderer.binary,
        })
    }
}
