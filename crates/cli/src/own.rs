//! The groups of tables that this program adds to chainsink's.

use std::any::Any;

use anyhow::Result;
use chainsink_engine::keys::KeySpace;
use chainsink_engine::schema::{Group, OwnGroup, OwnOrdinal, Row};
use chainsink_engine::{Chain, Extended, Write};

use crate::program::Program;

/// A group of your own tables, and the function that fills it.
pub struct Own {
    declared: OwnGroup,
    /// The [`Write`] of some chain.
    write: Box<dyn Any + Send + Sync>,
}

impl Own {
    pub fn new<C: Chain + 'static>(group: &'static Group, write: Write<C>) -> Self {
        let declared = OwnGroup { group, tables: Vec::new(), keys: Vec::new(), needs: Vec::new() };
        Self { declared, write: Box::new(write) }
    }

    /// A table that the function writes.
    pub fn table<R: Row>(mut self) -> Self {
        self.declared.tables.push(R::table());
        self
    }

    /// Keys by which the function finds its own earlier rows.
    pub fn keys(mut self, space: &'static KeySpace) -> Self {
        self.declared.keys.push(space);
        self
    }

    /// One of the chain's groups, whose ids or keys the function uses.
    pub fn needs(mut self, group: &'static Group) -> Self {
        self.declared.needs.push(group);
        self
    }
}

impl Program {
    /// The chain with the program's groups for it. `stored` is where a sink has their tables.
    pub fn extend<'c, C: Chain + 'static>(
        &self,
        chain: &'c C,
        stored: &[OwnOrdinal],
    ) -> Result<Extended<'c, C>> {
        let for_chain =
            self.own.iter().filter_map(|own| Some((own.declared.clone(), *own.write.downcast_ref()?)));
        Extended::new(chain, for_chain.collect(), stored)
    }

    /// The program's groups that a database has.
    pub(crate) fn own_groups_in(&self, ordinals: &[OwnOrdinal]) -> Vec<OwnGroup> {
        let groups = self.own.iter().map(|own| &own.declared);
        groups.filter(|own| has_group(ordinals, own.group.name)).cloned().collect()
    }
}

pub fn has_group(ordinals: &[OwnOrdinal], name: &str) -> bool {
    ordinals.iter().flat_map(|own| &own.names).any(|(_, group)| group == name)
}
