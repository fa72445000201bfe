//! All that can be worked out of a block without knowing those before it.

use std::ops::Range;

use anyhow::Result;
use hashbrown::HashMap;

use crate::Hive;
use crate::execution::{Execution, Placed};
use crate::protocol::block::{Header, Id, Transaction};
use crate::protocol::{BLOCK_EXTENSIONS, OPERATION, Renderer, Role, type_id};

/// A place in [`Decoded::names`].
pub type Name = u32;

/// What an operation means for other tables.
#[derive(Clone, Copy)]
pub enum Effect {
    None,
    /// It creates the account, unless that exists. A virtual operation then follows.
    Creates(Name),
    /// That virtual operation, and the creator.
    Created(Name, Name),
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
    /// Places in [`Decoded::impacted`].
    pub impacted: Range<usize>,
}

pub struct Decoded<'a> {
    pub header: Header<'a>,
    pub link: chainsink_engine::Header,
    /// Whether it is at or after the first block. Of an earlier one only what creates accounts is decoded.
    pub is_kept: bool,
    pub signing_key: Option<String>,
    pub extensions: Option<String>,
    pub producer: Name,
    /// Accounts that must exist from here on, although no operation creates them.
    pub implied: Vec<Name>,
    /// Each account that the block mentions, once.
    pub names: Vec<&'a [u8]>,
    /// Those that are kept, with their places and ids.
    pub transactions: Vec<(usize, Id, Transaction<'a>)>,
    pub operations: Vec<Operation>,
    /// Tracked accounts, each with the one that acted.
    pub impacted: Vec<(Name, Name)>,
    pub json: String,
    pub binary: Vec<u8>,
}

#[derive(Default)]
struct Names<'a> {
    list: Vec<&'a [u8]>,
    places: HashMap<&'a [u8], Name>,
}

impl<'a> Names<'a> {
    fn place(&mut self, name: &'a [u8]) -> Name {
        *self.places.entry(name).or_insert_with(|| {
            self.list.push(name);
            self.list.len() as Name - 1
        })
    }
}

struct Decoder<'h, 'a> {
    hive: &'h Hive,
    renderer: Renderer<'a>,
    names: Names<'a>,
    impacted: Vec<(Name, Name)>,
    /// Those of the operation at hand.
    mentioned: Vec<(Name, Role)>,
}

fn creates(type_id: u8) -> bool {
    type_id::CREATING.contains(&type_id) || type_id::MINING.contains(&type_id)
}

impl<'a> Decoder<'_, 'a> {
    fn operation(&mut self, id: u64, placed: &Placed<'a>) -> Result<Operation> {
        let (renderer, filter) = (&mut self.renderer, &self.hive.filter);
        let (json, binary, first) = (renderer.json.len(), renderer.binary.len(), self.impacted.len());
        renderer.render(&OPERATION, placed.bytes)?;
        if !placed.extras.is_empty() {
            renderer.json.insert_str(renderer.json.len() - "}}".len(), str::from_utf8(placed.extras)?);
        }
        self.mentioned.clear();
        self.mentioned
            .extend(renderer.mentions.drain(..).map(|each| (self.names.place(each.name), each.role)));
        let last =
            |wanted: fn(Role) -> bool| self.mentioned.iter().rfind(|each| wanted(each.1)).map(|each| each.0);
        let (actor, party) = (last(|role| role != Role::Party), last(|role| role == Role::Party));
        self.mentioned
            .retain(|&(name, role)| role != Role::Signer && filter.tracks(self.names.list[name as usize]));
        self.mentioned.sort_unstable();
        self.mentioned.dedup_by_key(|(name, _)| *name);
        // Where several act, each is its own actor.
        let with_actor =
            |&(name, role): &(Name, Role)| (name, actor.filter(|_| role == Role::Party).unwrap_or(name));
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

        let (renderer, names) = (Renderer::new(network), Names::default());
        let mut decoder = Decoder { hive, renderer, names, impacted: Vec::new(), mentioned: Vec::new() };
        decoder.renderer.json.reserve(if is_kept { 3 * bytes.len() } else { 0 });
        let mut operations = Vec::with_capacity(placed.len());
        let mut is_wanted = vec![is_kept && hive.filter.is_off(); block.transactions.len()];
        for (placed, position) in placed.iter().zip(0u64..) {
            if is_kept || creates(placed.type_id()) || placed.type_id() == type_id::ACCOUNT_CREATED {
                let id = u64::from(header.number) << 32 | position << 8 | u64::from(placed.type_id());
                let operation = operations.push_mut(decoder.operation(id, placed)?);
                operation.is_kept &= is_kept;
                let place = usize::try_from(placed.trx_in_block).ok();
                if let Some(is_wanted) = place.and_then(|place| is_wanted.get_mut(place)) {
                    *is_wanted |= operation.is_kept;
                }
            }
        }
        let transactions = block.transactions.into_iter().enumerate().filter(|(place, _)| is_wanted[*place]);

        let Decoder { renderer, mut names, impacted, .. } = decoder;
        let (producer, mut implied) = (names.place(header.witness), Vec::new());
        if hive.profile.no_virtual_ops {
            let first = network.first_accounts().iter().filter(|_| header.number == 1);
            implied.extend(first.map(|name| names.place(name.as_bytes())).chain([producer]));
        }
        let mut extensions = Renderer::new(network);
        if header.extensions != [0] {
            extensions.render(&BLOCK_EXTENSIONS, header.extensions)?;
        }
        Ok(Self {
            header,
            link: header.link(),
            is_kept,
            signing_key: is_kept.then(|| header.signing_key(network)).flatten(),
            extensions: Some(extensions.json).filter(|json| !json.is_empty()),
            producer,
            implied,
            names: names.list,
            transactions: transactions.map(|(place, each)| (place, each.id(), each)).collect(),
            operations,
            impacted,
            json: renderer.json,
            binary: renderer.binary,
        })
    }
}
