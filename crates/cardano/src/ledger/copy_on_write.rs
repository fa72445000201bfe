//! Values that are copied only when they change, so that keeping an earlier ledger costs little.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Default)]
pub struct CowArc<T>(Arc<T>);

impl<T> CowArc<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for CowArc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for CowArc<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

impl<T: Serialize> Serialize for CowArc<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        T::serialize(self, to)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for CowArc<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::deserialize(from).map(Self::new)
    }
}

const PAGE: usize = 256;

/// A value for each small number, which is the default until it is set.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Paged<T>(Vec<CowArc<Vec<T>>>);

impl<T: Copy + Default> Paged<T> {
    #[inline]
    pub fn get(&self, id: u32) -> T {
        self.0
            .get(id as usize / PAGE)
            .and_then(|page| page.get(id as usize % PAGE))
            .copied()
            .unwrap_or_default()
    }

    #[inline]
    pub fn get_mut(&mut self, id: u32) -> &mut T {
        let index = id as usize / PAGE;
        if self.0.len() <= index {
            self.0.resize_with(index + 1, CowArc::default);
        }
        let page = &mut *self.0[index];
        if page.len() < PAGE {
            page.resize(PAGE, T::default());
        }
        &mut page[id as usize % PAGE]
    }

    /// No number from this one up was ever set.
    pub fn end(&self) -> u64 {
        (self.0.len() * PAGE) as u64
    }

    /// Lists the values by number, and skips the pages that were never written.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let pages = self.0.iter().enumerate();
        pages.flat_map(|(index, page)| ((index * PAGE) as u32..).zip(page.iter()))
    }
}
