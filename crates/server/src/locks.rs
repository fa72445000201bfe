//! The file locks by which processes share one server. The kernel releases a dead process's locks, so
//! none is ever stale.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// Waits for the sole right to start or stop the server.
pub fn take_turn(home: &Path) -> io::Result<File> {
    let turn = open(home, "turn.lock")?;
    if !try_lock(&turn)? {
        tracing::debug!("waiting for another process to start or stop the private server");
        turn.lock()?;
    }
    Ok(turn)
}

/// The lock that every process of the server inherits; `None` while any of them lives.
pub fn try_running_lock(home: &Path) -> io::Result<Option<File>> {
    let running = open(home, "running.lock")?;
    Ok(try_lock(&running)?.then_some(running))
}

/// One user's claim on the server. Join and leave only during a turn.
#[derive(Debug)]
pub struct Membership(File);

impl Membership {
    pub fn join(home: &Path) -> io::Result<Self> {
        let users = open(home, "users.lock")?;
        users.lock_shared()?;
        Ok(Self(users))
    }

    /// Gives up the claim, and tells whether it was the last.
    pub fn leave(&self) -> io::Result<bool> {
        self.0.unlock()?;
        let last = try_lock(&self.0)?;
        self.0.unlock()?;
        Ok(last)
    }
}

fn open(home: &Path, name: &str) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(home.join(name))
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}
