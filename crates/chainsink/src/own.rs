//! The groups of tables that this program adds to chainsink's.

use std::any::Any;
use std::sync::OnceLock;

use chainsink_engine::keys::KeySpace;
use chainsink_engine::schema::{Group, OwnGroup, OwnPlace, Row};
use chainsink_engine::{Chain, Write};

/// They are part of the program, and every command that reads a database needs them.
static INSTALLED: OnceLock<Vec<Own>> = OnceLock::new();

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

pub fn install(own: Vec<Own>) {
    INSTALLED.get_or_init(|| own);
}

fn installed() -> &'static [Own] {
    INSTALLED.get().map_or(&[], Vec::as_slice)
}

pub fn for_chain<C: Chain + 'static>() -> Vec<(OwnGroup, Write<C>)> {
    installed().iter().filter_map(|own| Some((own.declared.clone(), *own.write.downcast_ref()?))).collect()
}

/// The groups that a database has.
pub fn stored_in(places: &[OwnPlace]) -> Vec<OwnGroup> {
    let groups = installed().iter().map(|own| &own.declared);
    groups.filter(|own| has_group(places, own.group.name)).cloned().collect()
}

pub fn has_group(places: &[OwnPlace], name: &str) -> bool {
    places.iter().flat_map(|own| &own.names).any(|(_, group)| group == name)
}
