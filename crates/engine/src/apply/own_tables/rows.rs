//! What a program's function may do: only what gives the same rows in a load, a back-fill and at the tip.

use std::ptr;

use anyhow::Result;

use crate::apply::rows::Rows;
use crate::refuse;
use crate::schema::keys::{KeySpace, Part, Words};
use crate::schema::{OwnGroup, Row, Schema};

/// Takes a group's rows, and remembers its keys. A use that the group has not declared ends the sync.
pub struct OwnRows<'r, 'a> {
    rows: &'r mut Rows<'a>,
    schema: &'r Schema,
    own: &'r OwnGroup,
    misuse: Result<()>,
}

impl<'r, 'a> OwnRows<'r, 'a> {
    pub(super) fn new(rows: &'r mut Rows<'a>, schema: &'r Schema, own: &'r OwnGroup) -> Self {
        Self { rows, schema, own, misuse: Ok(()) }
    }

    pub(super) fn finish(self) -> Result<()> {
        self.misuse
    }

    /// Adds a row, and returns its id.
    pub fn push<R: Row>(&mut self, row: R) -> u64 {
        self.checked(check_table::<R>(self.own)).map_or(0, |rows| rows.push(row))
    }

    /// The value of one of the group's keys, or the id of a row in one of the chain's dictionaries.
    pub fn get(&mut self, space: &'static KeySpace, key: &[u8]) -> Option<Words> {
        self.checked(check_reading(self.schema, self.own, space))?.get(space, key)
    }

    /// Gets a value of the group's that no later block will ask for, which frees its memory.
    pub fn take(&mut self, space: &'static KeySpace, key: &[u8]) -> Option<Words> {
        self.checked(check_keys(self.own, space))?.take(space, key)
    }

    /// The rows must say the same: keys are only a cache of them.
    pub fn put(&mut self, space: &'static KeySpace, key: &[u8], value: Words) {
        if let Some(rows) = self.checked(check_keys(self.own, space)) {
            rows.put(space, key, value);
        }
    }

    fn checked(&mut self, check: Result<()>) -> Option<&mut Rows<'a>> {
        if self.misuse.is_ok() {
            self.misuse = check;
        }
        self.misuse.is_ok().then_some(self.rows)
    }
}

fn check_table<R: Row>(own: &OwnGroup) -> Result<()> {
    if !own.tables.contains(&R::table()) {
        refuse!("it writes to {}, which is not one of its tables", R::table().name; "name each with Own::table");
    }
    Ok(())
}

fn is_listed(spaces: &[&KeySpace], space: &KeySpace) -> bool {
    spaces.iter().any(|listed| ptr::eq(*listed, space))
}

fn check_keys(own: &OwnGroup, space: &KeySpace) -> Result<()> {
    if !is_listed(&own.keys, space) {
        refuse!(
            "it uses keys of {} that are not its own", space.from;
            "name its own with Own::keys; of the chain's it can only get ids, such as an asset's"
        );
    }
    Ok(())
}

/// The chain's other keys change or go as blocks are applied, so what they give would depend on the way of loading.
fn check_reading(schema: &Schema, own: &OwnGroup, space: &KeySpace) -> Result<()> {
    let holds_ids = matches!(space.value, [Part::Number("id")]) && space.spent_by.is_none();
    if is_listed(&own.keys, space) || !holds_ids || !is_listed(&schema.key_spaces, space) {
        return check_keys(own, space);
    }
    match schema.tables.iter().find(|table| table.name == space.from).map(|table| table.group) {
        Some(group) if group == schema.tables[0].group || own.needs.contains(&group) => Ok(()),
        Some(group) => refuse!("it uses ids of the group {}", group.name; "name that group with Own::needs"),
        None => check_keys(own, space),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{Bytea, Group};

    static CORE: Group = Group { name: "core", about: "", by_default: true, growth: 0.0 };
    static EXTRA: Group = Group { name: "extra", ..CORE };
    static MINE: Group = Group { name: "mine", ..CORE };
    crate::table! { Name = name in CORE { hash: Bytea, } }
    crate::table! { Asset = asset in EXTRA { hash: Bytea, } }
    static NAMES: KeySpace = KeySpace::ids("name", &[Part::Rest("hash")]);
    static ASSETS: KeySpace = KeySpace::ids("asset", &[Part::Rest("hash")]);
    static UNSPENT: KeySpace = KeySpace { spent_by: Some("spender"), ..NAMES };
    static UNLISTED: KeySpace = KeySpace::ids("name", &[Part::Number("id")]);

    #[test]
    fn a_function_reads_only_the_dictionaries_of_groups_that_it_needs() {
        let mut schema = Schema::of_tables(vec![Name::table(), Asset::table()]);
        schema.key_spaces = vec![&NAMES, &ASSETS, &UNSPENT];
        let plain = OwnGroup { group: &MINE, tables: vec![], keys: vec![], needs: vec![] };
        let needy = OwnGroup { needs: vec![&EXTRA], ..plain.clone() };
        let readable = |own| {
            [&NAMES, &ASSETS, &UNSPENT, &UNLISTED].map(|space| check_reading(&schema, own, space).is_ok())
        };
        assert_eq!(readable(&plain), [true, false, false, false]);
        assert_eq!(readable(&needy), [true, true, false, false]);
        assert!(check_keys(&needy, &NAMES).is_err() && check_table::<Name>(&needy).is_err());
    }
}
