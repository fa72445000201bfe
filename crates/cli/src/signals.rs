//! Ends the process on SIGINT or SIGTERM, without leaving the private server behind.

use std::sync::Arc;

use anyhow::Result;
use chainsink_engine::Stop;
use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::commands::Behaviour;

/// Held from the end of the grace until the process exits.
static EXITING: Mutex<()> = Mutex::new(());

pub fn stop_on_signals(behaviour: Behaviour) -> Result<Stop> {
    let stop = Stop::new();
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let (on_signal, code) = (stop.clone(), behaviour.exit_code_when_stopped().into());
    std::thread::spawn(move || {
        signals.forever().find(|&signal| !behaviour.passes_on_interrupts || signal == SIGTERM);
        on_signal.cancel();
        std::thread::sleep(behaviour.grace);
        let _exiting = EXITING.lock();
        // The server's last checkpoint is waited for however long it takes, since a service manager or a container
        // kills whatever outlives this process. Somebody at a terminal can press Ctrl-C again.
        _ = signal_hook::flag::register_conditional_shutdown(SIGINT, code, Arc::new(true.into()));
        chainsink_server::release_all();
        std::process::exit(code);
    });
    Ok(stop)
}

/// Work that outlasted the grace may fail for the loss of its server, and that is no error to report.
pub fn await_exit_if_under_way() {
    drop(EXITING.lock());
}
