//! Where the tables that a program adds stand among a chain's.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{Condition, Dependency, Group, Ids, Row, Schema, Table};
use crate::refuse;
use crate::schema::keys::KeySpace;

/// A group of tables, without the function that fills it.
#[derive(Clone)]
pub struct OwnGroup {
    pub group: &'static Group,
    pub tables: Vec<&'static Table>,
    pub keys: Vec<&'static KeySpace>,
    pub needs: Vec<&'static Group>,
}

/// Where a sink keeps the id counter of an added table. An ordinal is never used twice, and tables that a later
/// release gives the chain do not move it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnOrdinal {
    pub ordinal: usize,
    /// The table and its group, unless they were dropped.
    pub names: Option<(String, String)>,
}

static VACANT: Group = Group { name: "vacant", about: "Holds no rows.", by_default: false, growth: 0.0 };

crate::table! {
    /// The sink's list of ordinals. It also stands in the schema at each ordinal whose table was dropped.
    OwnTable = own_table in VACANT, ids None, role Internal {
        place: super::Integer,
        name: Option<super::Text>,
        table_group: Option<super::Text>,
    }
}

impl OwnGroup {
    fn check(&self, schema: &Schema) -> Result<()> {
        let group = self.group.name;
        if schema.groups().iter().chain([&&VACANT]).any(|known| known.name == group) {
            refuse!("there is a group {group} already"; "give yours another name");
        }
        for table @ Table { name, .. } in &self.tables {
            let relations = schema.tables.iter().map(|known| known.name);
            if relations.chain(schema.views.iter().map(|view| view.name)).contains(name) {
                refuse!("there is a table or view {name} already"; "give yours another name");
            } else if table.group != self.group {
                refuse!("the table {name} is not in the group {group}"; "give each group a function of its own");
            } else if table.ids != Ids::Counted || !table.marks.is_empty() {
                refuse!("the table {name} has marks, or ids of its own"; "declare it with plain columns and indexes");
            }
        }
        Ok(())
    }
}

impl Schema {
    /// With the groups' tables: at the ordinals that a sink has `stored`, and new ones at the end.
    pub fn with_own(mut self, groups: &[OwnGroup], stored: &[OwnOrdinal]) -> Result<Self> {
        let built_in = self.tables.len();
        for own in groups {
            own.check(&self)?;
            self.tables.extend(&own.tables);
            self.key_spaces.extend(&own.keys);
            self.dependencies
                .extend(own.keys.iter().map(|space| Dependency::Keys(space, Condition::Has(own.group))));
            self.dependencies
                .extend(own.needs.iter().map(|needs| Dependency::Group { group: own.group, needs }));
        }
        self.own = self.tables.split_off(built_in);
        let mut new = self.own.clone();
        for OwnOrdinal { ordinal, names } in stored.iter().sorted_by_key(|stored| stored.ordinal) {
            let table = match names {
                None => OwnTable::table(),
                Some((name, group)) => {
                    let Some(at) = new.iter().position(|own| own.name == name && own.group.name == group)
                    else {
                        refuse!(
                            "this database has the table {name}, which a program with tables of its own fills";
                            DropGroup => "use that program, or remove the table with: chainsink drop {group}"
                        );
                    };
                    new.remove(at)
                }
            };
            ensure!(*ordinal <= self.tables.len(), "the list of a program's own tables is damaged");
            self.tables.insert(*ordinal, table);
        }
        let has_rows =
            |group: &str| stored.iter().flat_map(|stored| &stored.names).any(|(_, held)| held == group);
        if let Some(Table { name, group, .. }) = new.iter().find(|table| has_rows(table.group.name)) {
            refuse!(
                "the table {name} is new in the group {}, which this database has without it", group.name;
                "give it a group of its own, or run chainsink drop {} and sync again", group.name
            );
        }
        self.tables.extend(new);
        Ok(self)
    }

    /// Where the tables that a program added stand.
    pub fn own_ordinals(&self) -> Vec<OwnOrdinal> {
        let ordinals = self.own.iter().map(|table| OwnOrdinal {
            ordinal: self.ordinal_of(table),
            names: Some((table.name.to_owned(), table.group.name.to_owned())),
        });
        ordinals.sorted_by_key(|own| own.ordinal).collect()
    }

    /// It goes by name, because a layout may declare a table of that name differently.
    pub(crate) fn ordinal_of_name(&self, name: &str) -> usize {
        let ordinal = self.tables.iter().position(|table| table.name == name);
        ordinal.unwrap_or_else(|| panic!("the table {name} is not one of this chain's"))
    }
}
