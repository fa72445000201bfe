//! What a chain asks of the key store.

use anyhow::Result;

use super::Rows;
use crate::apply::keys::store::{Access, MissingKeys};
use crate::apply::rows::Mode;
use crate::schema::keys::{KeySpace, Words};

impl Rows<'_> {
    /// The id of the row for `key`, which `add` writes at the key's first mention.
    #[inline]
    pub fn intern(
        &mut self,
        space: &'static KeySpace,
        key: &[u8],
        add: impl FnOnce(&mut Self) -> u64,
    ) -> u64 {
        if let Some([id, ..]) = self.get(space, key) {
            return id;
        }
        let id = add(self);
        self.put(space, key, [id, 0, 0, 0]);
        id
    }

    #[inline]
    pub fn get(&mut self, space: &'static KeySpace, key: &[u8]) -> Option<Words> {
        self.find(space, key, Access::Get)
    }

    /// Gets a value that no later block will ask for.
    #[inline]
    pub fn take(&mut self, space: &'static KeySpace, key: &[u8]) -> Option<Words> {
        self.find(space, key, Access::Take)
    }

    /// Frees the memory of a value that no later block will ask for.
    pub fn forget(&mut self, space: &'static KeySpace, key: &[u8]) {
        if !self.is_dry_run() && !self.scope.is_idle(space) {
            let taken = self.keys.find_local(space, self.keys.shorten(space, key), Access::Take);
            self.keep_failure(taken);
        }
    }

    /// Names keys that are about to be used. That changes no result, but they are then found sooner.
    pub fn expect(&mut self, list: impl FnOnce(&mut dyn FnMut(&'static KeySpace, &[u8]))) {
        if !self.is_dry_run() {
            list(&mut |space, key| {
                if !self.scope.is_idle(space) {
                    self.keys.expect(space, key)
                }
            });
            self.keys.warm();
        }
    }

    /// Sets a value. The rows must say the same, since the store is only a cache of them.
    #[inline]
    pub fn put(&mut self, space: &'static KeySpace, key: &[u8], value: Words) {
        if !self.is_dry_run() && !self.scope.is_idle(space) {
            let put = self.keys.put(space, self.keys.shorten(space, key), value);
            self.keep_failure(put);
        }
    }

    #[inline]
    fn find(&mut self, space: &'static KeySpace, key: &[u8], access: Access) -> Option<Words> {
        let found = match &mut self.mode {
            _ if self.scope.is_idle(space) => return Some(Words::default()),
            Mode::DryRun(missing) => {
                self.keys.note_if_missing(missing, space, key).map(|()| Some(Words::default()))
            }
            _ => self.keys.find(space, key, self.keys.shorten(space, key), access),
        };
        self.keep_failure(found).flatten()
    }

    #[inline]
    pub(super) fn keep_failure<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| _ = self.failure.get_or_insert(error)).ok()
    }

    /// Runs `apply` without effect, then fetches all the keys that it asked for at once.
    pub(crate) fn prefetch_keys(&mut self, apply: impl FnOnce(&mut Self)) -> Result<()> {
        let before = std::mem::replace(&mut self.mode, Mode::DryRun(MissingKeys::default()));
        apply(self);
        let after = std::mem::replace(&mut self.mode, before);
        self.checked(Ok(()))?;
        match after {
            Mode::DryRun(missing) => self.keys.fetch(missing),
            _ => Ok(()),
        }
    }

    /// A failure of the store comes before whatever the chain made of the missing value.
    pub(crate) fn checked<T>(&mut self, result: Result<T>) -> Result<T> {
        self.failure.take().map_or(result, Err)
    }
}
