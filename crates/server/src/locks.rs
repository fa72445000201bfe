//! The file locks by which processes share one server. The kernel releases a dead process's locks, so
//! none is ever stale.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use crate::patience::Patience;

/// Waits for the sole right to start, stop or upgrade the server.
pub fn take_turn(home: &Path) -> io::Result<File> {
    await_lock(home, "turn.lock", "waiting for the private server to be started, stopped or upgraded")
}

/// The lock that every process of the server inherits; `None` while any of them lives.
pub fn try_running_lock(home: &Path) -> io::Result<Option<File>> {
    let running = open(home, "running.lock")?;
    Ok(try_lock(&running)?.then_some(running))
}

pub fn await_running_lock(home: &Path) -> io::Result<File> {
    await_lock(home, "running.lock", "waiting for the private server's earlier processes")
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

    pub fn leave(&self) -> io::Result<()> {
        self.0.unlock()
    }
}

/// Whether anybody has a claim on the server. Ask only during a turn.
pub fn has_members(home: &Path) -> io::Result<bool> {
    let users = open(home, "users.lock")?;
    let is_free = try_lock(&users)?;
    users.unlock()?;
    Ok(!is_free)
}

fn await_lock(home: &Path, name: &str, reason: &'static str) -> io::Result<File> {
    let (file, mut patience) = (open(home, name)?, Patience::new(reason));
    while !try_lock(&file)? {
        patience.wait();
    }
    Ok(file)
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
