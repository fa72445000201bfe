//! What a sink keeps of a chain, and in which form.

use super::Group;

/// What a sink says that it keeps.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The names of its groups, with those that are still to be back-filled.
    pub groups: Vec<String>,
    /// See [`Schema::layout`](super::Schema::layout).
    pub layout: String,
}

impl Profile {
    pub fn has(&self, group: &Group) -> bool {
        group.is_in(&self.groups)
    }
}

/// How far a sink's profile limits what a run may ask for.
#[derive(Clone, Copy)]
pub enum StoredProfile<'a> {
    None,
    /// The sink has no rows, or they are about to be replaced. The profile only gives the defaults.
    Defaults(&'a Profile),
    /// The sink has rows that were written with it, and they stay.
    Binding(&'a Profile),
}

impl<'a> StoredProfile<'a> {
    pub fn any(self) -> Option<&'a Profile> {
        match self {
            Self::None => None,
            Self::Defaults(profile) | Self::Binding(profile) => Some(profile),
        }
    }

    pub fn binding(self) -> Option<&'a Profile> {
        match self {
            Self::Binding(profile) => Some(profile),
            _ => None,
        }
    }
}
