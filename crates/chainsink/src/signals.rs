//! Ends the process on SIGINT or SIGTERM, without leaving the private server behind.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chainsink_engine::Stop;
use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::commands::Command;

/// Work that cannot be interrupted, such as a name look-up, is not waited for beyond this. Ending at any moment
/// is safe.
const GRACE: Duration = Duration::from_millis(1500);
/// Parquet files that are put in place should get their manifest.
const GRACE_TO_PUBLISH: Duration = Duration::from_secs(60);

/// Held from the end of the grace until the process exits.
static EXITING: Mutex<()> = Mutex::new(());

pub fn stop_on_signals(command: &Command) -> Result<Stop> {
    let stop = Stop::new();
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    // Ctrl-C in psql is for psql.
    let in_psql = matches!(command, Command::Sql(_));
    let writes_files = matches!(command, Command::Sync(sync) if sync.terms.files.parquet.is_some());
    let grace = if writes_files { GRACE_TO_PUBLISH } else { GRACE };
    let (on_signal, code) = (stop.clone(), command.exit_code_when_stopped().into());
    std::thread::spawn(move || {
        signals.forever().find(|&signal| !in_psql || signal == SIGTERM);
        on_signal.cancel();
        std::thread::sleep(grace);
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
