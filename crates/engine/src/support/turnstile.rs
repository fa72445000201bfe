//! Work that is done in parallel and finished in order.
//!
//! Three threads may decode the blocks 1 to 10, 11 to 20 and 21 to 30 at once, but ids must be given out in chain order.
//! So each piece of work gets a numbered ticket when it starts, and waits with it for its turn at the shared value.
//! Turns happen one at a time and in the order of their numbers, and none happens after one that has failed.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

/// Lets numbered turns at a shared value happen one at a time, in order, until one ends the series.
pub struct Turnstile<T> {
    /// It is never locked for the length of a turn, so that those who wait can look at it.
    order: Mutex<Order>,
    moved: Condvar,
    shared: Mutex<T>,
}

struct Order {
    next: u64,
    outcome: Option<Result<()>>,
}

impl Order {
    fn is_before(&self, number: u64) -> bool {
        self.next != number && self.outcome.is_none()
    }
}

/// The right to one turn.
pub struct Ticket<'a, T> {
    turnstile: &'a Turnstile<T>,
    number: u64,
}

impl<T> Turnstile<T> {
    pub fn new(shared: T) -> Self {
        let order = Mutex::new(Order { next: 0, outcome: None });
        Self { order, moved: Condvar::new(), shared: Mutex::new(shared) }
    }

    pub fn ticket(&self, number: u64) -> Ticket<'_, T> {
        Ticket { turnstile: self, number }
    }

    /// The error that ended the series, if one did.
    pub fn finish(self) -> Result<()> {
        self.order.into_inner().outcome.unwrap_or(Ok(()))
    }
}

impl<T> Ticket<'_, T> {
    /// Waits for at most `patience`. Says whether [`take`](Self::take) would now go ahead without waiting.
    pub fn is_due_within(&self, patience: Duration) -> bool {
        let Turnstile { order, moved, .. } = self.turnstile;
        !moved.wait_while_for(&mut order.lock(), |order| order.is_before(self.number), patience).timed_out()
    }

    /// Waits for the turn and takes it, unless the series has ended. Says whether it goes on.
    pub fn take(self, turn: impl FnOnce(&mut T) -> Result<ControlFlow<()>>) -> ControlFlow<()> {
        let Turnstile { order, moved, shared } = self.turnstile;
        let mut waiting = order.lock();
        moved.wait_while(&mut waiting, |order| order.is_before(self.number));
        if waiting.outcome.is_some() {
            return ControlFlow::Break(());
        }
        drop(waiting);
        let taken = turn(&mut shared.lock());
        match taken {
            Ok(ControlFlow::Continue(())) => {
                order.lock().next += 1;
                ControlFlow::Continue(())
            }
            ended => {
                order.lock().outcome = Some(ended.map(|_| ()));
                ControlFlow::Break(())
            }
        }
    }
}

impl<T> Drop for Ticket<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.turnstile.order.lock().outcome.get_or_insert(Ok(()));
        }
        self.turnstile.moved.notify_all();
    }
}
