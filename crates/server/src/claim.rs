//! This process's claims on servers. Whoever gives up the last claim on a server stops it.
//!
//! A claim is given up when it is dropped. But a process that is told to end may have a thread that is stuck,
//! in a name look-up for example, and so never drops its claim. Every claim is therefore also in a list, from
//! which another thread can give it up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::locks::{self, Membership};
use crate::postmaster::Postmaster;

static HELD: Mutex<Vec<Arc<Held>>> = Mutex::new(Vec::new());

#[derive(Debug)]
struct Held {
    postmaster: Postmaster,
    membership: Membership,
}

/// Make it during a turn. End that turn before the claim is dropped, since dropping it takes a turn.
#[derive(Debug)]
pub struct Claim(Arc<Held>);

impl Claim {
    pub fn new(postmaster: Postmaster) -> Result<Self> {
        let membership = Membership::join(&postmaster.home)?;
        let held = Arc::new(Held { postmaster, membership });
        all_held().push(held.clone());
        Ok(Self(held))
    }

    pub fn postmaster(&self) -> &Postmaster {
        &self.0.postmaster
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // It stays in the list until the server has stopped, so that `release_all` waits for that too.
        self.0.release();
        all_held().retain(|held| !Arc::ptr_eq(held, &self.0));
    }
}

/// For a process that is about to exit without dropping its handles. Stops the servers that no other process
/// uses, and returns once they have written their last checkpoints.
pub fn release_all() {
    let claims = all_held().clone();
    for held in claims {
        held.release();
    }
}

impl Held {
    /// Doing this twice does no harm.
    fn release(&self) {
        if let Err(cause) = self.try_release() {
            let cluster = self.postmaster.cluster.display();
            tracing::warn!("cannot stop the private server in {cluster}: {cause:#}");
        }
    }

    fn try_release(&self) -> Result<()> {
        let _turn = locks::take_turn(&self.postmaster.home)?;
        self.membership.leave()?;
        if !locks::has_members(&self.postmaster.home)? {
            self.postmaster.stop()?;
        }
        Ok(())
    }
}

fn all_held() -> MutexGuard<'static, Vec<Arc<Held>>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}
