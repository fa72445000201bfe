//! How many requests one node gets at once, and for how many blocks each.
//!
//! A range of blocks may be too much for a node, which then answers 503 or runs out of time. The window then shrinks
//! at once, and grows again step by step while the node answers.

use parking_lot::{Condvar, Mutex};

pub const IN_FLIGHT: usize = 8;
/// The most that `get_block_range` gives.
const MAX_BLOCKS: u32 = 1000;
const ANSWERS_FOR_A_STEP: u32 = 16;

pub struct Window {
    state: Mutex<State>,
    freed: Condvar,
}

struct State {
    open: usize,
    most_open: usize,
    most_blocks: u32,
    answers: u32,
    /// How often the limits have shrunk. Requests that fail together shrink them once.
    setbacks: u64,
}

/// The right to have one request open.
pub struct Permit<'a> {
    window: &'a Window,
    setbacks: u64,
}

impl Default for Window {
    fn default() -> Self {
        let state = State { open: 0, most_open: IN_FLIGHT, most_blocks: MAX_BLOCKS, answers: 0, setbacks: 0 };
        Self { state: Mutex::new(state), freed: Condvar::new() }
    }
}

impl Window {
    pub fn most_blocks(&self) -> u32 {
        self.state.lock().most_blocks
    }

    /// The wait needs no `Stop`, since the open requests end at their time limit or when they are cancelled.
    pub fn await_permit(&self) -> Permit<'_> {
        let mut state = self.state.lock();
        self.freed.wait_while(&mut state, |state| state.open >= state.most_open);
        self.open(&mut state)
    }

    pub fn jump_queue(&self) -> Permit<'_> {
        self.open(&mut self.state.lock())
    }

    fn open(&self, state: &mut State) -> Permit<'_> {
        state.open += 1;
        Permit { window: self, setbacks: state.setbacks }
    }
}

impl Permit<'_> {
    pub fn went_well(self) {
        let mut state = self.window.state.lock();
        state.answers = (state.answers + 1) % ANSWERS_FOR_A_STEP;
        if state.answers == 0 {
            state.most_open = IN_FLIGHT.min(state.most_open + 1);
            state.most_blocks = MAX_BLOCKS.min(state.most_blocks + state.most_blocks.div_ceil(2));
        }
    }

    pub fn met_overload(self) {
        let mut state = self.window.state.lock();
        state.answers = 0;
        if state.setbacks == self.setbacks {
            state.setbacks += 1;
            (state.most_open, state.most_blocks) =
                (state.most_open.div_ceil(2), state.most_blocks.div_ceil(4));
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.window.state.lock().open -= 1;
        self.window.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_that_fail_together_shrink_the_limits_once_and_answers_grow_them_back() {
        let window = Window::default();
        let limits = || (window.most_blocks(), window.state.lock().most_open);
        let permits = [(); IN_FLIGHT].map(|()| window.await_permit());
        permits.into_iter().for_each(Permit::met_overload);
        assert_eq!(limits(), (250, 4));
        (0..9).for_each(|_| window.await_permit().met_overload());
        assert_eq!(limits(), (1, 1));
        (0..20 * ANSWERS_FOR_A_STEP).for_each(|_| window.await_permit().went_well());
        assert_eq!(limits(), (MAX_BLOCKS, IN_FLIGHT));
    }
}
